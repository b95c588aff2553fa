"""The uniform cubic B-spline: the immersed boundary's delta kernel, and the flows' basis."""

from solver.common.jit import inner_kernel

Weights = tuple[float, float, float, float]


@inner_kernel
def compute_bspline_weights(s: float, scale: float, order: int) -> Weights:
    """Evaluate the four basis functions that are nonzero at a point, or their derivatives.

    Parameters
    ----------
    s
        Offset of the point from the second of the four nodes, in cells, from 0 to 1.
    scale
        Nodes per unit length, which converts derivatives to physical units.
    order
        Order of the derivative, from 0 to 3.
    """
    r = 1 - s
    if order == 0:
        return (
            r * r * r / 6,
            s * s * (s / 2 - 1) + 2 / 3,
            r * r * (r / 2 - 1) + 2 / 3,
            s * s * s / 6,
        )
    if order == 1:
        half = scale / 2
        return (
            -r * r * half,
            s * (3 * s - 4) * half,
            r * (4 - 3 * r) * half,
            s * s * half,
        )
    square = scale * scale
    if order == 2:
        return (r * square, (3 * s - 2) * square, (3 * r - 2) * square, s * square)
    cube = square * scale
    return (-cube, 3 * cube, -3 * cube, cube)
