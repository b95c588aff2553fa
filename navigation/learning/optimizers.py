"""The optimisers: Adam for V-RACER, and SOAP, which is built on it, for PPO. Both maximise."""

import math

import numpy as np

from navigation.learning.network import Network
from solver.common.checkpoints import Stateful
from solver.common.jit import kernel

EPSILON = 1.19e-7  # float32's machine epsilon: Adam's ε, and also its weight decay
BETA1, ONE_MINUS_BETA1 = 0.9, 0.1  # Adam's standard decay rate of the first moment


class Adam(Stateful):
    """Adam with Nesterov momentum, in the form that V-RACER's authors use.

    Parameters
    ----------
    size
        The number of parameters.
    beta2
        The decay rate of the second moment.
    """

    REMEMBER = ("first_moment", "second_moment", "step_count")

    def __init__(self, size: int, beta2: float = 0.999) -> None:
        self.first_moment = np.zeros(size, np.float32)
        self.second_moment = np.zeros(size, np.float32)
        self.beta2, self.step_count = beta2, 0

    def step(self, parameters: np.ndarray, gradient: np.ndarray, learning_rate: float) -> None:
        """Take one step of gradient ascent on the flat float32 array `parameters`, in place."""
        self.step_count += 1
        bias_correction = math.sqrt(1 - self.beta2**self.step_count) / (1 - BETA1**self.step_count)
        step_size = learning_rate * bias_correction
        _apply_adam_step(
            parameters, gradient, self.first_moment, self.second_moment, step_size, self.beta2
        )


class Soap(Stateful):
    """SOAP (Vyas et al. 2024): Adam in the eigenbases of each layer's gradient covariances.

    The inputs and the hidden units are strongly correlated, which makes Adam alone converge slowly.
    For a layer with the gradient G, the left basis diagonalises Σ G Gᵀ and the right one Σ Gᵀ G.
    The lists hold the left and then the right matrix of each layer. The residual weights are not a
    matrix, so they are not rotated.
    """

    REMEMBER = ("adam", "covariances", "bases")
    BETA2 = 0.98  # the decay per step of Adam's second moment and of the covariances
    COVARIANCE_INTERVAL = 2  # steps between accumulations of the covariances
    BASIS_INTERVAL = 64  # steps between eigendecompositions, which amortises their cost

    def __init__(self, network: Network) -> None:
        self.network = network
        self.adam = Adam(network.parameters.size, self.BETA2)
        sizes = [size for shape in network.shapes[:-1] for size in shape]
        self.bases = [np.eye(size, dtype=np.float32) for size in sizes]
        self.covariances = [np.zeros_like(basis) for basis in self.bases]
        self._rotated_gradient, self._rotated_update = np.zeros(
            (2, network.parameters.size), np.float32
        )
        self._layer_gradients = network.split_layers(network.gradient)
        self._layer_rotated_gradients = network.split_layers(self._rotated_gradient)
        self._layer_rotated_updates = network.split_layers(self._rotated_update)
        self._layer_first_moments = network.split_layers(self.adam.first_moment)

    def step(self, learning_rate: float) -> None:
        """Take one step of gradient ascent, with the gradient of the network's last `backward`."""
        if self.adam.step_count % self.COVARIANCE_INTERVAL == 0:
            for index, gradient in enumerate(self._layer_gradients[:-1]):
                self.covariances[2 * index] += gradient @ gradient.T
                self.covariances[2 * index + 1] += gradient.T @ gradient
        if self.adam.step_count % self.BASIS_INTERVAL == 0:
            self._update_bases()
        basis_pairs = list(zip(self.bases[::2], self.bases[1::2], strict=True))

        # Rotate the gradient into the eigenbases.
        for (left, right), gradient, rotated in zip(
            basis_pairs, self._layer_gradients, self._layer_rotated_gradients, strict=False
        ):
            np.matmul(left.T @ gradient, right, out=rotated)
        self._layer_rotated_gradients.residual[:] = self._layer_gradients.residual

        self._rotated_update[:] = 0
        self.adam.step(self._rotated_update, self._rotated_gradient, learning_rate)

        # Rotate Adam's update back, and apply it.
        for (left, right), update, layer in zip(
            basis_pairs, self._layer_rotated_updates, self.network.layers, strict=False
        ):
            layer += left @ update @ right.T
        self.network.layers.residual[:] += self._layer_rotated_updates.residual

    def _update_bases(self) -> None:
        """Recompute the eigenbases, and rotate Adam's first moment into them."""
        if not all(np.isfinite(covariance).all() for covariance in self.covariances):
            return  # the parameters become non-finite too, which the training loop reports
        old_bases = self.bases
        self.bases = [
            np.ascontiguousarray(np.linalg.eigh(covariance).eigenvectors)
            for covariance in self.covariances
        ]
        rotations = [new.T @ old for new, old in zip(self.bases, old_bases, strict=True)]
        for moment, left, right in zip(
            self._layer_first_moments, rotations[::2], rotations[1::2], strict=False
        ):
            moment[:] = left @ moment @ right.T
        for covariance in self.covariances:
            covariance *= self.BETA2**self.BASIS_INTERVAL


@kernel
def _apply_adam_step(
    parameters: np.ndarray,
    gradient: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
    step_size: float,
    beta2: float,
) -> None:
    """Update the moments `m` and `v` and the parameters, in single precision. v is at least m²."""
    float32 = np.float32
    beta1, one_minus_beta1, epsilon = float32(BETA1), float32(ONE_MINUS_BETA1), float32(EPSILON)
    for n in range(len(parameters)):
        g = gradient[n]
        m[n] = beta1 * m[n] + one_minus_beta1 * g
        v[n] = max(float32(beta2) * v[n] + float32(1 - beta2) * g * g, m[n] * m[n])
        direction = (beta1 * m[n] + one_minus_beta1 * g) / (np.sqrt(v[n]) + epsilon)
        parameters[n] += float32(step_size) * (direction - epsilon * parameters[n])
