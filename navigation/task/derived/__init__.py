"""Derive the settings that a task leaves unspecified from the flow and the distance to the goal.

The paper's values apply unconditionally only in the paper's own flows.
"""

from navigation.task.derived.episode_settings import derive_episode_task
from navigation.task.derived.flow_scales import (
    get_flow_cell_size,
    get_stated_units,
    has_paper_scale,
)
from navigation.task.derived.plan_settings import PLAN_TIME_FACTOR, derive_planning_task
from navigation.task.derived.report import format_derived_settings, get_derived_settings

__all__ = [
    "PLAN_TIME_FACTOR",
    "derive_episode_task",
    "derive_planning_task",
    "format_derived_settings",
    "get_derived_settings",
    "get_flow_cell_size",
    "get_stated_units",
    "has_paper_scale",
]
