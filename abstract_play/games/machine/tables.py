"""Reads words, objects and properties from a story's memory (Standard, section 12). Compiled by Numba."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from abstract_play.games.machine import layout
from abstract_play.games.machine.layout import IS_BYTE, IS_OWN, Machine
from abstract_play.support.numba_cache import cached

type Bytes = NDArray[np.uint8]
type Words = NDArray[np.uint16]
type Numbers = NDArray[np.int64]
# Numba makes a float of a variable that is signed in one place and unsigned in another, and `int` keeps the sign.
as_int: Callable[[Any], Any] = np.int64
OPTIONS = {"error_model": "numpy", "_nrt": False}
compiled = register_jitable(no_cfunc_wrapper=True, **OPTIONS)


@compiled
def word(memory: Bytes, at: int) -> int:
    """The big-endian number at an address."""
    at &= 0xFFFFF
    return as_int(memory[at] << 8 | memory[at + 1])


@compiled
def signed(value: int) -> int:
    """A word as a signed number."""
    return (value ^ 0x8000) - 0x8000


@compiled
def last_object_of(memory: Bytes) -> int:
    """Frotz halts on any higher number."""
    return 255 if memory[0] == 3 else 2000


@compiled
def entry_of(memory: Bytes, number: int) -> int:
    """The address of an object's attributes, which its parent, sibling, child and properties follow (section 12)."""
    return word(memory, 0x0A) + (53 + 9 * number if memory[0] == 3 else 112 + 14 * number) & 0xFFFF


@compiled
def relative(memory: Bytes, number: int, field: int) -> int:
    """Fields 0, 1 and 2 are the parent, sibling and child."""
    if number == 0:
        return 0
    at = entry_of(memory, number)
    return as_int(memory[at + 4 + field & 0xFFFFF]) if memory[0] == 3 else word(memory, at + 6 + 2 * field)


@compiled
def name_of(memory: Bytes, number: int) -> int:
    """The address of an object's name, which its properties follow."""
    return word(memory, entry_of(memory, number) + (7 if memory[0] == 3 else 12))


@compiled
def _head(memory: Bytes, at: int) -> tuple[int, int, int]:
    """The property that begins at an address: its number, and its value's address and size."""
    head = as_int(memory[at & 0xFFFF])
    if memory[0] == 3:
        return head & 31, at + 1, (head >> 5) + 1
    if head & 128:
        return head & 63, at + 2, (memory[at + 1 & 0xFFFF] - 1 & 63) + 1
    return head & 63, at + 1, (head >> 6) + 1


@compiled
def property_of(memory: Bytes, number: int, wanted: int) -> tuple[int, int, int]:
    """An object's first property that is numbered `wanted` or lower, as `_head` gives it."""
    at = name_of(memory, number)
    at += 1 + 2 * memory[at]
    while at < 2**16:
        found, at, size = _head(memory, at)
        if found <= wanted:
            return found, at & 0xFFFF, size
        at += size
    return 0, 0, 0


@cached(njit, imports=[layout], **OPTIONS)
def index_properties(machines: NDArray[np.void], count: int) -> None:
    """Fills `properties` for the first `count` objects, and marks the bytes that it follows from in `structure`."""
    m: Machine = machines[0]
    memory = m.memory
    for at in (0, 0x0A, 0x0B, 0x0C, 0x0D):
        m.structure[at] = 255
    for number in range(1, count + 1):
        pointer, at = entry_of(memory, number) + (7 if memory[0] == 3 else 12), name_of(memory, number)
        m.structure[pointer] = m.structure[pointer + 1] = m.structure[at] = 255
        at, found = at + 1 + 2 * memory[at], 1
        while found and at < 2**16:
            found, value, size = _head(memory, at)
            m.structure[at] = m.structure[value - 1 & 0xFFFF] = 255
            at = value + size
        for wanted in range(1, 64):
            found, at, size = property_of(memory, number, wanted)
            default = word(memory, 0x0A) + 2 * wanted - 2 & 0xFFFF
            m.properties[number, wanted] = at | IS_OWN | IS_BYTE * (size == 1) if found == wanted else default
