"""Does the paper's strategy transfer to a fish with resolved hydrodynamics?

Beyond the paper. The fish is one diameter long, undulates, and is resolved by the solver in the
Re 400 wake, with two-way coupling. A reduced model is fitted to a few episodes with random
headings, and a policy is trained in that model alone. The policy then controls the resolved fish in
the first test cases of the paper's crossing. The arrival radius is half its length. It observes the
target's position and the flow velocity half a length to either side, with a history of two steps.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import navigation
from navigation import Trajectory
from navigation.fish.episode import FISH
from solver.case import Case
from wakes.plotting import draw_flow, draw_path
from workflows.figures.fish import create_animation_figure
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import REQUIREMENT, Statement
from workflows.studies.engine.findings import Animation, Findings, Plate
from workflows.studies.engine.fish_jobs import (
    ANIMATED_CASE,
    WAKE_NAME,
    ReducedPolicyJob,
    ResolvedTestJob,
    TopSpeedJob,
)
from workflows.studies.engine.jobs import Job, load_flow
from workflows.studies.engine.scales import Scale

PAPER_FLOWS_ONLY = True
REQUIRED_SUCCESS_RATE, MAX_CPU_MINUTES = 0.8, 20  # the requirements that the claims test


def jobs(scale: Scale) -> list[Job]:
    policy_job = _create_policy_job(scale)
    return [*_create_test_jobs(scale), policy_job, TopSpeedJob(2 * policy_job.resolution)]


def findings(scale: Scale) -> Findings:
    policy_job, test_jobs = _create_policy_job(scale), _create_test_jobs(scale)
    trajectories, case_count = [job.load_trajectory() for job in test_jobs], len(test_jobs)
    reduced = policy_job.load_arrays()
    table = pd.DataFrame(
        {
            "case": range(case_count),
            "reduced_arrived": reduced["arrived"][:case_count],
            "reduced_time": reduced["time"][:case_count],
            "resolved_outcome": [trajectory.outcome for trajectory in trajectories],
            "resolved_time": [trajectory.time for trajectory in trajectories],
            "resolved_cpu_seconds": [job.load_arrays()["cpu_seconds"] for job in test_jobs],
        }
    )
    arrival_count = int((table.resolved_outcome == "arrived").sum())
    training_jobs = policy_job, *policy_job.fit_jobs
    cpu_minutes = sum(job.load_arrays()["cpu_seconds"] for job in training_jobs) / 60
    speed, fine_speed = (
        TopSpeedJob(factor * policy_job.resolution).load_arrays()["speed"] for factor in (1, 2)
    )
    converged_speed = fine_speed + (fine_speed - speed) / 3  # second-order Richardson extrapolation

    def state_requirement(text: str) -> Statement:
        return Statement(text, "open", "ppo", REQUIREMENT)

    claims = [
        state_requirement("The resolved fish crosses the wake").exactly(
            arrival_count >= REQUIRED_SUCCESS_RATE * case_count,
            f"resolved: {arrival_count} of {case_count}; reduced: {table.reduced_arrived.sum()} of "
            f"the same, and {reduced['arrived'].mean():.1%} of {len(reduced['arrived'])}",
            f"at least {REQUIRED_SUCCESS_RATE:.0%}, with this one policy",
        ),
        state_requirement("It is slower than the stream").exactly(
            converged_speed < 1,
            f"{speed:.3f} U, and {converged_speed:.3f} U converged",
            "below 1 U",
        ),
        state_requirement("Fitting and training are fast").exactly(
            cpu_minutes < MAX_CPU_MINUTES,
            f"{cpu_minutes:.1f} CPU minutes",
            f"under {MAX_CPU_MINUTES}",
        ),
    ]
    parameters = ", ".join(f"{name} = {value:g}" for name, value in policy_job.swimmer)
    notes = [
        f"The fish has {policy_job.resolution:g} cells along its length. Its top speed is then "
        f"{speed / converged_speed - 1:+.1%} from the value extrapolated from twice as many.",
        f"The reduced model has {parameters}. Its rms errors over one tail beat are "
        f"{reduced['speed_error']:.2f} U in velocity and {reduced['turn_error']:.2f} U / D in turn "
        f"rate. Its policy is {policy_job.policy_path}.",
        f"fish-crossing.gif, beside this report, is the resolved episode of case {ANIMATED_CASE}.",
    ]
    caption = (
        "The same policy and cases, in the reduced model and with the resolved fish. Green paths "
        "arrive. The flow is drawn at one phase, but each case starts at its own."
    )
    plate = Plate("paths", _create_paths_figure(policy_job, trajectories), caption, ["ppo"])
    snapshots = test_jobs[ANIMATED_CASE].load_snapshots()
    times = [snapshot.t for snapshot in snapshots]
    animation = Animation("crossing", *create_animation_figure(snapshots), times)
    return Findings(table, claims, [plate], notes, [animation])


def _create_policy_job(scale: Scale) -> ReducedPolicyJob:
    default_resolution = Case(bodies=[FISH.replace(centre=(-12, 0))]).cells_per_unit
    resolution = scale.fish_resolution or default_resolution
    training = scale.build_training("ppo", WAKE_NAME, scale.fish_share)
    return ReducedPolicyJob(resolution, scale.fish_runs, scale.fish_episodes[1], training)


def _create_test_jobs(scale: Scale) -> list[ResolvedTestJob]:
    policy_job = _create_policy_job(scale)
    return [ResolvedTestJob(policy_job, case) for case in range(scale.fish_episodes[0])]


def _create_paths_figure(policy_job: ReducedPolicyJob, resolved_paths: list[Trajectory]) -> Figure:
    flow, policy = load_flow(WAKE_NAME), policy_job.load()
    cases = navigation.test_cases(flow, policy.task)[: len(resolved_paths)]
    reduced = navigation.evaluate(policy, flow, cases, record=True, noise=0)
    resolved_arrived = np.array([path.outcome == "arrived" for path in resolved_paths])
    panels = {
        "reduced model": (reduced.paths, reduced.arrived),
        "resolved fish": (resolved_paths, resolved_arrived),
    }
    figure, grid = drawing.panels(1, 2, 5.2, 3.2)
    for axes, (title, (paths, arrived)) in zip(grid.flat, panels.items(), strict=True):
        draw_flow(axes, flow, (-23.5, -4, -5.5, 5.5), pixel_count=60_000)
        drawing.fade_background(axes)
        for path, has_arrived in zip(paths, arrived, strict=True):
            color = drawing.PALETTE[2] if has_arrived else "0.2"
            draw_path(axes, path.x, path.y, color, linewidth=0.8)
        drawing.draw_targets(axes, cases[:, 4], cases[:, 5], size=6)
        axes.set_title(f"{title}: {np.sum(arrived)} of {len(paths)} arrive")
        axes.label_outer()
    return figure
