"""The weights that say how much each cell feature tells. Shapes use T features."""

from collections import Counter
from collections.abc import Container, Iterable, Set
from typing import Any

import numpy as np

from abstract_play.explore.features import TITLE_SHIFT, Kind, carried, code, feature, is_seat, kind_of, parts_of
from abstract_play.explore.trajectories import Step

IGNORED = 0  # The column of the features that tell nothing.
_MOST_OF_A_FAMILY = 24
_NAMESAKES = 4  # So many rooms of one title have the full weight.
_DEED = 0.6  # The weight of a command that has changed what the room shows or offers.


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

    def room_weight(self, room: int) -> float:
        """1, or less for one of many rooms with the same title, as in a maze."""
        namesakes = self.families[feature(Kind.ROOM, room >> TITLE_SHIFT)]
        return self.weight(feature(Kind.ROOM, room)) or min(1, _NAMESAKES / (1 + namesakes))

    def columns_of(self, features: Iterable[int]) -> list[int]:
        """The columns of those features that are known and not ignored, in order."""
        return sorted(filter(None, map(self.columns.get, features)))

    def first_weight(self, packed: int, before: Set[int], step: Step, rooms: Container[int]) -> tuple[float, list[int]]:
        """The weight and the families of a new feature, from the `Step` that gains it and the features `before`."""
        kind, subject, detail = parts_of(packed)
        scale, families = 1.0, []
        if kind == Kind.ROOM and (title := subject >> TITLE_SHIFT):
            return self.room_weight(subject), [feature(Kind.ROOM, title)]
        if kind == Kind.VALUE:
            families = [feature(Kind.VALUE, subject)]
        elif kind in (Kind.FLIPPED, Kind.HOLDS) and feature(Kind.ROOM, subject) in step.gained:
            scale = 0  # It would only record where the player has been, or scenery that follows the player.
        elif kind == Kind.HOLDS and not is_seat(packed):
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
