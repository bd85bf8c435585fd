"""Convolutions of grey frames as large matrix products, which stay fast under `vmap`."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array


@dataclass(frozen=True)
class Convolution:
    """A convolution and ReLU. Its window is whole strides wide."""

    kernel: Array  # [size² C, O]
    bias: Array  # [O]
    size: int
    stride: int

    def in_blocks(self) -> "Convolution":
        """The same layer with a stride of 1, for images whose channels hold a block of stride² pixels."""
        span = self.size // self.stride
        kernel = self.kernel.reshape(span, self.stride, span, -1, len(self.bias)).swapaxes(1, 2)
        return Convolution(kernel.reshape(self.kernel.shape), self.bias, span, 1)


def convolve_frames(frames: Array, layers: Sequence[Convolution]) -> Array:
    """The last layer's outputs [T, N, rows columns O] for frames [T, N, height, width] of bytes."""
    images = frames.reshape(-1, *frames.shape[2:], 1) / 255
    for layer in layers:
        batch, rows, columns = len(images), *(size // layer.stride for size in images.shape[1:3])
        blocks = images.reshape(batch, rows, layer.stride, columns, -1).swapaxes(2, 3).reshape(batch, rows, columns, -1)
        layer = layer.in_blocks()
        rows, columns, span = rows - layer.size + 1, columns - layer.size + 1, range(layer.size)
        windows = jnp.concatenate([blocks[:, i : i + rows, j : j + columns] for i in span for j in span], axis=-1)
        images = jax.nn.relu(windows @ layer.kernel + layer.bias)
    return images.reshape(*frames.shape[:2], -1)
