"""Shrinks the console's screen to the frame that a network sees."""

import numpy as np
from numba import njit

from abstract_play.support.numba_cache import cached

# For each column of the frame: the first of the screen's that it covers, and its share of that and the next two.
_LEFTS = np.arange(84, dtype=np.uint32) * 40 // 21
_PARTS = np.arange(84 * 40).reshape(84, 40) // 21 - _LEFTS[:, None]
_SHARES = np.array([np.bincount(parts, minlength=3) for parts in _PARTS], np.uint32)


@cached(njit)
def shrink(screen: np.ndarray) -> np.ndarray:
    """Averages a grey screen [210, 160] over areas, to [84, 84]. The sums are whole numbers, so they are exact.

    A pixel of the frame covers 5 halves of a row, and 40 twenty-firsts of a column.
    """
    frame, sums = np.empty((84, 84), np.uint8), np.zeros(161, np.uint32)
    for row in range(84):
        top, weights = 5 * row // 2, (1, 2, 2) if row % 2 else (2, 2, 1)
        first, second, third = screen[top], screen[top + 1], screen[top + 2]
        for column in range(160):
            sums[column] = weights[0] * first[column] + weights[1] * second[column] + weights[2] * third[column]
        for column in range(84):
            left, shares = _LEFTS[column], _SHARES[column]
            total = shares[0] * sums[left] + shares[1] * sums[left + 1] + shares[2] * sums[left + 2]
            frame[row, column] = (total + np.uint32(100)) // np.uint32(200)
    return frame
