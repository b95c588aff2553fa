"""`Policy`: a trained network with its input processing, and the policy file."""

import dataclasses
import functools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from navigation.learning.network import Layers, Network
from navigation.sensors.base import reading_names
from navigation.sensors.features import FEATURES, get_reading_units
from navigation.swimmers.base import SQUASHES, Control
from navigation.task.task import Task
from solver.common.provenance import Provenance
from solver.common.storage import create_result, open_result, read_provenance
from solver.errors import InputError

# One finished training episode: the steps of all environments when it ended, its undiscounted
# return, its number of steps, and its index in `OUTCOMES`.
EPISODE_DTYPE = np.dtype([("step", "i8"), ("reward", "f4"), ("length", "i4"), ("outcome", "i1")])
# Standardised inputs are clipped to this many standard deviations, for each kind of features,
# because velocity gradients have heavy tails.
INPUT_LIMITS = {"raw": math.inf, "derived": 6.0}
INFERENCE_BATCH_SIZE = 1024  # small enough that the hidden layers stay in the processor's cache


@dataclasses.dataclass(eq=False, repr=False)
class Policy:
    """A deterministic policy, from `navigation.train` or `navigation.load_policy`.

    `act` divides each observation by `units`, computes features, standardises them, evaluates the
    network, and maps the outputs to the ranges of the controls.

    Attributes
    ----------
    task
        The task of training.
    names
        The name of each component of an observation.
    units
        The scale by which each component is divided.
    features
        "raw" for the components alone, or "derived" to add functions of them.
    mean, deviation
        The mean and standard deviation of each feature.
    network
        Its last outputs encode the controls, in order.
    squash
        "tanh" or "clip": the function that maps an output to [-1, 1].
    training
        The `Training` settings, as JSON values.
    flows, flow_names
        The settings and the names of the training flows.
    flow_units
        Their units, such as "m and s", or "" if they state none.
    code
        The code hashes of the policy's provenance.
    sensor_sample
        Observations of a fixed random flow, which reveal a later change to the sensor set.
    directory
        The directory of the policy's file, where its flows are searched for first.
    steps
        The number of training steps.
    episodes
        A record for each training episode, with the fields step, reward, length and outcome.
    """

    task: Task
    names: list[str]
    units: np.ndarray
    features: str
    mean: np.ndarray
    deviation: np.ndarray
    network: Network
    squash: str = "tanh"
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    flows: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    flow_names: list[str] = dataclasses.field(default_factory=list)
    flow_units: str = ""
    code: dict[str, Any] = dataclasses.field(default_factory=dict)
    sensor_sample: list[float] = dataclasses.field(default_factory=list)
    directory: Path | None = None
    steps: int = 0
    episodes: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, EPISODE_DTYPE))

    @classmethod
    def from_observations(
        cls,
        task: Task,
        features: str,
        observations: np.ndarray,
        width: int,
        random: np.random.Generator,
        extra_output_count: int = 0,
    ) -> Policy:
        """Return an untrained policy, standardised for `observations` of shape (size, samples)."""
        names = reading_names(task)
        units = get_reading_units(names, observations, *task.scales)
        rows = _divide_by_units(observations, units)
        feature_rows = np.array(compute_features(rows, names, units, features, task))
        mean, deviation = compute_standardization(feature_rows)
        action_size = sum(control.output_count for control in task.dynamics.controls)
        output_size = extra_output_count + action_size
        network = Network.from_random_weights(len(mean), width, output_size, random)
        return cls(task, names, units, features, mean, deviation, network)

    @functools.cached_property
    def controls(self) -> list[Control]:
        """The swimmer's controls, in the order of an action's components."""
        return self.task.dynamics.controls

    @property
    def settings(self) -> dict[str, Any]:
        """The task, training and flow settings that reproduce this policy, as JSON values."""
        task = self.task.model_dump(mode="json")
        return {"task": task, "training": self.training, "flows": self.flows}

    def act(self, readings: ArrayLike) -> np.ndarray:
        """Return the actions for a batch of observations, without exploration noise.

        Parameters
        ----------
        readings
            Raw observations of shape (n, k), or one of shape (k,), in the order of `names`.

        Returns
        -------
        numpy.ndarray
            Actions in the controls' own units, of shape (n,) for a swimmer with one control and
            otherwise (n, controls). For a single observation the first axis is dropped.
        """
        observations, size = np.asarray(readings, np.float32), len(self.names)
        if observations.ndim not in (1, 2) or observations.shape[-1] != size:
            raise InputError(
                f"`readings` has the shape {observations.shape}, expected (n, {size}); "
                f"pass rows of {', '.join(self.names)}"
            )
        if not np.isfinite(observations).all():
            raise InputError("`readings` contains NaN or infinity; pass finite numbers")
        rows = observations.reshape(-1, size)
        network = self.network.share_parameters()  # so that threads can share a policy
        outputs = np.empty((len(network.layers.last), len(rows)))
        for start in range(0, len(rows), INFERENCE_BATCH_SIZE):
            batch = slice(start, start + INFERENCE_BATCH_SIZE)
            outputs[:, batch] = network.forward(self.inputs(rows[batch].T))
        actions = np.stack(convert_outputs_to_actions(self.controls, outputs, self.squash), axis=-1)
        actions = actions.reshape(*observations.shape[:-1], len(self.controls))
        return actions if len(self.controls) > 1 else actions[..., 0][()]

    __call__ = act

    def inputs(self, readings: np.ndarray) -> np.ndarray:
        """Return the network's float32 inputs (features, n) for raw observations (k, n)."""
        rows = _divide_by_units(readings, self.units)
        features = compute_features(rows, self.names, self.units, self.features, self.task)
        limit = INPUT_LIMITS[self.features]
        return standardize_inplace(np.array(features), self.mean, self.deviation, limit)

    def copy_parameters(self) -> Policy:
        """Return a copy whose weights and standardisation further training does not change."""
        network = Network.from_layers(self.network.layers)
        mean, deviation = self.mean.copy(), self.deviation.copy()
        return dataclasses.replace(self, mean=mean, deviation=deviation, network=network)

    def learning_curve(self, window: int = 500, points: int = 400) -> dict[str, np.ndarray]:
        """Return moving averages over the training episodes, which include exploration noise.

        Parameters
        ----------
        window
            The number of episodes in each average.
        points
            The maximum number of averages. They are evenly spaced in the episode count.

        Returns
        -------
        dict
            The arrays `step` and `episode` at the end of each window, and the means `reward`,
            `success_rate` and `length`.
        """
        episodes = self.episodes
        ends = np.linspace(min(window, len(episodes)), len(episodes), points).astype(int)
        ends = np.unique(ends[ends > 0])
        starts = np.maximum(ends - window, 0)
        curve = {"step": episodes["step"][ends - 1], "episode": ends}
        for name, values in (
            ("reward", episodes["reward"]),
            ("success_rate", episodes["outcome"] == self.task.goal_type.success_outcome),
            ("length", episodes["length"]),
        ):
            cumulative_sum = np.concatenate([[0], np.cumsum(values, dtype=float)])
            curve[name] = (cumulative_sum[ends] - cumulative_sum[starts]) / (ends - starts)
        return curve

    def save(self, path: str | Path, force: bool = False) -> None:
        """Write the policy file atomically. A file with other settings needs `force`."""
        provenance = Provenance("policy", self.settings | {"task": self.task}, self.code)
        with create_result(path, provenance, force=force) as file:
            self.write_hdf5(file)

    def write_hdf5(self, file: h5py.File) -> None:
        """Write everything except the provenance to an open file."""
        file.attrs.update(
            readings=json.dumps(self.names),
            features=self.features,
            squash=self.squash,
            flow_names=json.dumps(self.flow_names),
            flow_units=self.flow_units,
            sensor_sample=json.dumps(self.sensor_sample),
            steps=self.steps,
        )
        file.update(units=self.units, mean=self.mean, deviation=self.deviation)
        file.update(episodes=self.episodes)
        file.update(self.network.layers._asdict())

    def __repr__(self) -> str:
        return (
            f"Policy(sensors={self.task.sensors!r}, learner={self.training.get('learner')!r}, "
            f"flow_names={self.flow_names}, steps={self.steps})"
        )


def load_policy(path: str | Path) -> Policy:
    """Read a stored policy.

    Parameters
    ----------
    path
        A policy file, or a training checkpoint, which holds the best policy so far.

    Returns
    -------
    Policy

    Raises
    ------
    InputError
        If the file is missing, is damaged, or is not a policy.
    """
    with open_result(path, "policy", "training checkpoint") as file:
        provenance = read_provenance(file)
        settings = provenance.settings
        layers = Layers(*(file[name][...] for name in Layers._fields))
        names = json.loads(file.attrs["readings"])
        # The defaults are for entries that format version 1 lacks.
        return Policy(
            task=Task.restore(settings["task"]),
            names=names,
            units=file["units"][...] if "units" in file else np.ones(len(names), np.float32),
            features=str(file.attrs["features"]),
            mean=file["mean"][...],
            deviation=file["deviation"][...],
            network=Network.from_layers(layers),
            squash=str(file.attrs.get("squash", "tanh")),
            training=settings["training"],
            flows=settings["flows"],
            flow_names=json.loads(file.attrs["flow_names"]),
            flow_units=str(file.attrs.get("flow_units", "")),
            code=provenance.code,
            sensor_sample=json.loads(file.attrs.get("sensor_sample", "[]")),
            directory=Path(path).resolve().parent,
            steps=int(file.attrs["steps"]),
            episodes=file["episodes"][...],
        )


def compute_standardization(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's mean and standard deviation. The latter is 1 for a constant row."""
    mean, deviation = rows.mean(axis=1), rows.std(axis=1)
    is_varying = deviation > 1e-5 * np.abs(mean) + 1e-6  # by more than float32 rounding
    return mean, np.where(is_varying, deviation, np.float32(1))


def standardize_inplace(
    rows: np.ndarray, mean: np.ndarray, deviation: np.ndarray, limit: float = math.inf
) -> np.ndarray:
    """Standardise each row, clip it to ±`limit`, and return `rows`."""
    rows -= mean[:, None]
    rows *= 1 / deviation[:, None]
    return rows.clip(-limit, limit, out=rows)


def compute_features(rows: Any, names: list[str], units: np.ndarray, kind: str, task: Task) -> list:
    """Return the feature rows for observation `rows` that are already divided by their `units`.

    During an export, the rows are symbolic.
    """
    turn_rate_unit = dict(zip(names, units.tolist(), strict=True)).get("turn_rate[-1]", 1.0)
    return FEATURES[kind](dict(zip(names, rows, strict=True)), task.time_step * turn_rate_unit)


def convert_outputs_to_actions(
    controls: list[Control], outputs: Sequence[Any] | np.ndarray, squash: str
) -> list[Any]:
    """Return one row of values for each control, from the last rows of the network's `outputs`."""
    remaining = list(outputs)[-sum(control.output_count for control in controls) :]
    return [
        control.from_outputs(
            [remaining.pop(0) for _ in range(control.output_count)], SQUASHES[squash]
        )
        for control in controls
    ]


def _divide_by_units(observations: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.divide(observations, units[:, None], dtype=np.float32, order="C")
