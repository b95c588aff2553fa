"""Swimmers in a flow: tasks, sensors, training, evaluation and Gymnasium environments.

Importing this package registers `WakeNav-v0`, `WakeFish-v0` and the published tasks with Gymnasium.
"""

import wakes  # noqa: F401  (first, since it reports a user's solver.py that shadows the package)

# isort: split
import gymnasium

from navigation.controllers.baselines import BASELINES
from navigation.evaluation import evaluate
from navigation.export.onnx_model import export_onnx
from navigation.learning import ppo, vracer  # noqa: F401  (registers the learners)
from navigation.learning.learner import Learner, Training, learner
from navigation.learning.training import train
from navigation.policy import Policy, load_policy
from navigation.results import Evaluation
from navigation.sensors import built_in  # noqa: F401  (registers the sensor sets)
from navigation.sensors.base import SENSORS, SensorContext, reading_names, sensor
from navigation.swimmers.base import HEADING, Control, Swimmer, swimmer
from navigation.task.areas import Box, Disc
from navigation.task.cases import read_cases, test_cases, write_cases
from navigation.task.published import PUBLISHED, published
from navigation.task.rewards import Move, Power, Reward, reward
from navigation.task.task import Task
from navigation.trajectory import Trajectory

__all__ = [
    "BASELINES",
    "HEADING",
    "PUBLISHED",
    "SENSORS",
    "Box",
    "Control",
    "Disc",
    "Evaluation",
    "Learner",
    "Move",
    "Policy",
    "Power",
    "Reward",
    "SensorContext",
    "Swimmer",
    "Task",
    "Training",
    "Trajectory",
    "evaluate",
    "export_onnx",
    "learner",
    "load_policy",
    "published",
    "read_cases",
    "reading_names",
    "reward",
    "sensor",
    "swimmer",
    "test_cases",
    "train",
    "write_cases",
]

# Each published task has its own environment: "taylor-green" is TaylorGreen-v0.
for _id, _task in {"WakeNav": None, **{n.title().replace("-", ""): n for n in PUBLISHED}}.items():
    gymnasium.register(
        f"{_id}-v0",
        entry_point="navigation.environment:WakeNavEnv",
        vector_entry_point="navigation.environment:WakeNavVectorEnv",
        kwargs={"task": _task} if _task else {},
    )
gymnasium.register("WakeFish-v0", entry_point="navigation.fish.environment:WakeFishEnv")
