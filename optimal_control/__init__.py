"""Optimal routes through a known flow, with lower bounds, time maps and mission tools.

Start with `plan`. Its objectives are in `objectives`, and its stages in `reachability` (lower
bounds), `search` (global search) and `collocation` (local optimisation and verification).
"""

from navigation.trajectory import Trajectory
from optimal_control.batch import plan_many
from optimal_control.maps.time_map import TimeMap, load_map, time_map
from optimal_control.missions.ensemble import Ensemble, evaluate_ensemble
from optimal_control.missions.export import export_waypoints
from optimal_control.missions.plan_evaluation import PlanEvaluation, fly_plans
from optimal_control.missions.waypoints import Waypoints, waypoints
from optimal_control.plan_batch import PlanBatch
from optimal_control.planner import plan, replay
from optimal_control.problem import Plan
from optimal_control.reachable_set import reachable
from optimal_control.storage.plan_files import load_plans
from optimal_control.trade_off import time_energy_curve

__all__ = [
    "Ensemble",
    "Plan",
    "PlanBatch",
    "PlanEvaluation",
    "TimeMap",
    "Trajectory",
    "Waypoints",
    "evaluate_ensemble",
    "export_waypoints",
    "fly_plans",
    "load_map",
    "load_plans",
    "plan",
    "plan_many",
    "reachable",
    "replay",
    "time_energy_curve",
    "time_map",
    "waypoints",
]
