"""Dense, convolutional and recurrent layers, and their initial weights."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from abstract_play.nn.convolutions import Convolution
from abstract_play.nn.gru import Grus, read_sequences
from abstract_play.nn.kernel_choice import video_kernels
from abstract_play.nn.modules import initial_weights

Weights = dict[str, Any]
FEATURES, TEXT_SIZE, EMBEDDING_SIZE = 512, 128, 50
# Channels, window and stride.
CONVOLUTIONS = {"convolution_0": (32, 8, 4), "convolution_1": (64, 4, 2), "convolution_2": (32, 3, 1)}
CONVOLUTIONS["relu"] = (FEATURES, 7, 1)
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
        return inputs @ kernel + bias


class FrameEncoder(nn.Module):
    """Three convolutions and a dense layer, which is a convolution as wide as its input."""

    @nn.compact
    def __call__(self, frames: Array) -> Array:
        """The features [T, N, 512] of frames [T, N, 84, 84]."""
        layers, channels = [], 1
        for name, (outputs, size, stride) in CONVOLUTIONS.items():
            layers.append(Convolution(*Layer(outputs, name=name).weights(size * size * channels), size, stride))
            channels = outputs
        return video_kernels().convolve_frames(frames, layers)


class Gru(nn.Module):
    """A recurrent layer."""

    size: int

    @nn.compact
    def __call__(self, inputs: Array, start: Array, keep: Array) -> Array:
        """The states [T, N, H] after each of `inputs` [T, N, E]; a state is reset where `keep` [T, N] is false."""
        sizes = {"input": inputs.shape[-1], "hidden": self.size}
        gru = Grus(*(own for name, size in sizes.items() for own in Layer(3 * self.size, name=name).weights(size)))
        # The CPU's kernel would pad a single step to eight.
        return (video_kernels().read_sequences if len(inputs) > 1 else read_sequences)(inputs, gru, start, keep)


def fresh_weights(module: nn.Module, seed: int, *example: Any) -> Weights:
    """Initial weights for a module that is called with arguments like `example`. Parameters' names seed them."""

    def scaled(path: tuple, weights: np.ndarray) -> np.ndarray:
        gain = _GAINS.get(path[-2].key.partition("_")[0])
        return weights if gain is None else weights * np.float32(gain if path[-1].key == "kernel" else 0)

    shapes = jax.eval_shape(module.init, jax.ShapeDtypeStruct((2,), np.uint32), *example)["params"]
    return jax.tree.map_with_path(scaled, initial_weights(shapes, seed))
