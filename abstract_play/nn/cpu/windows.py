"""Convolutions that compute each distinct window once. It gives JAX the loops of `window_kernels`, with gradients.

A game's screen stands still but for a few sprites, so nearly every window of a frame is also in the frame before, and
most of a changed window is not new either. The outputs and gradients are those of plain convolutions.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.lib.stride_tricks import sliding_window_view

from abstract_play.nn.convolutions import Convolution
from abstract_play.nn.cpu import foreign, window_kernels
from abstract_play.nn.cpu.team import MOST_THREADS
from abstract_play.nn.cpu.vectors import ROWS, WIDTH
from abstract_play.nn.cpu.window_kernels import Windows

_BLOCK = 4  # Pixels in a word, and the first layer's stride.
_MOST_FRAMES = 256  # At once. There must be room for every window to differ.


def convolve_frames(frames: Array, layers: Sequence[Convolution]) -> Array:
    """`convolutions.convolve_frames`. It is quickest if each frame is like that of the step before."""
    return _convolve_in_line(lax.collapse(frames, 0, 2), frames.shape[1], layers).reshape(*frames.shape[:2], -1)


def _convolve_in_line(frames: Array, lag: int, layers: Sequence[Convolution]) -> Array:
    if len(frames) > _MOST_FRAMES:
        pieces = math.ceil(len(frames) / _MOST_FRAMES)
        even = jnp.pad(frames, ((0, -len(frames) % pieces), (0, 0), (0, 0))).reshape(pieces, -1, *frames.shape[1:])
        return lax.collapse(lax.map(partial(_convolve_in_line, lag=lag, layers=layers), even), 0, 2)[: len(frames)]

    # The first layer's windows are whole blocks of pixels, which stand for the rows of a layer before it.
    taps = _taps((frames.shape[1], frames.shape[2] // _BLOCK), (_BLOCK, 1), (_BLOCK, 1))
    before, table = _find(window_kernels.find_blocks, frames, lag, taps, math.ceil(_BLOCK**2 / WIDTH) * WIDTH)
    for layer in (layers[0].in_blocks(), *layers[1:]):
        taps = _taps(taps.shape[:2], (layer.size,) * 2, (layer.stride,) * 2)
        (windows,) = _find(window_kernels.find_windows, before.grid, lag, taps)
        kernel = layer.kernel.reshape(layer.size**2, -1, len(layer.bias))
        kernel = jnp.pad(kernel, ((0, 0), (0, table.shape[1] - kernel.shape[1]), (0, 0)))
        table, before = _convolve(table, before.count, windows, kernel, layer.bias), windows
    return table[before.grid].reshape(len(frames), -1)


def _taps(shape: tuple, size: tuple, stride: tuple) -> np.ndarray:
    """[rows, columns, K] The cells of each window of an image of this shape."""
    cells = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    windows = sliding_window_view(cells, size)[:: stride[0], :: stride[1]]
    return windows.reshape(*windows.shape[:2], -1)


def _find(kernel: Callable, images: Array, lag: int, taps: np.ndarray, *widths: int) -> tuple:
    """The distinct windows of images [B, ...], and any further outputs [U, width] of `kernel`."""
    taps = taps.reshape(-1, taps.shape[-1])
    most = len(images) * len(taps)
    found = Windows(_indices(most, taps.shape[1]), _indices(1), _indices(len(images), len(taps)))
    outputs, scratch = [found, *((most, width) for width in widths)], [_indices(2 << most.bit_length()), _indices(most)]
    return foreign.call(kernel, (images.reshape(len(images), -1), np.array(lag, np.int32), taps), outputs, scratch)


def _indices(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.uint32)


@jax.custom_vjp
def _convolve(table: Array, used_rows: Array, windows: Windows, kernel: Array, bias: Array) -> Array:
    """The outputs [U, O] of windows on `table` [R, C], with a kernel [K, C, O]. Rows not in use may hold anything."""
    (most, places), (channels, outputs) = windows.values.shape, kernel.shape[1:]
    scratch = [_indices(places, most)] * 2 + [_indices(MOST_THREADS, len(table))]
    floats = [(MOST_THREADS, most + ROWS, channels), (places, most + ROWS, outputs)]
    inputs = table, windows, kernel, bias
    return foreign.call(window_kernels.convolve_forward, inputs, [(most, outputs)], scratch + floats)[0]


def _forward(table: Array, used_rows: Array, windows: Windows, kernel: Array, bias: Array) -> tuple[Array, tuple]:
    outputs = _convolve(table, used_rows, windows, kernel, bias)
    return outputs, (table, used_rows, windows, kernel, outputs)


def _backward(saved: tuple, d_outputs: Array) -> tuple:
    table, _, windows, kernel, _ = saved
    (most, places), (channels, outputs) = windows.values.shape, kernel.shape[1:]
    scratch = [_indices(places, most)] * 2 + [_indices(places), _indices(MOST_THREADS, len(table))]
    floats = [(MOST_THREADS, *shape) for shape in ((most, channels), (most + ROWS, outputs), (outputs, channels))]
    floats += [(most, outputs), (places, most + ROWS, channels)]
    shapes = [table.shape, kernel.shape, (1, outputs)]
    d_table, d_kernel, d_bias = foreign.call(
        window_kernels.convolve_backward, (*saved, d_outputs), shapes, scratch + floats
    )
    return d_table, None, None, d_kernel, d_bias[0]


_convolve.defvjp(_forward, _backward)
