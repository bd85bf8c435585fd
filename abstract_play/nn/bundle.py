"""Many small arrays as one, because each array that is sent to a GPU costs about 50 microseconds."""

import math
from typing import Any

import jax
import numpy as np
from flax import struct
from jax import lax


@struct.dataclass
class Bundle:
    """A tree of arrays that share their leading axes. Each entry takes one 32-bit word."""

    words: Any  # [..., entries]
    structure: Any = struct.field(pytree_node=False)
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...] = struct.field(pytree_node=False)  # Own shape, and type.

    @classmethod
    def of(cls, tree: Any, leading: tuple[int, ...]) -> "Bundle":
        """On the host. The first axis of each array becomes the `leading` axes."""
        arrays, structure = jax.tree.flatten(tree)
        arrays = [array.astype(f"{array.dtype.kind}4") if array.itemsize == 8 else array for array in arrays]
        words = [array.astype(np.uint32) if array.dtype == bool else array.view(np.uint32) for array in arrays]
        joined = np.concatenate([array.reshape(*leading, math.prod(array.shape[1:])) for array in words], axis=-1)
        return cls(joined, structure, tuple((array.shape[1:], array.dtype) for array in arrays))

    def open(self) -> Any:
        """The tree again, inside a jitted function that has mapped over the leading axes."""
        parts = lax.split(self.words, [math.prod(shape) for shape, _ in self.leaves])
        arrays = [
            (part != 0 if dtype == np.bool else lax.bitcast_convert_type(part, dtype)).reshape(shape)
            for part, (shape, dtype) in zip(parts, self.leaves, strict=True)
        ]
        return jax.tree.unflatten(self.structure, arrays)
