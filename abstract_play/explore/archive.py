"""Go-Explore's archive. A cell is a room with one feature, or a room with a score, and keeps its best trajectory.

Whole states would be too many, and scores alone would miss the lamp left behind. Shapes use R rooms and T features.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from abstract_play.explore.trajectories import Trajectory
from abstract_play.games.lookahead import Kind, feature, parts_of

IGNORED = 0  # The index of the features that tell nothing.
_MOST_OF_A_KIND = 24  # Values of one variable, or things in one holder, that are told apart.
_POINT, _MOVE = 1000.0, 0.05  # In a trajectory's merit, where a feature has its weight.
_WEIGHTY, _NEEDED_WEIGHT = 0.5, 2.0
_BY_SCORE = 0.5  # Share of the picks that go by score and room, and not by feature.


@dataclass(slots=True)
class _Cell:
    trajectory: Trajectory
    merit: float
    visits: int = 0
    picks: int = 0


class Archive:
    """The cells, with the counts by which one is selected to explore from."""

    def __init__(self) -> None:
        self.rooms: dict[int, int] = {}  # object -> row
        self.cells: dict[tuple[int, int], _Cell] = {}  # by score and room
        self.features: list[int] = [-1]
        self._indices: dict[int, int] = {}
        self._families: Counter[tuple[int, int]] = Counter()
        self.weights = np.zeros(256)  # [T]
        self.gains = np.zeros(256, np.int32)  # [T] Times that a step gained the feature.
        self.picks = np.zeros(256, np.int32)  # [T]
        self.visits = np.zeros((16, 256), np.int32)  # [R, T]
        self.merits = np.full((16, 256), -np.inf)  # [R, T]
        self.trajectories = np.full((16, 256), None)  # [R, T]

    def row(self, room: int) -> int:
        """The row of a room, which is added if it is new."""
        if room not in self.rooms:
            self.rooms[room] = len(self.rooms)
            self._make_room()
        return self.rooms[room]

    def indices(self, features: Iterable[int]) -> list[int]:
        """The columns of features, which are weighed and added if they are new."""
        known = self._indices
        return [known[packed] if packed in known else self._admit(packed) for packed in sorted(features)]

    def situation(self, room: int, features: Iterable[int]) -> np.ndarray:
        """The indices of a state's features and of its room."""
        self.row(room)
        return np.array(self.indices([feature(Kind.ROOM, room), *features]))

    def visit(self, trajectory: Trajectory, room: int, situation: np.ndarray, offered: list[int]) -> bool:
        """Counts a visit, and returns whether a cell keeps it. `offered` are new features one command away."""
        row = self.row(room)
        merit = _POINT * trajectory.score + self.weights[situation].sum() - _MOVE * trajectory.moves
        self.visits[row, situation] += 1
        # A trajectory that only offers a feature gives way to any that has it.
        merits = np.full(len(situation) + len(offered), merit)
        merits[len(situation) :] -= _POINT**3
        columns = np.concatenate([situation, offered]).astype(int)
        better = merits > self.merits[row, columns]
        self.merits[row, columns[better]] = merits[better]
        for column in columns[better].tolist():
            self.trajectories[row, column] = trajectory
        cell = self.cells.setdefault((trajectory.score, room), _Cell(trajectory, merit))
        cell.visits += 1
        if merit > cell.merit:
            cell.trajectory, cell.merit = trajectory, merit
        return cell.trajectory is trajectory or bool(better.any())

    def unfamiliarity(self, room: int, score: int, situation: np.ndarray) -> float:
        """How little has been seen of a room with these features and this score."""
        cell = self.cells.get((score, room))
        pairs = self.weights[situation] @ (1.0 + self.visits[self.row(room), situation]) ** -2
        return float(pairs) + 4 / (1 + (cell.visits if cell else 0))

    def mark_needed(self, features: Iterable[int]) -> None:
        """Raises the weight of features that a trajectory could not do without."""
        indices = [index for index in self.indices(features) if self.weights[index] >= _WEIGHTY]
        self.weights[indices] = _NEEDED_WEIGHT

    def essentials(self, features: Iterable[int], reason: int | None) -> set[int]:
        """The features that a shortened trajectory must keep: things carried, the rarest three, and `reason`."""
        indices = dict(zip(sorted(features), self.indices(features), strict=True))
        weighty = [packed for packed, index in indices.items() if self.weights[index] >= _WEIGHTY]
        rarest = sorted(weighty, key=lambda packed: self.gains[indices[packed]])[:3]
        return {*rarest, *(packed for packed in indices if packed == reason or parts_of(packed)[0] == Kind.CARRIED)}

    def gain(self, indices: np.ndarray) -> bool:
        """Counts the features that a step gained. Returns whether that was a discovery."""
        news = self.weights[indices] @ (self.gains[indices] == 0)
        self.gains[indices] += 1
        return bool(news >= _WEIGHTY)

    def forget(self, is_lost: Callable[[Trajectory], bool]) -> None:
        """Empties the cells whose trajectory `is_lost`."""
        lost = set(filter(is_lost, set(self.kept_trajectories())))
        self.cells = {key: cell for key, cell in self.cells.items() if cell.trajectory not in lost}
        places = np.isin(np.vectorize(id)(self.trajectories), [id(trajectory) for trajectory in lost])
        self.trajectories[places], self.merits[places] = None, -np.inf

    def pick(self, random: np.random.Generator) -> tuple[Trajectory, int | None]:
        """Selects a cell, by high score or rare feature. Returns its trajectory, and the feature if it was by one."""
        if random.random() < _BY_SCORE:
            scores, cells = zip(*((score, cell) for (score, _), cell in self.cells.items()), strict=True)
            ranks = np.unique(np.negative(scores), return_inverse=True)[1]
            wear = np.array([1 + cell.picks + cell.visits / 10 for cell in cells])
            cell = cells[draw(random, 1 / ((1 + ranks) ** 2 * wear**1.5))]
            cell.picks += 1
            return cell.trajectory, None
        kept = self.merits > -np.inf
        column = draw(random, kept.any(axis=0) * self.weights / (1 + self.picks + self.gains / 4) ** 2)
        self.picks[column] += 1
        merits = np.where(kept[:, column], self.merits[:, column], self.merits[kept[:, column], column].min())
        ranks = np.unique(-np.round(merits / _POINT), return_inverse=True)[1]
        row = draw(random, kept[:, column] / ((1 + ranks) * (1 + self.visits[:, column])))
        return self.trajectories[row, column], self.features[column]

    def kept_trajectories(self) -> list[Trajectory]:
        """Each cell's trajectory, with repeats."""
        return [*(cell.trajectory for cell in self.cells.values()), *self.trajectories[self.merits > -np.inf]]

    def state_dict(self, numbers: dict[Trajectory, int]) -> dict[str, Any]:
        """The archive as arrays and JSON values, with `numbers` in place of the trajectories."""
        return {
            "rooms": list(self.rooms),
            "cells": [
                [*key, numbers[cell.trajectory], cell.merit, cell.visits, cell.picks]
                for key, cell in self.cells.items()
            ],
            "features": list(self.features),
            "indices": list(self._indices.items()),
            "families": list(self._families.items()),
            "trajectories": np.array(
                [numbers[trajectory] for trajectory in self.trajectories[self.merits > -np.inf]], np.int32
            ),
            **{name: getattr(self, name).copy() for name in ("weights", "gains", "picks", "visits", "merits")},
        }

    def load_state_dict(self, state: dict[str, Any], trajectories: list[Trajectory]) -> None:
        """Takes up a `state_dict`, whose numbers index `trajectories`."""
        self.rooms = {room: row for row, room in enumerate(state["rooms"])}
        self.cells = {
            (score, room): _Cell(trajectories[number], *rest) for score, room, number, *rest in state["cells"]
        }
        self.features, self._indices = state["features"], dict(state["indices"])
        self._families = Counter({tuple(family): size for family, size in state["families"]})
        for name in ("weights", "gains", "picks", "visits", "merits"):
            setattr(self, name, np.array(state[name]))
        self.trajectories = np.full(self.merits.shape, None)
        for row, column, number in zip(*(self.merits > -np.inf).nonzero(), state["trajectories"], strict=True):
            self.trajectories[row, column] = trajectories[number]

    def _admit(self, packed: int) -> int:
        """Weighs a new feature. The nth value of a variable, or the nth thing in a holder, has weight 1 / n."""
        kind, subject, detail = parts_of(packed)
        families = {Kind.VALUE: [(kind, subject)], Kind.HOLDS: [(kind, subject), (-1, detail)]}.get(Kind(kind), [])
        # These would only record where the player has been, and where things were dropped.
        is_trail = kind in (Kind.FLIPPED, Kind.HOLDS) and subject in self.rooms
        self._families.update([] if is_trail else families)
        size = max((self._families[family] for family in families), default=1)
        index = self._indices[packed] = IGNORED if is_trail or size > _MOST_OF_A_KIND else len(self.features)
        if index != IGNORED:
            self.features.append(packed)
            self._make_room()
            self.weights[index] = 1 / size
        return index

    def _make_room(self) -> None:
        rows, columns = self.visits.shape
        more = rows * (len(self.rooms) > rows), columns * (len(self.features) > columns)
        if any(more):
            for name in ("weights", "gains", "picks"):
                setattr(self, name, np.pad(getattr(self, name), (0, more[1])))
            for name, empty in (("visits", 0), ("merits", -np.inf), ("trajectories", None)):
                grown = np.full((rows + more[0], columns + more[1]), empty, getattr(self, name).dtype)
                grown[:rows, :columns] = getattr(self, name)
                setattr(self, name, grown)


def draw(random: np.random.Generator, weights: np.ndarray) -> int:
    """An index, with odds in proportion to `weights`."""
    totals = weights.cumsum()
    return int(np.searchsorted(totals, random.random() * totals[-1], side="right"))
