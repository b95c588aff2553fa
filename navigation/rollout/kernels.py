"""Compiled reset and step of a batch of swimmers. `navigation.swimmers.state` names the rows."""

import math

import numpy as np

from navigation.rollout.step_rules import StepRules, score_step
from navigation.swimmers.dynamics import CompiledDynamics
from navigation.swimmers.integrator import (
    ARRIVED,
    ROUGHNESS_TOLERANCE,
    RUNNING,
    TIMEOUT,
    GoalGeometry,
    allocate_workspace,
    compute_goal_distance,
    integrate_interval,
)
from navigation.swimmers.state import (
    COS,
    EXTRA,
    GOAL_DISTANCE,
    SIN,
    TARGET_X,
    TARGET_Y,
    THETA,
    TIME,
    X,
    Y,
)
from solver.common.jit import inner_kernel, kernel
from wakes.fields import ScalarSplines
from wakes.sampler import VelocityField

# A move can arrive if the target set is within this multiple of its length in still water. The
# factor exceeds 1 because the current may lengthen the move.
MAX_GROUND_SPEED_RATIO = 3.0


@kernel
def reset_states(
    field: VelocityField,
    geometry: GoalGeometry,
    state: np.ndarray,
    steps: np.ndarray,
    outcomes: np.ndarray,
    indices: np.ndarray,
    cases: np.ndarray,
) -> None:
    """Start the swimmers `indices` on `cases` (len(indices), 6), in projected coordinates."""
    for case, n in enumerate(indices):
        for row in range(6):
            state[row, n] = cases[case, row]
        _update_derived_rows(field, geometry, state, n)
        steps[n], outcomes[n] = 0, RUNNING


@kernel
def advance_states(
    field: VelocityField,
    obstacles: ScalarSplines,
    dynamics: CompiledDynamics,
    geometry: GoalGeometry,
    rules: StepRules,
    state: np.ndarray,
    steps: np.ndarray,
    outcomes: np.ndarray,
    inputs: np.ndarray,
    requested_steps: int,
) -> np.ndarray:
    """Hold `inputs` (controls, n) for `requested_steps` time steps, and return the rewards (n,).

    `state`, `steps` and `outcomes` are updated in place, for the swimmers that are running.
    """
    state_count, dt = 3 + len(state) - EXTRA, rules.time_step
    swimmer_state, control = np.empty(state_count), np.empty(len(inputs))
    work, rewards = allocate_workspace(state_count), np.zeros(len(steps))
    for n in range(len(steps)):
        if outcomes[n] != RUNNING:
            continue
        t, distance = state[TIME, n], state[GOAL_DISTANCE, n]
        if t > rules.last_start_time:
            outcomes[n] = TIMEOUT
            continue
        for k in range(len(swimmer_state)):
            swimmer_state[k] = state[k if k < 3 else EXTRA + k - 3, n]
        for k in range(len(control)):
            control[k] = inputs[k, n]
        target = complex(state[TARGET_X, n], state[TARGET_Y, n])

        steps_in_record = int(max(min(requested_steps, (rules.last_start_time - t) / dt + 1), 1))
        step_count = min(steps_in_record, rules.max_steps - steps[n])
        # The steps are integrated as one interval, unless arrival must be tested after each.
        tests_each_step = (
            geometry.step_ends_only
            and distance
            < geometry.radius + MAX_GROUND_SPEED_RATIO * dynamics.speed * step_count * dt
        )
        elapsed_steps, outcome = 0.0, RUNNING
        while elapsed_steps < step_count and outcome == RUNNING:
            merged_steps = min(1.0, step_count - elapsed_steps) if tests_each_step else step_count
            # Roughness is a second difference, so it grows with the square of the interval.
            duration, tolerance = merged_steps * dt, ROUGHNESS_TOLERANCE * merged_steps**2
            outcome, fraction = integrate_interval(
                field,
                obstacles,
                dynamics,
                geometry,
                target,
                swimmer_state,
                control,
                t + elapsed_steps * dt,
                duration,
                work,
                tolerance,
            )
            elapsed_steps += merged_steps * (fraction if outcome == ARRIVED else 1)

        for k in range(len(swimmer_state)):
            state[k if k < 3 else EXTRA + k - 3, n] = swimmer_state[k]
        state[TIME, n] = t + elapsed_steps * dt
        _update_derived_rows(field, geometry, state, n)
        steps_taken = max(math.ceil(elapsed_steps), 1)
        steps[n] += steps_taken
        progress = distance - state[GOAL_DISTANCE, n]
        rewards[n], outcomes[n] = score_step(
            rules, outcome, progress, steps_taken, steps[n], state[TIME, n]
        )
    return rewards


@inner_kernel
def _update_derived_rows(
    field: VelocityField, geometry: GoalGeometry, state: np.ndarray, n: int
) -> None:
    """Recompute COS, SIN and GOAL_DISTANCE of swimmer `n`."""
    state[COS, n], state[SIN, n] = math.cos(state[THETA, n]), math.sin(state[THETA, n])
    target = complex(state[TARGET_X, n], state[TARGET_Y, n])
    position = complex(state[X, n], state[Y, n])
    projected_distance = compute_goal_distance(geometry, target, position)
    state[GOAL_DISTANCE, n] = projected_distance / field.scale((target + position).imag / 2)
