"""Forced two-dimensional turbulence in a periodic box of side 2π, by a pseudo-spectral method.

    ∂ω/∂t + u·∇ω = f − α ω − ν ∇⁸ω

The forcing f is white in time, acts on the wavenumbers near `forcing`, and injects energy at the
rate `power`. The drag α removes energy at large scales, and the hyperviscosity ν removes enstrophy
at small ones.
"""

import dataclasses
import logging
import math
from typing import Any

import numpy as np
from pydantic import Field

from solver.common.code_hash import hash_code
from solver.common.files import lock_output
from solver.common.progress import create_progress_bar
from solver.common.provenance import BUILT_IN_CODE_KEY, Provenance
from solver.common.storage import has_result
from solver.errors import ComputationError, InputError
from wakes import storage
from wakes.analytic.standard_flows import BuiltInFlow
from wakes.flow import Flow
from wakes.kinds import FlowKind
from wakes.preprocessing.assembly import check_grid_size
from wakes.splines import Grid
from wakes.transforms.tiling import fit_tiled_field, get_tiled_bounds

COURANT_NUMBER = 2.4  # for the largest wavenumber; classical Runge–Kutta is stable up to 2.8
SPIN_UP_TIME = 3.0  # before the record, in units of the energy's relaxation time 1 / 2α
MAX_WORK = 1e11  # nodes × time steps; about an hour
_log = logging.getLogger(__name__)


class Turbulence(BuiltInFlow):
    """The options of the flow `turbulence`.

    The defaults give the rms speed and vorticity of Mecanna, Loisy and Eloy (2025).
    """

    resolution: int = Field(default=128, ge=32, le=1024)  # nodes along a side
    forcing: float = Field(default=4.0, ge=1.5)  # the forced wavenumber
    power: float = Field(default=1.25, gt=0)  # the mean rate of energy injection
    drag: float = Field(default=0.085, gt=0)  # α
    duration: float = Field(default=60.0, gt=0)  # of the record
    interval: float = Field(default=0.02, gt=0)  # between stored frames
    seed: int = Field(default=0, ge=0)

    def build_flow(self, name: str) -> Flow:
        """Load the record from runs/, after computing it if it is absent or damaged."""
        code = {BUILT_IN_CODE_KEY: hash_code(simulate_turbulence)}
        provenance = Provenance("wake", {"turbulence": self}, code)
        path = provenance.get_default_path("turbulence")
        if not has_result(path, provenance):
            with lock_output(path):
                if not has_result(path, provenance):
                    flow = dataclasses.replace(simulate_turbulence(self), code=provenance.code)
                    storage.write_flow(flow, path, force=True)
        return dataclasses.replace(Flow(**storage.read_flow_fields(path)), name=name)


class SpectralSolver:
    """The vorticity's Fourier coefficients (kx, ky), and the cumulative energy budget."""

    def __init__(self, options: Turbulence) -> None:
        from scipy import fft  # slow to import

        self.fft = fft
        self.options, self.rng = options, np.random.default_rng(options.seed)
        n = options.resolution
        self.kx = fft.fftfreq(n, 1 / n).astype(np.float32)[:, None]
        self.ky = fft.rfftfreq(n, 1 / n).astype(np.float32)
        self.k = np.hypot(self.kx, self.ky)
        self.max_wavenumber = (n - 1) // 3  # the two-thirds rule, against aliasing
        is_resolved = (self.k > 0) & (self.k <= self.max_wavenumber)
        inverse_k2 = is_resolved / np.maximum(self.k**2, 1)
        self.velocity_operator = np.array(
            [1j * self.ky * inverse_k2, -1j * self.kx * inverse_k2], np.complex64
        )
        # −u·∇ω = (∂yy − ∂xx) uv + ∂xy (u² − v²), which takes fewer transforms.
        self.stress_operator = is_resolved * np.array([self.kx**2 - self.ky**2, -self.kx * self.ky])
        # A mode with ky > 0 also stands for its complex conjugate.
        self.energy_weights = inverse_k2 * np.where(self.ky > 0, 1.0, 0.5)
        self.is_forced = is_resolved & (abs(self.k - options.forcing) <= 1)
        # The largest wavenumber decays ten times faster than the cascade supplies its enstrophy.
        cascade_rate = (options.power * options.forcing**2) ** (1 / 3)
        self.viscous_rate = (
            np.float32(10 * cascade_rate) * np.minimum(self.k / self.max_wavenumber, 1) ** 8
        )
        self.vorticity = self._draw_forcing(options.power / (2 * options.drag))
        self.injected_energy = self.drag_loss = self.viscous_loss = 0.0

    def compute_velocity(self, vorticity: np.ndarray) -> np.ndarray:
        """Return u and v at the nodes, with the shape (2, x, y)."""
        shape = (self.options.resolution,) * 2
        return self.fft.irfft2(self.velocity_operator * vorticity, shape, norm="forward")

    def compute_energies(self, vorticity: np.ndarray) -> np.ndarray:
        """Return each mode's contribution to the mean of |u|² / 2."""
        return self.energy_weights * (vorticity.real**2 + vorticity.imag**2)

    def advance(self, duration: float) -> np.ndarray:
        """Integrate over `duration` in equal steps, and return the velocity from before."""
        u, v = velocity = self.compute_velocity(self.vorticity)
        max_speed = math.sqrt((u * u + v * v).max())
        if not math.isfinite(max_speed):
            raise ComputationError("the turbulence diverged; raise its resolution")
        step_count = math.ceil(duration * max_speed * self.max_wavenumber / COURANT_NUMBER)
        dt = duration / step_count
        decay = np.exp(-dt / 2 * (self.options.drag + self.viscous_rate))
        for _ in range(step_count):
            unforced_energy = self.compute_energies(self.vorticity).sum()
            self.vorticity += self._draw_forcing(self.options.power * dt)
            initial_energies = self.compute_energies(self.vorticity)
            self.vorticity = self._step_runge_kutta(self.vorticity, dt, decay)
            # By the trapezoidal rule, this is twice the mean over the step.
            energy_sums = initial_energies + self.compute_energies(self.vorticity)
            self.injected_energy += initial_energies.sum() - unforced_energy
            self.drag_loss += dt * self.options.drag * energy_sums.sum()
            self.viscous_loss += dt * (self.viscous_rate * energy_sums).sum()
        return velocity

    def _step_runge_kutta(self, w: np.ndarray, dt: float, decay: np.ndarray) -> np.ndarray:
        """Take an RK4 step with an integrating factor: `decay` is the linear terms' over dt / 2."""
        a = self._compute_advection(w)
        b = self._compute_advection(decay * (w + dt / 2 * a))
        c = self._compute_advection(decay * w + dt / 2 * b)
        d = self._compute_advection(decay * (decay * w + dt * c))
        return decay * (decay * (w + dt / 6 * a) + dt / 3 * (b + c)) + dt / 6 * d

    def _compute_advection(self, vorticity: np.ndarray) -> np.ndarray:
        """Return the Fourier coefficients of −u·∇ω."""
        u, v = self.compute_velocity(vorticity)
        shear_stress, normal_stress = self.fft.rfft2([u * v, u * u - v * v], norm="forward")
        return self.stress_operator[0] * shear_stress + self.stress_operator[1] * normal_stress

    def _draw_forcing(self, energy: float) -> np.ndarray:
        """Return vorticity with this energy and random phases, on the forced wavenumbers."""
        forcing = np.zeros(self.k.shape, np.complex64)
        forcing[self.is_forced] = np.exp(2j * np.pi * self.rng.random(self.is_forced.sum()))
        half = len(forcing) // 2
        forcing[:half:-1, 0] = forcing[1 : len(forcing) - half, 0].conj()  # since ω is real
        return forcing * np.float32(math.sqrt(energy / self.compute_energies(forcing).sum()))


def simulate_turbulence(options: Turbulence) -> Flow:
    """Spin up the turbulence, and return a record of it with its spectrum and energy budget."""
    frame_count = math.ceil(options.duration / options.interval - 1e-9) + 1
    _check_options(options, frame_count)
    interval, solver = options.duration / (frame_count - 1), SpectralSolver(options)
    spin_up_count = math.ceil(SPIN_UP_TIME / (2 * options.drag) / interval)
    shells = np.rint(solver.k).astype(int).ravel()
    spectrum, budget = np.zeros(shells.max() + 1), np.empty((frame_count, 6))
    is_silent = not _log.isEnabledFor(logging.INFO)
    with create_progress_bar(
        desc="turbulence", total=spin_up_count + frame_count, unit="frame", disable=is_silent
    ) as progress:
        for _ in range(spin_up_count):
            solver.advance(interval)
            progress.update()
        solver.injected_energy = solver.drag_loss = solver.viscous_loss = 0.0

        def record_frame(frame: int) -> np.ndarray:
            energies = solver.compute_energies(solver.vorticity)
            spectrum[:] += np.bincount(shells, energies.ravel()) / frame_count
            energy, enstrophy = energies.sum(), (energies * solver.k**2).sum()
            transfers = solver.injected_energy, solver.drag_loss, solver.viscous_loss
            budget[frame] = frame * interval, energy, enstrophy, *transfers
            progress.update()
            return solver.advance(interval).transpose(1, 2, 0)

        nodes = np.arange(options.resolution) * 2 * np.pi / options.resolution
        field = fit_tiled_field(
            Grid(nodes, nodes), record_frame, frame_count=frame_count, frame_interval=interval
        )
    return Flow(
        "",
        field,
        duration=options.duration,
        bounds=get_tiled_bounds(field),
        settings={"turbulence": options.model_dump()},
        results=_summarize_budget(budget),
        tables={"budget": budget, "spectrum": spectrum[: solver.max_wavenumber + 1]},
        kind=FlowKind.TURBULENCE,
    )


def _check_options(options: Turbulence, frame_count: int) -> None:
    check_grid_size(
        frame_count,
        options.resolution,
        options.resolution,
        remedy="shorten the duration, or lower the resolution",
    )
    if options.forcing > options.resolution / 10:
        raise InputError(
            f"forcing at wavenumber {options.forcing:g} leaves no resolved range for a cascade; "
            f"raise the resolution to {math.ceil(10 * options.forcing)} or more"
        )
    speed = math.sqrt(options.power / options.drag)  # since drag removes nearly all the power
    step_count = (options.duration + SPIN_UP_TIME / (2 * options.drag)) * max(
        speed * options.resolution / 3, 1 / options.interval
    )
    if step_count * options.resolution**2 > MAX_WORK:
        raise InputError(
            f"this turbulence needs about {step_count:.1g} time steps, which would take hours; "
            "raise the drag, or lower the power or the resolution"
        )


def _summarize_budget(budget: np.ndarray) -> dict[str, Any]:
    """Return the record's rms values and mean rates of energy transfer."""
    t, energy, enstrophy, *transfers = budget.T
    injection, drag, viscosity = (float(total[-1] / t[-1]) for total in transfers)
    return {
        "rms_speed": math.sqrt(2 * energy.mean()),
        "rms_vorticity": math.sqrt(2 * enstrophy.mean()),
        "power_fed": injection,
        "power_to_drag": drag,
        "power_to_viscosity": viscosity,
        "power_stored": float((energy[-1] - energy[0]) / t[-1]),
    }
