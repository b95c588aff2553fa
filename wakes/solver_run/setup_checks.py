"""Rejection of cases whose wake would be dominated by the domain's edges or by the start."""

from solver.bodies.body import compute_frontal_width
from solver.case import Case
from solver.errors import InputError

# In the body's breadths. The inlet keeps the stream uniform where the body would deflect it, and an
# outlet within the recirculation region cuts that region open.
INLET_CLEARANCE, OUTLET_CLEARANCE = 2.0, 4.0
MAX_BLOCKAGE = 0.7  # beyond it, the jets beside the bodies are too fast for the resolution
MIN_RUN_TIME = 10.0


def check_setup(case: Case) -> None:
    """Raise `InputError` if the domain is too small for the bodies, or the run too short."""
    if case.stream:
        _check_clearances(case)
    min_run_time = MIN_RUN_TIME * case.time_scale
    if not case.is_aperiodic and case.run_time and case.run_time < 0.999 * min_run_time:
        raise InputError(
            f"`run_time={case.run_time:g}` ends before a wake has formed; "
            f"set it to {min_run_time:.4g} or more"
        )


def _check_clearances(case: Case) -> None:
    outlet, inlet, bottom, top = case.domain
    for number, envelope in enumerate(case.envelopes, 1):
        rear, _, front, _ = envelope.region.bounds
        ahead, behind = INLET_CLEARANCE * envelope.breadth, OUTLET_CLEARANCE * envelope.breadth
        for edge, gap, required_gap, required_x in (
            ("inlet", inlet - front, ahead, front + ahead),
            ("outlet", rear - outlet, behind, rear - behind),
        ):
            if gap < 0.999 * required_gap:
                raise InputError(
                    f"body {number} is {gap:.3g} from the {edge}, and needs a clearance of "
                    f"{required_gap:.3g}; move it, or put the {edge} at x = {required_x:.5g} "
                    "or beyond"
                )
        abreast = [
            body
            for body, other in zip(case.bodies, case.envelopes, strict=True)
            if other.region.bounds[0] <= front and rear <= other.region.bounds[2]
        ]
        width = compute_frontal_width(abreast, case.sample_times)
        if width > 1.001 * MAX_BLOCKAGE * (top - bottom):
            raise InputError(
                f"the blockage at body {number} is {width / (top - bottom):.0%}, over the limit of "
                f"{MAX_BLOCKAGE:.0%}; widen the domain to {width / MAX_BLOCKAGE:.4g} or more"
            )
