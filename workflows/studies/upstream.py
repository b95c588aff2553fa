"""Swimming upstream, with no target.

From the paper's Results. The swimmer starts inside the Re 400 wake, between x = −14 and −10, and
has 1500 steps to reach the line x = −4. It observes only the flow velocity, with or without its
gradients. The paper does not specify this task, so these settings are ours.
"""

from typing import Any

from workflows.studies.engine import drawing
from workflows.studies.engine.claims import SUCCESS_THRESHOLD, Statement
from workflows.studies.engine.findings import Findings, Plate, pick, table_of
from workflows.studies.engine.jobs import EvaluateJob
from workflows.studies.engine.scales import Scale

GOAL = "upstream"
SENSORS = ("ego-velocity", "ego-gradient", "ego-gradient-along", "ego-gradient-both")
# The episodes are long because upstream progress is at most about 0.15 U.
TASK_SETTINGS: dict[str, Any] = {"goal": "upstream", "max_steps": 1500}


def jobs(scale: Scale) -> list[EvaluateJob]:
    settings = {} if scale.flow else TASK_SETTINGS
    return [
        policy.tested()
        for method, sensors in _list_conditions(scale)
        for policy in scale.policies(sensors, scale.wake_name, method, **settings)
    ]


def findings(scale: Scale) -> Findings:
    table, claims = table_of(jobs(scale)), []
    for method, sensors in _list_conditions(scale):
        rates = pick(table, learner=method, sensors=sensors)
        if sensors == "ego-velocity":
            statement = Statement("Without gradients it fails to swim upstream", "fails", method)
            claims.append(statement.below(rates, SUCCESS_THRESHOLD))
        else:
            statement = Statement(f"{sensors} learns to swim upstream", "learns", method)
            claims.append(statement.above(rates, SUCCESS_THRESHOLD))
    figure = drawing.create_sensor_comparison_figure(scale, table, scale.methods, SENSORS)
    figure.axes[1].set_ylim(0, None)
    caption = "The upstream task's 1000 test cases. Dots are seeds, and bars are their means."
    return Findings(table, claims, [Plate("success", figure, caption, scale.methods)])


def _list_conditions(scale: Scale) -> list[tuple[str, str]]:
    """Return pairs (method, sensors). A second method gets only the first two sensor sets."""
    return [
        (method, sensors)
        for method in scale.methods
        for sensors in (SENSORS if method == scale.learner else SENSORS[:2])
    ]
