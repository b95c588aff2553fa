"""One egocentric policy for every wake and every start.

Beyond the paper. ego-gradient is trained at Re 200, 400, 600 and 1000 at once, so Re 300 and 500
are held out. A curriculum spreads its start positions from the paper's disc over the start map's
area. It is evaluated on the 1000 test cases at each Re, and on the start map at Re 400. The
planner's reachable set bounds the success rate of any swimmer of this speed on that map.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from navigation import Task
from workflows.studies.engine import drawing
from workflows.studies.engine.claims import REQUIREMENT, Statement, format_mean_and_range
from workflows.studies.engine.findings import Findings, Plate, pick, table_of
from workflows.studies.engine.jobs import EvaluateJob, Job, TrainJob
from workflows.studies.engine.planning_jobs import ReachableSetJob, UnreachableCountJob
from workflows.studies.engine.scales import REYNOLDS_NUMBERS, Scale
from workflows.studies.engine.start_grid import START_MAP_AREA, START_MAP_STEPS

PAPER_FLOWS_ONLY = True
# Re 200 gets twice the environments, because the weakest wake is the hardest.
TRAINING_FLOWS = ("re200", "re200", "re400", "re600", "re1000")
REQUIRED_TEST_SUCCESS, REQUIRED_MAP_SUCCESS = 0.95, 0.85  # the requirements that the claims test


def jobs(scale: Scale) -> list[Job]:
    return [
        *_create_test_jobs(_create_generalists(scale) + scale.policies("ego-gradient")),
        *_create_long_episode_jobs(scale),
        *_create_map_jobs(scale),
        ReachableSetJob("re400", scale.grid),
        _create_unreachable_job(scale),
    ]


def findings(scale: Scale) -> Findings:
    generalist_table, specialist_table = (
        table_of(_create_test_jobs(policies)).assign(test="test set")
        for policies in (_create_generalists(scale), scale.policies("ego-gradient"))
    )
    long_table = table_of(_create_long_episode_jobs(scale))
    long_table["test"] = f"test set, {START_MAP_STEPS} steps"
    reachable, map_jobs = ReachableSetJob("re400", scale.grid).load(), _create_map_jobs(scale)
    arrived = np.array([scale.grid.reshape_to_grid(job.load().arrived) for job in map_jobs])
    map_table = table_of(map_jobs).assign(
        test="start map",
        reachable=reachable.mean(),
        success_where_reachable=arrived[:, reachable].mean(axis=(1, 2)),
    )

    claims = []
    for re in REYNOLDS_NUMBERS:
        text = f"At least {100 * REQUIRED_TEST_SUCCESS:g} % at Re {re}"
        text += "" if f"re{re}" in TRAINING_FLOWS else ", unseen in training"
        statement = Statement(text, "open", scale.learner, REQUIREMENT)
        claims.append(
            statement.above(pick(generalist_table, flow=f"re{re}"), REQUIRED_TEST_SUCCESS)
        )
    text = f"At least {100 * REQUIRED_MAP_SUCCESS:g} % on the start map"
    statement = Statement(text, "68 % at best", scale.learner, REQUIREMENT)
    claims.append(statement.above(map_table.success_rate, REQUIRED_MAP_SUCCESS))

    notes = [
        f"At most {format_mean_and_range([reachable.mean()])} of the map is reachable within the "
        "time limit, even by a swimmer that knows the entire flow and turns instantly. From those "
        "positions the generalist arrives in "
        f"{format_mean_and_range(map_table.success_where_reachable)} of the cases, and from the "
        f"others in {arrived[:, ~reachable].sum()} cases.",
        "At Re 200 the planner's lower bound shows that at least "
        f"{_create_unreachable_job(scale).load()} of the 1000 test cases cannot be completed in "
        f"the default {Task().max_steps} steps by any swimmer of its speed. With {START_MAP_STEPS} "
        f"steps, the generalist arrives in {format_mean_and_range(long_table.success_rate)}.",
    ]
    figure = _create_figure(scale, generalist_table, specialist_table, arrived, reachable)
    caption = (
        "Left: the mean and range over seeds. Right: the generalist's success rate from each start "
        "position. Crosses mark the positions from which no swimmer can arrive in time."
    )
    table = pd.concat([generalist_table, specialist_table, long_table, map_table])
    return Findings(table, claims, [Plate("success", figure, caption, [scale.learner])], notes)


def _create_generalists(scale: Scale) -> list[TrainJob]:
    return scale.policies(
        "ego-gradient",
        TRAINING_FLOWS,
        budget_factor=scale.generalist_share,
        start=START_MAP_AREA,
        grow_from=Task().start,
    )


def _create_test_jobs(policies: list[TrainJob]) -> list[EvaluateJob]:
    return [
        policy.tested(f"re{re}", start=Task().start)
        for policy in policies
        for re in REYNOLDS_NUMBERS
    ]


def _create_map_jobs(scale: Scale) -> list[EvaluateJob]:
    policies = _create_generalists(scale)
    return [policy.create_start_map_job(scale.grid, "re400") for policy in policies]


def _create_long_episode_jobs(scale: Scale) -> list[EvaluateJob]:
    """Evaluate at Re 200, where upstream progress is slowest, with the start map's time limit."""
    changes = {"start": Task().start, "max_steps": START_MAP_STEPS}
    return [policy.tested("re200", **changes) for policy in _create_generalists(scale)]


def _create_unreachable_job(scale: Scale) -> UnreachableCountJob:
    test_jobs = _create_test_jobs(_create_generalists(scale))
    evaluations = tuple(job for job in test_jobs if job.flow == "re200")
    return UnreachableCountJob(evaluations, max_case_count=3 * scale.plans)


def _create_figure(
    scale: Scale,
    generalist_table: pd.DataFrame,
    specialist_table: pd.DataFrame,
    arrived: np.ndarray,
    reachable: np.ndarray,
) -> Figure:
    """`arrived` has the shape (seed, y, x, heading), and `reachable` has the shape (y, x)."""
    figure, ((test_axes, map_axes),) = drawing.panels(1, 2, 5.2, 3.2, width_ratios=(2, 3))
    tables = {"generalist": generalist_table, "trained in the disc at Re 400": specialist_table}
    for (label, runs), color in zip(tables.items(), drawing.PALETTE, strict=False):
        runs = runs.assign(re_index=runs.flow.str[2:].astype(int).map(REYNOLDS_NUMBERS.index))
        drawing.draw_band(test_axes, runs, "re_index", "success_rate", color, label)
    test_axes.set_xticks(range(len(REYNOLDS_NUMBERS)), REYNOLDS_NUMBERS)
    test_axes.set(xlabel="Re of the test flow", title="test set", **drawing.SUCCESS_AXIS)
    test_axes.legend(frameon=False, fontsize=9)

    title = f"start map at Re 400: {100 * arrived.mean():.0f} %"
    mesh = drawing.draw_start_map(map_axes, scale, 100 * arrived.mean(axis=(0, 3)), title)
    x, y = scale.grid.build_positions()
    map_axes.plot(x[~reachable], y[~reachable], "x", color="#b2182b", markersize=4)
    map_axes.tick_params(labelleft=True)
    map_axes.set_ylabel("y, D")
    figure.colorbar(mesh, ax=map_axes, label=drawing.SUCCESS_LABEL, shrink=0.8)
    return figure
