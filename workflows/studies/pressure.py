"""Can pressure replace the velocity gradient?

Beyond the paper, which asks what a lateral line would add. In the crossing at Re 400, ego-gradient
is compared on the same budget with ego-velocity, which lacks the gradient; with ego-pressure, which
has the pressure and its gradient instead; with pressure alone; and with a full lateral line.
"""

from workflows.studies.engine import drawing
from workflows.studies.engine.claims import (
    ANSWER,
    NON_INFERIORITY_MARGIN,
    SUCCESS_THRESHOLD,
    Statement,
)
from workflows.studies.engine.findings import Findings, Plate, pick, table_of
from workflows.studies.engine.jobs import EvaluateJob
from workflows.studies.engine.scales import Scale

GOAL, NEEDS_PRESSURE = "target", True
PRESSURE_SENSORS = ("ego-pressure", "ego-pressure-only", "lateral-line")
SENSORS = ("ego-velocity", "ego-gradient", *PRESSURE_SENSORS)


def jobs(scale: Scale) -> list[EvaluateJob]:
    return [
        policy.tested()
        for method in scale.low_cost_methods
        for sensors in SENSORS
        for policy in scale.policies(sensors, method=method)
    ]


def findings(scale: Scale) -> Findings:
    table, claims = table_of(jobs(scale)), []
    for method in scale.low_cost_methods:
        gradient_rates = pick(table, learner=method, sensors="ego-gradient")
        for sensors in PRESSURE_SENSORS:
            rates = pick(table, learner=method, sensors=sensors)
            learns, matches = (
                Statement(text, "open", method, ANSWER)
                for text in (
                    f"Does {sensors} learn?",
                    f"Is {sensors} as successful as ego-gradient?",
                )
            )
            claims.append(learns.above(rates, SUCCESS_THRESHOLD))
            claims.append(matches.exceeds(rates, gradient_rates, by=-NON_INFERIORITY_MARGIN))
    figure = drawing.create_sensor_comparison_figure(scale, table, scale.low_cost_methods, SENSORS)
    caption = "The crossing's 1000 test cases. Dots are seeds, and bars are their means."
    return Findings(table, claims, [Plate("success", figure, caption, scale.low_cost_methods)])
