"""Training with start positions everywhere.

Supplementary Figs. 3 and 8 of the paper. Policies are trained at Re 400 with start positions drawn
from the entire start map, on the same budget as those trained in the small start disc. Both kinds
are evaluated on the start map.
"""

from itertools import product

from workflows.studies.engine import drawing
from workflows.studies.engine.claims import Statement
from workflows.studies.engine.findings import Findings, Plate, pick, table_of
from workflows.studies.engine.jobs import EvaluateJob
from workflows.studies.engine.scales import COMPARED_SENSORS, METHOD_LABELS, Scale

GOAL = "target"
DISC, EVERYWHERE = START_AREAS = "the disc", "everywhere"  # the values of the column `starts`


def jobs(scale: Scale) -> list[EvaluateJob]:
    conditions = product(scale.low_cost_methods, COMPARED_SENSORS, START_AREAS)
    return [job for condition in conditions for job in _create_map_jobs(scale, *condition)]


def findings(scale: Scale) -> Findings:
    evaluations = jobs(scale)
    table = table_of(evaluations)
    table["starts"] = [
        EVERYWHERE if job.task.start == scale.grid.area else DISC for job in evaluations
    ]
    claims, plates = [], []
    for method in scale.low_cost_methods:
        for column, region in ("success_rate", "on the map"), ("success_disc", "from the disc"):
            for sensors in COMPARED_SENSORS:
                text = f"Trained in the disc, {sensors} does better {region}"
                statement = Statement(
                    f"{text} than trained everywhere",
                    "a wider training area lowers success",
                    method,
                )
                disc_rates, everywhere_rates = (
                    pick(table, column, learner=method, sensors=sensors, starts=starts)
                    for starts in START_AREAS
                )
                claims.append(statement.exceeds(disc_rates, everywhere_rates))
        panels = [
            [
                (
                    f"{sensors}, trained from {starts}",
                    _create_map_jobs(scale, method, sensors, starts),
                )
                for sensors in COMPARED_SENSORS
            ]
            for starts in START_AREAS
        ]
        figure = drawing.create_success_map_figure(scale, panels)
        caption = (
            "Success rate from each start position, over all headings and seeds "
            f"({METHOD_LABELS[method]})."
        )
        plates.append(Plate(method, figure, caption, [method]))
    note = (
        "The paper's explanation is that easy starts upstream lead to a local optimum, in which "
        "the policy only drifts to the target. The map of such a policy is dark only upstream."
    )
    return Findings(table, claims, plates, [note])


def _create_map_jobs(scale: Scale, method: str, sensors: str, starts: str) -> list[EvaluateJob]:
    area = scale.grid.area if starts == EVERYWHERE else scale.task.start
    policies = scale.with_more_seeds(method).policies(sensors, method=method, start=area)
    return [policy.create_start_map_job(scale.grid) for policy in policies]
