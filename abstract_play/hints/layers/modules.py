"""Dense, convolutional and recurrent layers, and their initial weights."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from abstract_play.hints.console import FRAME
from abstract_play.hints.layers import kernels
from abstract_play.hints.layers.patches import CONVOLUTIONS, Patches
from abstract_play.nn.gru import unroll
from abstract_play.nn.modules import initial_weights

Weights = dict[str, Any]
FEATURES, TEXT_SIZE, EMBEDDING_SIZE = 512, 128, 50
# Over PyTorch's default weights. He's scale keeps the signal alive through the ReLUs, and the first policy is uniform.
_GAINS = {"convolution": 6**0.5, "relu": 6**0.5, "value": 3**0.5, "logits": 0.01}


class Layer(nn.Module):
    """A dense layer, or the weights of a convolution."""

    size: int

    @nn.compact
    def weights(self, inputs: int) -> tuple[Array, Array]:
        """The kernel and the bias, for this many inputs."""
        kernel = self.param("kernel", nn.initializers.he_uniform(), (inputs, self.size))
        return kernel, self.param("bias", nn.initializers.zeros, (self.size,))

    def __call__(self, inputs: Array) -> Array:
        """The outputs [..., size] of the dense layer."""
        kernel, bias = self.weights(inputs.shape[-1])
        return kernels.product(inputs, kernel) + bias


class FrameEncoder(nn.Module):
    """Three convolutions and a dense layer, from frames [..., 84, 84] or their patches to [..., 512]."""

    @nn.compact
    def __call__(self, frames: Array | Patches) -> Array:
        """The features [..., 512] of the frames."""
        layers, channels = [], 1
        for depth, (outputs, size, _) in enumerate(CONVOLUTIONS):
            layers.append(Layer(outputs, name=f"convolution_{depth}").weights(size * size * channels))
            channels = outputs
        if isinstance(frames, Patches):
            table: Any = None
            for weights, windows in zip(layers, frames.layers, strict=True):
                table = kernels.convolve_windows(table, windows, *weights)
            flat = kernels.take(table, frames.outputs).reshape(*frames.outputs.shape[:-2], -1)
        else:
            images = frames.reshape(-1, *FRAME, 1) / 255
            for weights, (_, size, stride) in zip(layers, CONVOLUTIONS, strict=True):
                images = kernels.convolve(images, *weights, size, stride)
            flat = images.reshape(*frames.shape[:-2], -1)
        return nn.relu(Layer(FEATURES, name="relu")(flat))


class Gru(nn.Module):
    """A recurrent layer."""

    size: int

    @nn.compact
    def __call__(self, inputs: Array, start: Array, keep: Array | None = None) -> Array:
        """The states [T, N, H] after each of `inputs` [T, N, ...]; a state is reset where `keep` is 0."""
        from_inputs = Layer(3 * self.size, name="input")(inputs)
        return unroll(from_inputs, *Layer(3 * self.size, name="hidden").weights(self.size), start, keep)


def fresh_weights(module: nn.Module, seed: int, *example: Any) -> Weights:
    """Initial weights for a module that is called with arguments like `example`. Parameters' names seed them."""

    def scaled(path: tuple, weights: np.ndarray) -> np.ndarray:
        gain = _GAINS.get(path[-2].key.partition("_")[0])
        return weights if gain is None else weights * np.float32(gain if path[-1].key == "kernel" else 0)

    shapes = jax.eval_shape(module.init, jax.ShapeDtypeStruct((2,), np.uint32), *example)["params"]
    return jax.tree.map_with_path(scaled, initial_weights(shapes, seed))
