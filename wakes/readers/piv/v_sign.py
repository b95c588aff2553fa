"""Check the sign of v against continuity, for files that do not state its direction."""

import numpy as np

from solver.errors import InputError

# The correlation of ∂u/∂x with ∂v/∂y is -1 in a plane flow and -0.5 in isotropic turbulence.
# Reversing v negates it, so the threshold lies midway between 0 and 0.5.
_MIN_CORRELATION = 0.25
_NOISE_SIGMAS = 3.9  # the correlation must also exceed this many standard deviations of noise
# The test for a potential flow uses differences so wide that this many span the grid's shorter
# side, so that noise does not appear as vorticity.
_STENCILS_PER_SIDE = 12


def check_v_sign(x: np.ndarray, y: np.ndarray, uv: np.ndarray) -> None:
    """Raise an `InputError` if the frames `uv` (frame, component, y, x) may have v reversed.

    Continuity makes ∂u/∂x and ∂v/∂y opposite. If they are positively correlated, either v points
    against y, as in some versions of OpenPIV, or the flow diverges in the plane.
    """
    sample = uv[:: max(1, len(uv) // 10)].astype(float)
    du_dx, _, _, dv_dy = gradients = _compute_gradients(x, y, sample, 1)
    if (count := gradients.shape[1]) < 16 or not du_dx.any():
        return
    correlation = 2 * (du_dx @ dv_dy) / (du_dx @ du_dx + dv_dy @ dv_dy)
    if correlation < max(_MIN_CORRELATION, _NOISE_SIGMAS / np.sqrt(count)):
        return
    stride = max(1, min(len(x), len(y)) // (2 * _STENCILS_PER_SIDE))
    du_dx, dv_dx, du_dy, dv_dy = _compute_gradients(x, y, sample, stride)
    # A source or a sink is irrotational as read, but not solenoidal with v reversed.
    vorticity, reversed_divergence = map(np.linalg.norm, (dv_dx - du_dy, du_dx - dv_dy))
    if reversed_divergence > max(2 * vorticity, 0.2 * np.linalg.norm(du_dx)):
        return
    raise InputError(
        f"∂u/∂x and ∂v/∂y have a correlation of {correlation:+.2f}, so either v points against y, "
        "or the flow diverges in the plane; set `flip_v=True` to reverse v, or `flip_v=False` "
        "to keep it"
    )


def _compute_gradients(x: np.ndarray, y: np.ndarray, uv: np.ndarray, stride: int) -> np.ndarray:
    """Return ∂u/∂x, ∂v/∂x, ∂u/∂y and ∂v/∂y as (4, node), at the nodes where all are finite.

    They are central differences over ±`stride` nodes, clipped so that outliers do not dominate.
    """
    uv = uv.swapaxes(0, 1)
    before, centre, after = slice(-2 * stride), slice(stride, -stride), slice(2 * stride, None)
    along_x = (uv[..., centre, after] - uv[..., centre, before]) / (x[after] - x[before])
    along_y = (uv[..., after, centre] - uv[..., before, centre]) / (y[after] - y[before])[:, None]
    gradients = np.concatenate([along_x, along_y]).reshape(4, -1)
    gradients = gradients[:, np.isfinite(gradients).all(axis=0)]
    if not gradients.size:
        return gradients
    limit = np.quantile(np.abs(gradients[[0, 3]]), 0.9)
    return gradients.clip(-limit, limit)
