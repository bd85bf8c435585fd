"""Cell features, and the weights that say how much each one tells. Shapes use T features."""

from collections import Counter
from collections.abc import Iterable, Set
from enum import IntEnum
from typing import Any
from zlib import crc32

import numpy as np

Features = frozenset[int]
IGNORED = 0  # The column of the features that tell nothing.
WEIGHTY = 0.5
_MOST_OF_A_FAMILY = 24
TITLE_SHIFT = 16  # Rooms whose numbers agree above these bits have the same title. Objects' numbers have 0 there.
_NAMESAKES = 4  # So many rooms of one title have the full weight.
_DEED = 0.6
_BITS = 30
_MASK = (1 << _BITS) - 1


class Kind(IntEnum):
    """What a cell feature says about its subject and detail. Each is an object's number, or the `code` of a text."""

    ROOM = 0  # the player is in this room
    CARRIED = 1  # the player has this thing, perhaps in that condition
    FLIPPED = 2  # this object's attribute is not as it began
    HOLDS = 3  # this object, or 0 for nothing, is the new parent of that one
    VALUE = 4  # this byte of a variable has that value
    DONE = 5  # in this room, that command has been played so many times
    REWARD = 6  # in this room, that command or the arrival has been rewarded
    WAY = 7  # from this room to that one: no state has it, but it has preconditions as the others do


def feature(kind: Kind, subject: Any, detail: Any = 0) -> Any:
    """A cell feature as one integer, or an array of them."""
    return int(kind) << 2 * _BITS | subject << _BITS | detail


def kind_of(packed: Any) -> Any:
    """The `Kind` of a cell feature, or of an array of them."""
    return packed >> 2 * _BITS


def parts_of(packed: int) -> tuple[int, int, int]:
    """The kind, subject and detail of a cell feature."""
    return packed >> 2 * _BITS, packed >> _BITS & _MASK, packed & _MASK


def code(text: str) -> int:
    """A text as a subject or detail."""
    return crc32(text.encode()) & _MASK


def carried(features: Iterable[int]) -> set[int]:
    """Those of these features that are things carried."""
    return {packed for packed in features if packed >> 2 * _BITS == Kind.CARRIED}


def rewards(features: Iterable[int]) -> set[int]:
    """Those of these features that are rewards."""
    return {packed for packed in features if packed >> 2 * _BITS == Kind.REWARD}


class FeatureTable:
    """Gives each feature a column and a weight. The nth of a family, such as one variable's values, has 1 / n."""

    def __init__(self) -> None:
        self.columns: dict[int, int] = {}
        self.features: list[int] = [-1]
        self.weights = np.zeros(256)  # [T]
        self.rewards = np.zeros(256, bool)  # [T] Whether the feature is one.
        self.families: Counter[int] = Counter()

    def weight(self, packed: int) -> float:
        """The weight of a feature, or 0 if it is new."""
        return self.weights[self.columns.get(packed, IGNORED)]

    def columns_of(self, features: Iterable[int]) -> list[int]:
        """The columns of those features that are known and not ignored, in order."""
        return sorted(filter(None, map(self.columns.get, features)))

    def first_weight(self, packed: int, before: Set[int], step: Any, rooms: Any) -> tuple[float, list[int]]:
        """The weight and the families of a new feature, from the `Step` that gains it and the features `before`."""
        kind, subject, detail = parts_of(packed)
        scale, families = 1.0, []
        if kind == Kind.ROOM and (title := subject >> TITLE_SHIFT):
            family = feature(Kind.ROOM, title)
            return min(1, _NAMESAKES / (1 + self.families[family])), [family]
        if kind == Kind.VALUE:
            families = [feature(Kind.VALUE, subject)]
        elif kind in (Kind.FLIPPED, Kind.HOLDS) and feature(Kind.ROOM, subject) in step.gained:
            scale = 0  # It would only record where the player has been, or scenery that follows the player.
        elif kind == Kind.HOLDS:
            is_room = subject in rooms or subject == step.room
            families = [feature(Kind.HOLDS, 0, detail), *[feature(Kind.HOLDS, subject)] * (subject > 0 and not is_room)]
            if feature(Kind.CARRIED, detail) in before:
                scale = 0 if is_room else 1  # Things can be dropped anywhere.
        elif kind == Kind.DONE:
            if not step.news or carried(step.gained):
                scale = 0
            elif step.news < 2 or carried(step.lost):
                scale, families = _DEED / 2, [feature(Kind.DONE, code(step.command.partition(" ")[0]))]
            else:
                scale, families = _DEED, [feature(Kind.DONE, subject >> TITLE_SHIFT, code(step.command))]
        size = 1 + max((self.families[family] for family in families), default=0)
        return (scale / size, families) if scale and size <= _MOST_OF_A_FAMILY else (0, [])

    def admit(self, packed: int, weight: float, families: list[int]) -> None:
        """Adds a new feature, with what `first_weight` gave."""
        self.families.update(families)
        self.columns[packed] = column = len(self.features) if weight else IGNORED
        if weight:
            self.features.append(packed)
            self.weights, self.rewards = grown(self.weights, (column + 1,)), grown(self.rewards, (column + 1,))
            self.weights[column], self.rewards[column] = weight, kind_of(packed) == Kind.REWARD


def grown(array: np.ndarray, shape: tuple[int, ...], empty: Any = 0) -> np.ndarray:
    """The array, doubled along each axis that is shorter than in `shape`."""
    if all(have >= need for have, need in zip(array.shape, shape, strict=True)):
        return array
    sizes = [have if have >= need else max(2 * have, need) for have, need in zip(array.shape, shape, strict=True)]
    larger = np.full(sizes, empty, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
