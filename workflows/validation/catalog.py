"""All validation cases, by name."""

from collections.abc import Callable

from workflows.validation import fish, fixed_bodies, moving_bodies, pressure, routes
from workflows.validation.report import Report

CASES: dict[str, Callable[[], Report]] = {
    **fixed_bodies.CASES,
    **moving_bodies.CASES,
    **pressure.CASES,
    **fish.CASES,
    **routes.CASES,
}
SLOW_CASES = fixed_bodies.SLOW_CASES  # which run only if they are named
