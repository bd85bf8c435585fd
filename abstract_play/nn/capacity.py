"""Array sizes that seldom change, because each new size costs a compilation."""

from collections.abc import Sequence

import numpy as np


def power_of_two(size: int) -> int:
    """The least power of two that holds `size`."""
    return 1 << max(int(size) - 1, 0).bit_length()


def pad_to(values: Sequence[int] | np.ndarray, size: int, dtype: type = np.uint32) -> np.ndarray:
    """Values followed by zeros. Indices are unsigned, which spares XLA the handling of negative ones."""
    padded: np.ndarray = np.zeros(size, dtype)
    padded[: len(values)] = values
    return padded


class Capacities(dict[str, int]):
    """Named sizes, each a power of two that only grows."""

    def fit(self, name: str, needed: int, least: int = 1, headroom: float = 1.5) -> int:
        """The size under `name`. If that does not hold `needed`, it grows to leave `headroom`."""
        if needed > self.get(name, -1):
            self[name] = power_of_two(max(least, int(needed * headroom)))
        return self[name]
