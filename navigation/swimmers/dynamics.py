"""Evaluate a swimmer's `rates` as compiled code, on NumPy arrays, or on CasADi symbols."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import literal_unroll
from numba.core.errors import NumbaError

from navigation.determinism import is_deterministic
from navigation.swimmers.base import HeadingControl, Swimmer
from solver.common.code_hash import hash_code
from solver.common.jit import compile_callback, jitable
from solver.common.registry import is_built_in
from solver.errors import InputError
from wakes.flow import Flow

POSE_NAMES = ("x", "y", "theta")
FLOW_SAMPLE_NAMES = ("t", "u", "v", "du_dx", "dv_dx", "du_dy", "dv_dy")


class CompiledDynamics(NamedTuple):
    """A swimmer as the integrator's kernels receive it.

    Every swimmer model has this one Numba type, so a new model recompiles no kernel.
    """

    rates: int  # the address of the compiled `Swimmer.rates`
    parameters: np.ndarray
    uses_gradient: bool  # whether `rates` reads the velocity gradient, which is costly to sample
    speed: float
    longest_step: float


class Dynamics:
    """The validated equations of motion of a swimmer whose speed and turn limit are set.

    Attributes
    ----------
    swimmer : Swimmer
    controls : list of Control
    states : tuple of str
        x, y, theta and the extra states.
    inputs : tuple of str
        The names by which `rates` reads the controls.
    parameters : dict of str to float
        The swimmer's fields, `speed` and `turn_limit`.
    uses_gradient : bool
        Whether `rates` reads the velocity gradient.
    """

    def __init__(self, swimmer: Swimmer) -> None:
        self.swimmer, self.controls = swimmer, swimmer.controls()
        self.states = (*POSE_NAMES, *swimmer.extra_states)
        self.inputs = tuple(
            "turn_rate" if isinstance(control, HeadingControl) else control.name
            for control in self.controls
        )
        self.parameters = dict(swimmer) | {"speed": swimmer.speed, "turn_limit": swimmer.turn_limit}
        self._check_definition()
        self.uses_gradient = bool(self._trace_flow_inputs() - {"t", "u", "v"})
        if not is_built_in(type(swimmer)):
            _require_deterministic(swimmer, self.states, self.inputs)

    def compute_rates(
        self, state: Sequence[Any], control: Sequence[Any], flow_sample: Sequence[Any]
    ) -> Any:
        """Return the states' time derivatives, for numbers, arrays or symbols.

        The arguments are in the order of `states`, `inputs` and `FLOW_SAMPLE_NAMES`.
        """
        groups = (self.states, state), (self.inputs, control), (FLOW_SAMPLE_NAMES, flow_sample)
        return self.swimmer.rates(*(_make_namespace(*group) for group in groups))

    def compute_initial_states(self, flow: Flow, poses: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Return full states (states, n) for the poses (3, n) at the flow's times `t` (n,)."""
        if not self.swimmer.extra_states:
            return poses
        samples = t, *np.concatenate(flow.derivatives(poses[0], poses[1], t)[:3])
        extra_states = self.swimmer.initial(
            _make_namespace(POSE_NAMES, poses), _make_namespace(FLOW_SAMPLE_NAMES, samples)
        )
        return np.array(np.broadcast_arrays(*poses, *extra_states))

    @property
    def compiled(self) -> CompiledDynamics:
        """The compiled form. It is not stored, since its address is valid only in this process."""
        names = tuple(self.parameters), self.states, self.inputs, FLOW_SAMPLE_NAMES
        rates = type(self.swimmer).rates
        address = _compile_rates(rates, names, hash_code(rates))
        values = np.array(list(self.parameters.values()), float)
        speed, longest_step = float(self.swimmer.speed), float(self.swimmer.longest_step())
        return CompiledDynamics(address, values, self.uses_gradient, speed, longest_step)

    def _check_definition(self) -> None:
        kind = self.swimmer.kind
        for name, value in self.parameters.items():
            if not isinstance(value, int | float):
                raise InputError(
                    f"the swimmer '{kind}' has the field {name}={value!r:.60}; make it a number"
                )
        if not self.controls or not all(
            -math.inf < control.low < control.high < math.inf for control in self.controls
        ):
            raise InputError(
                f"the swimmer '{kind}' has the controls {self.controls}; "
                "return at least one, each with finite limits and low < high"
            )

    def _trace_flow_inputs(self) -> set[str]:
        """Call `rates` once to validate it, and return the flow quantities that it reads."""
        kind, accessed_names = self.swimmer.kind, set()

        class TracingFlowSample:
            def __getattr__(self, name: str) -> float:
                if name not in FLOW_SAMPLE_NAMES:
                    available = ", ".join(FLOW_SAMPLE_NAMES)
                    raise AttributeError(f"water has no attribute {name}, only {available}")
                accessed_names.add(name)
                return np.float64(0.5)

        state, control = (
            _make_namespace(names, np.ones(len(names))) for names in (self.states, self.inputs)
        )
        try:
            with np.errstate(all="ignore"):
                rate_count = len(self.swimmer.rates(state, control, TracingFlowSample()))
        except (AttributeError, NotImplementedError, TypeError) as error:
            raise InputError(
                f"the swimmer '{kind}' fails in `rates` ({error}); correct that method"
            ) from error
        if rate_count != len(self.states):
            raise InputError(
                f"the swimmer '{kind}' returns {rate_count} rates; "
                f"return one each for {', '.join(self.states)}"
            )
        return accessed_names


@functools.lru_cache(maxsize=64)
def _require_deterministic(
    swimmer: Swimmer, states: tuple[str, ...], inputs: tuple[str, ...]
) -> None:
    """Reject random numbers in `rates` and `initial`.

    The integrator calls `rates` several times in each step, so noise would have the wrong variance.
    """
    state, control, flow_sample = (
        _make_namespace(names, np.linspace(0.3, 0.7, len(names)))
        for names in (states, inputs, FLOW_SAMPLE_NAMES)
    )
    if not is_deterministic(lambda: swimmer.rates(state, control, flow_sample)):
        raise InputError(
            f"the swimmer '{swimmer.kind}' draws random numbers in `rates`, which is called "
            "several times in each step and is not seeded; make `rates` deterministic, and model "
            "disturbances with the task's sensor `noise` or with wakes.perturbed"
        )
    pose, flow_sample = (
        _make_namespace(names, np.full((len(names), 8), 0.5))
        for names in (POSE_NAMES, FLOW_SAMPLE_NAMES)
    )
    if swimmer.extra_states and not is_deterministic(
        lambda: np.broadcast_arrays(*swimmer.initial(pose, flow_sample))
    ):
        raise InputError(
            f"the swimmer '{swimmer.kind}' draws random numbers in `initial`, which is not "
            "seeded; compute the extra states from `state` and `water`, which vary between cases"
        )


def _make_namespace(names: Sequence[str], values: Iterable[Any]) -> SimpleNamespace:
    return SimpleNamespace(**dict(zip(names, values, strict=True)))


@functools.cache
def _compile_rates(rates: Callable, names: tuple[tuple[str, ...], ...], code_hash: str) -> int:
    """Compile `rates` as a C callback, and return its address.

    `code_hash` is in the cache key because Numba freezes the globals and closure of a function.
    """
    # A record dtype lets compiled code read a plain array of numbers by field name.
    parameter_dtype, state_dtype, control_dtype, flow_dtype = (
        np.dtype([(name, "f8") for name in group]) for group in names
    )
    compute_rates = jitable(rates)

    def write_rates(parameters: Any, state: Any, control: Any, flow_sample: Any, out: Any) -> None:
        values = compute_rates(
            numba.carray(parameters, 1, parameter_dtype)[0],
            numba.carray(state, 1, state_dtype)[0],
            numba.carray(control, 1, control_dtype)[0],
            numba.carray(flow_sample, 1, flow_dtype)[0],
        )
        index = 0
        for rate in literal_unroll(values):  # accepts a tuple that mixes integers and floats
            out[index] = rate
            index += 1  # noqa: SIM113

    # Numba links cached code by name, so each version of `rates` needs its own.
    write_rates.__qualname__ = f"{rates.__qualname__}_{code_hash}"
    try:
        return compile_callback(write_rates, 4, [rates])
    except NumbaError as error:
        cause = next((line for line in str(error).splitlines()[1:] if line.strip()), "")
        raise InputError(
            f"{rates.__qualname__} cannot be compiled ({cause.strip():.200}); "
            "use only arithmetic and NumPy's scalar functions, and return a tuple"
        ) from error
