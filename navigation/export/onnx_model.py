"""Export a policy as an ONNX model that maps raw observations to actions."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from navigation.policy import (
    INPUT_LIMITS,
    Policy,
    compute_features,
    convert_outputs_to_actions,
    load_policy,
)
from solver.common.outputs import create_output, get_source_key

OPSET, IR_VERSION = 13, 7  # old enough for every runtime in use
OPERATOR_BY_UFUNC = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.sqrt: "Sqrt",
    np.log: "Log",
    np.sin: "Sin",
    np.cos: "Cos",
    np.tanh: "Tanh",
    np.arctan: "Atan",
    np.sign: "Sign",
}


def export_onnx(policy: Policy | str | Path, path: str | Path, force: bool = False) -> Path:
    """Write a float32 ONNX model that computes `policy.act`, including its input processing.

    The model's input is `readings`, of shape (n, k). It has one output of shape (n,) for each
    control, such as `turn_rate`. Its metadata holds the observation's names and the settings.

    Parameters
    ----------
    policy
        A policy or its file.
    path
        The model file to write.
    force
        Replace a file that was not exported from this policy.

    Returns
    -------
    pathlib.Path
        `path`.
    """
    import onnx  # slow to import

    path = Path(path)
    source_key = None if isinstance(policy, Policy) else get_source_key(policy, path.parent)
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    graph = _GraphBuilder(onnx)
    control_names = [control.name for control in policy.controls]
    actions = _trace_policy(policy, _SymbolicArray(graph, "readings"))
    for name, action in zip(control_names, actions, strict=True):
        graph.nodes.append(onnx.helper.make_node("Identity", [action.name], [name]))
    declare_tensor, float32 = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    model = onnx.helper.make_model(
        onnx.helper.make_graph(
            graph.nodes,
            "policy",
            [declare_tensor("readings", float32, ["n", len(policy.names)])],
            [declare_tensor(name, float32, ["n"]) for name in control_names],
            graph.constants,
        ),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="wakenav",
    )
    metadata = {"readings": json.dumps(policy.names), "settings": json.dumps(policy.settings)}
    onnx.helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)

    with create_output(path, source_key, force) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())
    return path


class _GraphBuilder:
    """Collects the nodes and constants of an ONNX graph."""

    def __init__(self, onnx: Any) -> None:
        self.onnx = onnx
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> _SymbolicArray:
        input_names = [
            value.name if isinstance(value, _SymbolicArray) else self._add_constant(value)
            for value in inputs
        ]
        output = _SymbolicArray(self, f"{operator.lower()}{len(self.nodes)}")
        node = self.onnx.helper.make_node(operator, input_names, [output.name], **attributes)
        self.nodes.append(node)
        return output

    def _add_constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name


class _SymbolicArray(NDArrayOperatorsMixin):
    """An array placeholder that adds a graph node for each NumPy operation on it.

    The export thus traces the same feature code that training runs.
    """

    def __init__(self, graph: _GraphBuilder, name: str) -> None:
        self.graph, self.name = graph, name

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> _SymbolicArray:
        if ufunc is np.arctan2:  # ONNX has no such operator
            y, x = inputs[0] + 1e-30, inputs[1] + 1e-30  # avoids 0 / 0 and sign(0)
            return np.arctan(y / x) + np.sign(y) * (1 - np.sign(x)) * (np.pi / 2)
        return self.graph.add_node(OPERATOR_BY_UFUNC[ufunc], *inputs)

    def take_columns(self, indices: int | list[int]) -> Any:
        return self.graph.add_node("Gather", self, np.array(indices, np.int64), axis=1)


def _trace_policy(policy: Policy, observations: _SymbolicArray) -> list[_SymbolicArray]:
    """Return each control's symbolic action. Unlike in `Network`, samples are rows."""
    normalised = observations / policy.units
    columns = [normalised.take_columns([index]) for index in range(len(policy.names))]
    features = compute_features(columns, policy.names, policy.units, policy.features, policy.task)
    feature_matrix = observations.graph.add_node("Concat", *features, axis=1)
    inputs = (feature_matrix - policy.mean) / policy.deviation
    limit = INPUT_LIMITS[policy.features]
    if np.isfinite(limit):
        inputs = np.minimum(np.maximum(inputs, -limit), limit)

    def apply_layer(values: Any, layer: np.ndarray) -> Any:
        return values @ layer[:, :-1].T + layer[:, -1]

    first, second, last, residual = policy.network.layers
    h1 = np.tanh(apply_layer(inputs, first))
    h2 = np.tanh(apply_layer(h1, second)) + h1 * residual[:, 0] + residual[:, 1]
    outputs = apply_layer(h2, last)
    output_columns = [outputs.take_columns(index) for index in range(len(last))]
    return convert_outputs_to_actions(policy.controls, output_columns, policy.squash)
