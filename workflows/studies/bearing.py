"""Observing only the target's bearing.

Supplementary Fig. 9 of the paper. In the vortex street, ego-bearing, which observes the direction
of the target but not its distance, is compared with ego-gradient on the start map.
"""

from workflows.studies.engine import drawing
from workflows.studies.engine.claims import Statement
from workflows.studies.engine.findings import Findings, Plate, pick, table_of
from workflows.studies.engine.jobs import EvaluateJob
from workflows.studies.engine.scales import Scale

GOAL = "target"
SENSORS = ("ego-gradient", "ego-bearing")


def jobs(scale: Scale) -> list[EvaluateJob]:
    return [job for sensors in SENSORS for job in _create_map_jobs(scale, sensors)]


def findings(scale: Scale) -> Findings:
    table = table_of(jobs(scale))
    gradient_outside, bearing_outside = (pick(table, "success_outside", sensors=s) for s in SENSORS)
    gradient_inside, bearing_inside = (pick(table, "success_disc", sensors=s) for s in SENSORS)
    outside = "Outside the start disc, ego-bearing does better than ego-gradient"
    inside = "From the start disc, ego-gradient does better than ego-bearing"
    claims = [
        Statement(outside, "79 against 57 %", scale.learner).exceeds(
            bearing_outside, gradient_outside
        ),
        Statement(inside, "better", scale.learner).exceeds(gradient_inside, bearing_inside),
    ]
    panels = [[(sensors, _create_map_jobs(scale, sensors)) for sensors in SENSORS]]
    figure = drawing.create_success_map_figure(scale, panels)
    caption = "Success rate from each start position, over all headings and seeds."
    return Findings(table, claims, [Plate("success", figure, caption, [scale.learner])])


def _create_map_jobs(scale: Scale, sensors: str) -> list[EvaluateJob]:
    policies = scale.policies(sensors, scale.street_name)
    return [policy.create_start_map_job(scale.grid) for policy in policies]
