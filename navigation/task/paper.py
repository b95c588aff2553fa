"""The task of Jiao et al. (2025), with lengths in cylinder diameters and speeds in U."""

from navigation.task.areas import Box, Disc, get_distance_between_areas
from wakes.flow import Flow
from wakes.kinds import FlowKind

START = Disc(centre=(-12, -2.15), radius=2)
TARGET = Disc(centre=(-12, 2.15), radius=2)
REGION = (-23.5, -0.5, -6.0, 6.0)  # x min, x max, y min, y max
# The paper does not state these two.
WAKE_START = Box(x=(-14, -10), y=(-0.5, 0.5))  # for the goals that do not cross the wake
UPSTREAM_TARGET = Box(x=(-4, -4), y=(0, 0))  # a point on the line that `upstream` must reach

# The scales for which the defaults and the learners' constants were tuned.
SPEED = 0.8
TIME_STEP, MAX_STEPS = 0.1, 595
TIME_LIMIT = MAX_STEPS * TIME_STEP
TYPICAL_DISTANCE = get_distance_between_areas(START, TARGET)
RANGE = SPEED * 59.5  # the distance covered in still water within the time limit

# The swimmer speeds and domain sizes to which the paper's time step, turn limit and arrival radius
# apply: those within a factor of about 4 of the paper's (0.8, and 16 × 32).
SPEED_RANGE, DOMAIN_SIZE_RANGE = (0.2, 3.2), (4.0, 128.0)


def is_paper_flow(flow: Flow) -> bool:
    """Return whether `flow` is the street, the uniform stream, or the paper's cylinder wake."""
    if flow.kind is not FlowKind.COMPUTED:
        return flow.kind in (FlowKind.UNIFORM, FlowKind.STREET)
    settings, cylinder = flow.settings, {"shape": "circle", "centre": [0, 0], "diameter": 1}
    bodies = [{key: body.get(key) for key in cylinder} for body in settings.get("bodies", ())]
    has_paper_domain = settings.get("domain") == [-24, 8, -8, 8] and settings.get("stream", 1) == 1
    return bodies == [cylinder] and has_paper_domain
