"""The network of both learners: two tanh layers, with a residual connection around the second.

    h1 = tanh(W1 x + b1),   t2 = tanh(W2 h1 + b2),   h2 = t2 + w ⊙ h1 + c,   output = W3 h2 + b3

Arrays are float32, with one column for each sample. BLAS computes the products with W1 and W2, and
fused kernels compute everything between them in single passes. `d_name` is the gradient of the
objective with respect to `name`, and z1 and z2 are the pre-activations of the two layers.
"""

import copy
from typing import NamedTuple

import numpy as np

from solver.common.checkpoints import Stateful
from solver.common.jit import inner_kernel, kernel


class Layers(NamedTuple):
    """Views of one flat parameter array. The field names are dataset names in policy files."""

    first: np.ndarray  # (W1 | b1), of shape (width, inputs + 1)
    second: np.ndarray  # (W2 | b2), of shape (width, width + 1)
    last: np.ndarray  # (W3 | b3), of shape (outputs, width + 1)
    residual: np.ndarray  # (w | c), of shape (width, 2)


class Network(Stateful):
    """A multilayer perceptron with manual backpropagation.

    Attributes
    ----------
    parameters
        All weights and biases as one flat array, which an optimiser updates in place.
    layers
        Views of `parameters`.
    gradient
        The result of the last `backward`, laid out like `parameters`.
    """

    REMEMBER = ("parameters",)

    def __init__(self, input_size: int, width: int, output_size: int) -> None:
        self.shapes = (
            (width, input_size + 1),
            (width, width + 1),
            (output_size, width + 1),
            (width, 2),
        )
        parameter_count = sum(rows * columns for rows, columns in self.shapes)
        self.parameters: np.ndarray = np.zeros(parameter_count, np.float32)
        self.gradient = np.zeros_like(self.parameters)
        self.layers = self.split_layers(self.parameters)
        self._layer_gradients = self.split_layers(self.gradient)
        self._workspace: np.ndarray = np.empty((4, width, 0), np.float32)  # h1, t2, d_z1, d_z2

    @classmethod
    def from_random_weights(
        cls, input_size: int, width: int, output_size: int, random: np.random.Generator
    ) -> Network:
        """Initialise the hidden layers by Glorot's uniform rule, and the outputs near zero."""
        network = cls(input_size, width, output_size)
        bounds = np.sqrt([6 / (input_size + width), 3 / width, 1e-6 / width])
        for layer, bound in zip(network.layers, bounds, strict=False):
            layer[:, :-1] = random.uniform(-bound, bound, layer[:, :-1].shape)
        network.layers.residual[:, 0] = 1
        return network

    @classmethod
    def from_layers(cls, layers: Layers) -> Network:
        """Return a network with a copy of the weights in `layers`."""
        network = cls(layers.first.shape[1] - 1, len(layers.first), len(layers.last))
        network.parameters[:] = np.concatenate([layer.ravel() for layer in layers])
        return network

    def share_parameters(self) -> Network:
        """Return a network that shares these parameters but has its own activations."""
        network = copy.copy(self)
        network._workspace = self._workspace[..., :0]
        return network

    def split_layers(self, flat_array: np.ndarray) -> Layers:
        """Return the per-layer views of an array that is laid out like `parameters`."""
        offsets = np.cumsum([rows * columns for rows, columns in self.shapes[:-1]])
        return Layers(*map(np.reshape, np.split(flat_array, offsets), self.shapes, strict=True))

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """Map inputs (input size, samples) to outputs (output size, samples).

        The activations are kept for `backward`.
        """
        if self._workspace.shape[2] != inputs.shape[1]:
            self._workspace = np.empty((*self._workspace.shape[:2], inputs.shape[1]), np.float32)
        first, second, last, residual = self.layers
        self._inputs, h1, t2 = inputs, self._workspace[0], self._workspace[1]
        _apply_bias_and_tanh(np.matmul(first[:, :-1], inputs, out=h1), first)
        _apply_bias_and_tanh(np.matmul(second[:, :-1], h1, out=t2), second)
        return _compute_outputs(h1, t2, residual, last)

    def backward(self, d_outputs: np.ndarray) -> np.ndarray:
        """Backpropagate `d_outputs` (output size, samples) through the last `forward`.

        Returns `gradient`, the gradient of Σ d_outputs × outputs with respect to `parameters`.
        """
        _, second, last, residual = self.layers
        h1, t2, d_z1, d_z2 = self._workspace
        gradients = self._layer_gradients
        _backpropagate_to_second_layer(d_outputs, h1, t2, last, residual, d_z2, *gradients[1:])
        np.matmul(d_z2, h1.T, out=gradients.second[:, :-1])
        np.matmul(second[:, :-1].T, d_z2, out=d_z1)
        _backpropagate_to_first_layer(d_outputs, h1, last, residual, d_z1, gradients.first)
        np.matmul(d_z1, self._inputs.T, out=gradients.first[:, :-1])
        return self.gradient


_ZERO, _ONE = np.float32(0), np.float32(1)  # typed, so that kernels stay in single precision
_TANH_LIMIT = np.float32(7.9)  # beyond it, tanh is ±1 to about single precision
# The minimax fit tanh x = x P(x²) / Q(x²). It vectorises, unlike libm's tanh.
_P = tuple(map(np.float32, [0.134528512, 0.00358163425, 2.20667849e-05, 1.54893901e-08]))
_Q = tuple(map(np.float32, [0.46786181, 0.0262023047, 0.000342796913, 8.62362505e-07]))


@inner_kernel
def _approximate_tanh(x: np.float32) -> np.float32:
    x = _TANH_LIMIT if x > _TANH_LIMIT else -_TANH_LIMIT if x < -_TANH_LIMIT else x
    x2 = x * x
    numerator = _ONE + x2 * (_P[0] + x2 * (_P[1] + x2 * (_P[2] + x2 * _P[3])))
    denominator = _ONE + x2 * (_Q[0] + x2 * (_Q[1] + x2 * (_Q[2] + x2 * _Q[3])))
    return x * numerator / denominator


@kernel
def _apply_bias_and_tanh(products: np.ndarray, layer: np.ndarray) -> None:
    """Convert W x to tanh(W x + b), in place."""
    for unit in range(len(products)):
        row, bias = products[unit], layer[unit, -1]
        for n in range(len(row)):
            row[n] = _approximate_tanh(row[n] + bias)


@kernel
def _compute_outputs(
    h1: np.ndarray, t2: np.ndarray, residual: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Return W3 h2 + b3, without storing h2."""
    outputs = np.empty((len(last), h1.shape[1]), h1.dtype)
    for k in range(len(last)):
        output = outputs[k]
        for n in range(len(output)):
            output[n] = last[k, -1]
        for unit in range(len(h1)):
            weight, w, c = last[k, unit], residual[unit, 0], residual[unit, 1]
            for n in range(len(output)):
                output[n] += weight * (t2[unit, n] + w * h1[unit, n] + c)
    return outputs


@inner_kernel
def _compute_h2_gradient(
    d_outputs: np.ndarray, last: np.ndarray, unit: int, d_h2: np.ndarray
) -> None:
    """Write row `unit` of W3ᵀ d_outputs to `d_h2`."""
    weight = last[0, unit]
    for n in range(len(d_h2)):
        d_h2[n] = weight * d_outputs[0, n]
    for k in range(1, len(last)):
        weight = last[k, unit]
        for n in range(len(d_h2)):
            d_h2[n] += weight * d_outputs[k, n]


@kernel
def _backpropagate_to_second_layer(
    d_outputs: np.ndarray,
    h1: np.ndarray,
    t2: np.ndarray,
    last: np.ndarray,
    residual: np.ndarray,
    d_z2: np.ndarray,
    d_second: np.ndarray,
    d_last: np.ndarray,
    d_residual: np.ndarray,
) -> None:
    """Write `d_z2`, and the gradients with respect to b2, W3, b3, w and c."""
    for k in range(len(last)):
        d_last[k, -1] = d_outputs[k].sum()
    for unit in range(len(h1)):
        w, c = residual[unit, 0], residual[unit, 1]
        for k in range(len(last)):
            total = _ZERO
            for n in range(h1.shape[1]):
                total += d_outputs[k, n] * (t2[unit, n] + w * h1[unit, n] + c)
            d_last[k, unit] = total
        row = d_z2[unit]
        _compute_h2_gradient(d_outputs, last, unit, row)
        d_w = d_c = d_bias = _ZERO
        for n in range(len(row)):
            d_w += row[n] * h1[unit, n]
            d_c += row[n]
            row[n] *= _ONE - t2[unit, n] * t2[unit, n]
            d_bias += row[n]
        d_residual[unit, 0], d_residual[unit, 1], d_second[unit, -1] = d_w, d_c, d_bias


@kernel
def _backpropagate_to_first_layer(
    d_outputs: np.ndarray,
    h1: np.ndarray,
    last: np.ndarray,
    residual: np.ndarray,
    d_z1: np.ndarray,
    d_first: np.ndarray,
) -> None:
    """Complete `d_z1`, which holds W2ᵀ d_z2 on entry, and write the gradient with respect to b1."""
    d_h2 = np.empty(h1.shape[1], h1.dtype)
    for unit in range(len(h1)):
        _compute_h2_gradient(d_outputs, last, unit, d_h2)
        row, w, d_bias = d_z1[unit], residual[unit, 0], _ZERO
        for n in range(len(row)):
            row[n] = (row[n] + w * d_h2[n]) * (_ONE - h1[unit, n] * h1[unit, n])
            d_bias += row[n]
        d_first[unit, -1] = d_bias
