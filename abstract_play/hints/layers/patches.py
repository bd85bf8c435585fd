"""Finds the distinct inputs of each convolution in a minibatch of frames, on the host.

A room stands still but for a few sprites, so nearly every window of a frame is also in the frame before. Computing
each distinct window once gives the same outputs and gradients for a small part of the arithmetic.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from abstract_play.nn.capacity import Capacities

CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (32, 3, 1))  # Channels, window and stride. Each window is whole strides wide.
CHUNK = 128  # Windows in one matrix product.
_LEAST_CAPACITY = 8192  # Seldom outgrown. Unused room costs little, and a new size costs a compilation.


class Windows(NamedTuple):
    """One convolution's U distinct windows of K places. Only the first `count` are in use."""

    values: Any  # [U, K] Pixels for the first convolution. For the others, rows of the one before's output.
    count: Any  # []


class Patches(NamedTuple):
    """The distinct windows of each convolution, which stand for a minibatch of frames."""

    layers: tuple[Windows, ...]
    outputs: Any  # [T, N, 7, 7] The row of the last convolution's output at each place of each frame.


def find_patches(frames: np.ndarray) -> Patches:
    """The distinct windows of frames [T, N, 84, 84]."""
    grid, layers = frames, []
    for _, size, stride in CONVOLUTIONS:
        windows = sliding_window_view(grid, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]
        places = windows.shape[:4]
        # Sorting every window would cost more than it saves, so only those that have just changed are compared.
        changed = np.ones(places, bool)
        changed[1:] = _any_in_window(grid[1:] != grid[:-1], size, stride)
        fresh = np.flatnonzero(changed)
        candidates = windows[np.unravel_index(fresh, places)].reshape(len(fresh), -1)
        as_bytes = candidates.view(f"V{candidates.strides[0]}")[:, 0]
        _, first, rows = np.unique(as_bytes, return_index=True, return_inverse=True)
        layers.append(Windows(candidates[first], np.uint32(len(first))))
        latest = np.zeros(places, np.int32)
        latest.flat[fresh] = np.arange(len(fresh))
        grid = rows.astype(np.uint32)[np.maximum.accumulate(latest, axis=0)]
    return Patches(tuple(layers), grid)


def stack_patches(minibatches: list[Patches], capacities: Capacities) -> Patches:
    """Pads them to sizes that seldom change, and adds a leading axis."""
    layers = []
    for depth, layer in enumerate(zip(*(patches.layers for patches in minibatches), strict=True)):
        counts = np.array([windows.count for windows in layer])
        capacity = capacities.fit(f"windows{depth}", int(counts.max()), _LEAST_CAPACITY)
        values = np.zeros((len(layer), capacity, layer[0].values.shape[1]), layer[0].values.dtype)
        for padded, windows in zip(values, layer, strict=True):
            padded[: windows.count] = windows.values
        layers.append(Windows(values, counts))
    return Patches(tuple(layers), np.stack([patches.outputs for patches in minibatches]))


def _any_in_window(flags: np.ndarray, size: int, stride: int) -> np.ndarray:
    """Pools [T, N, height, width] as a convolution would."""
    for _ in range(2):
        stop = flags.shape[2] - size + 1
        pooled = flags[:, :, 0:stop:stride].copy()
        for offset in range(1, size):
            pooled |= flags[:, :, offset : stop + offset : stride]
        flags = pooled.swapaxes(2, 3)
    return flags
