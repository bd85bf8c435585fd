"""Keeps copies of host arrays on the devices, sending only the rows that change."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from jax import Array
from jax.sharding import NamedSharding

_PIECE = 256  # Rows travel in pieces of one size, so that one compiled program writes them all.
_MOST_PIECES = 16  # Beyond this, sending everything again is quicker.


class DeviceBuffers:
    """Device copies [S, capacity, ...] of several columns, each of which is one host array for each of S seeds."""

    def __init__(self, sharding: NamedSharding) -> None:
        self.sharding = sharding
        self.arrays: list[Array] = []

    def refresh(
        self, columns: Sequence[Sequence[np.ndarray]], changed: Sequence[Sequence[np.ndarray]], capacities: list[int]
    ) -> list[Array]:
        """Sends rows `changed[c][s]` of `columns[c][s]`, and returns the device arrays."""
        most = max(len(rows) for column in changed for rows in column)
        if capacities != [array.shape[1] for array in self.arrays] or most > _PIECE * _MOST_PIECES:
            self.arrays = jax.device_put(list(map(_stack, columns, capacities)), self.sharding)
            return self.arrays
        for start in range(0, most, _PIECE):
            pieces = []
            for column, column_rows, capacity in zip(columns, changed, capacities, strict=True):
                rows = [indices[start : start + _PIECE].astype(np.int32) for indices in column_rows]
                values = [array[indices] for array, indices in zip(column, rows, strict=True)]
                pieces.append((_stack(rows, _PIECE, fill=capacity), _stack(values, _PIECE)))
            self.arrays = _write(self.sharding, self.arrays, jax.device_put(pieces, self.sharding))
        return self.arrays


def _stack(arrays: Sequence[np.ndarray], size: int, fill: int = 0) -> np.ndarray:
    stacked = np.full((len(arrays), size, *arrays[0].shape[1:]), fill, arrays[0].dtype)
    for padded, array in zip(stacked, arrays, strict=True):
        padded[: len(array)] = array
    return stacked


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def _write(sharding: NamedSharding, arrays: list[Array], pieces: list[tuple[Array, Array]]) -> list[Array]:
    write = jax.vmap(lambda array, rows, values: array.at[rows].set(values, mode="drop"))
    written = [write(array, *piece) for array, piece in zip(arrays, pieces, strict=True)]
    return jax.lax.with_sharding_constraint(written, sharding)
