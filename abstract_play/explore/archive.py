"""Keeps the best route to each pair of a room and a trait, and to each pair of a score and a room.

Whole states would be too many, and scores alone would miss the lamp left behind. Shapes use R rooms and T traits.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from abstract_play.explore.routes import Route
from abstract_play.games.foresight import Kind, parts_of, trait

IGNORED = 0  # The index of the traits that tell nothing.
_MOST_OF_A_KIND = 24  # Values of one variable, or things in one holder, that are told apart.
_POINT, _MOVE = 1000.0, 0.05  # In a route's merit, where a trait has its weight.
_WEIGHTY, _NEEDED_WEIGHT = 0.5, 2.0
_BY_SCORE = 0.5  # Share of the picks that go by score and room, and not by trait.


@dataclass(slots=True)
class Cell:
    route: Route
    merit: float
    visits: int = 0
    picks: int = 0


class Archive:
    def __init__(self) -> None:
        self.rooms: dict[int, int] = {}  # object -> row
        self.cells: dict[tuple[int, int], Cell] = {}  # by score and room
        self.traits: list[int] = [-1]
        self._indices: dict[int, int] = {}
        self._families: Counter[tuple[int, int]] = Counter()
        self.weights = np.zeros(256)  # [T]
        self.gains = np.zeros(256, np.int32)  # [T] Times that a step gained the trait.
        self.picks = np.zeros(256, np.int32)  # [T]
        self.visits = np.zeros((16, 256), np.int32)  # [R, T]
        self.merits = np.full((16, 256), -np.inf)  # [R, T]
        self.routes = np.full((16, 256), None)  # [R, T]

    def row(self, room: int) -> int:
        if room not in self.rooms:
            self.rooms[room] = len(self.rooms)
            self._make_room()
        return self.rooms[room]

    def indices(self, traits: Iterable[int]) -> list[int]:
        known = self._indices
        return [known[own] if own in known else self._admit(own) for own in sorted(traits)]

    def situation(self, room: int, traits: Iterable[int]) -> np.ndarray:
        """The indices of a state's traits and of its room."""
        self.row(room)
        return np.array(self.indices([trait(Kind.ROOM, room), *traits]))

    def visit(self, route: Route, room: int, situation: np.ndarray, offered: list[int]) -> bool:
        """Counts a visit, and returns whether the route is kept. `offered` are unseen traits one command away."""
        row = self.row(room)
        merit = _POINT * route.score + self.weights[situation].sum() - _MOVE * route.moves
        self.visits[row, situation] += 1
        # A route that only offers a trait gives way to any that has it.
        merits = np.full(len(situation) + len(offered), merit)
        merits[len(situation) :] -= _POINT**3
        columns = np.concatenate([situation, offered]).astype(int)
        better = merits > self.merits[row, columns]
        self.merits[row, columns[better]] = merits[better]
        for column in columns[better].tolist():
            self.routes[row, column] = route
        cell = self.cells.setdefault((route.score, room), Cell(route, merit))
        cell.visits += 1
        if merit > cell.merit:
            cell.route, cell.merit = route, merit
        return cell.route is route or bool(better.any())

    def unfamiliarity(self, room: int, score: int, situation: np.ndarray) -> float:
        """How little has been seen of a room with these traits and this score."""
        cell = self.cells.get((score, room))
        pairs = self.weights[situation] @ (1.0 + self.visits[self.row(room), situation]) ** -2
        return float(pairs) + 4 / (1 + (cell.visits if cell else 0))

    def mark_needed(self, traits: Iterable[int]) -> None:
        """Raises the weight of traits that a route could not do without."""
        indices = [index for index in self.indices(traits) if self.weights[index] >= _WEIGHTY]
        self.weights[indices] = _NEEDED_WEIGHT

    def essentials(self, traits: Iterable[int], reason: int | None) -> set[int]:
        """Those that a shorter route must keep: things carried, the rarest three, and the `reason` for a pick."""
        indices = dict(zip(sorted(traits), self.indices(traits), strict=True))
        weighty = [own for own, index in indices.items() if self.weights[index] >= _WEIGHTY]
        rarest = sorted(weighty, key=lambda own: self.gains[indices[own]])[:3]
        return {*rarest, *(own for own in indices if own == reason or parts_of(own)[0] == Kind.CARRIED)}

    def gain(self, indices: np.ndarray) -> bool:
        """Counts the traits that a step gained. Returns whether that was a discovery."""
        news = self.weights[indices] @ (self.gains[indices] == 0)
        self.gains[indices] += 1
        return bool(news >= _WEIGHTY)

    def forget(self, is_lost: Callable[[Route], bool]) -> None:
        lost = set(filter(is_lost, set(self.kept_routes())))
        self.cells = {key: cell for key, cell in self.cells.items() if cell.route not in lost}
        places = np.isin(np.vectorize(id)(self.routes), [id(route) for route in lost])
        self.routes[places], self.merits[places] = None, -np.inf

    def pick(self, random: np.random.Generator) -> tuple[Route, int | None]:
        """A route to go on from, and the trait that it was picked for."""
        if random.random() < _BY_SCORE:
            scores, cells = zip(*((score, cell) for (score, _), cell in self.cells.items()), strict=True)
            ranks = np.unique(np.negative(scores), return_inverse=True)[1]
            wear = np.array([1 + cell.picks + cell.visits / 10 for cell in cells])
            cell = cells[draw(random, 1 / ((1 + ranks) ** 2 * wear**1.5))]
            cell.picks += 1
            return cell.route, None
        kept = self.merits > -np.inf
        column = draw(random, kept.any(axis=0) * self.weights / (1 + self.picks + self.gains / 4) ** 2)
        self.picks[column] += 1
        merits = np.where(kept[:, column], self.merits[:, column], self.merits[kept[:, column], column].min())
        ranks = np.unique(-np.round(merits / _POINT), return_inverse=True)[1]
        row = draw(random, kept[:, column] / ((1 + ranks) * (1 + self.visits[:, column])))
        return self.routes[row, column], self.traits[column]

    def kept_routes(self) -> list[Route]:
        return [*(cell.route for cell in self.cells.values()), *self.routes[self.merits > -np.inf]]

    def state_dict(self, numbers: dict[Route, int]) -> dict[str, Any]:
        """`numbers` has a number for each of `kept_routes`."""
        return {
            "rooms": list(self.rooms),
            "cells": [[*key, numbers[own.route], own.merit, own.visits, own.picks] for key, own in self.cells.items()],
            "traits": list(self.traits),
            "indices": list(self._indices.items()),
            "families": list(self._families.items()),
            "routes": np.array([numbers[route] for route in self.routes[self.merits > -np.inf]], np.int32),
            **{name: getattr(self, name).copy() for name in ("weights", "gains", "picks", "visits", "merits")},
        }

    def load_state_dict(self, state: dict[str, Any], routes: list[Route]) -> None:
        self.rooms = {room: row for row, room in enumerate(state["rooms"])}
        self.cells = {(score, room): Cell(routes[number], *rest) for score, room, number, *rest in state["cells"]}
        self.traits, self._indices = state["traits"], dict(state["indices"])
        self._families = Counter({tuple(family): size for family, size in state["families"]})
        for name in ("weights", "gains", "picks", "visits", "merits"):
            setattr(self, name, np.array(state[name]))
        self.routes = np.full(self.merits.shape, None)
        for row, column, number in zip(*(self.merits > -np.inf).nonzero(), state["routes"], strict=True):
            self.routes[row, column] = routes[number]

    def _admit(self, packed: int) -> int:
        """Weighs a new trait. The nth value of a variable, or the nth thing in a holder, has weight 1 / n."""
        kind, subject, detail = parts_of(packed)
        families = {Kind.VALUE: [(kind, subject)], Kind.HOLDS: [(kind, subject), (-1, detail)]}.get(Kind(kind), [])
        # These would only record where the player has been, and where things were dropped.
        is_trail = kind in (Kind.FLIPPED, Kind.HOLDS) and subject in self.rooms
        self._families.update([] if is_trail else families)
        size = max((self._families[family] for family in families), default=1)
        index = self._indices[packed] = IGNORED if is_trail or size > _MOST_OF_A_KIND else len(self.traits)
        if index != IGNORED:
            self.traits.append(packed)
            self._make_room()
            self.weights[index] = 1 / size
        return index

    def _make_room(self) -> None:
        rows, columns = self.visits.shape
        more = rows * (len(self.rooms) > rows), columns * (len(self.traits) > columns)
        if any(more):
            for name in ("weights", "gains", "picks"):
                setattr(self, name, np.pad(getattr(self, name), (0, more[1])))
            for name, empty in (("visits", 0), ("merits", -np.inf), ("routes", None)):
                grown = np.full((rows + more[0], columns + more[1]), empty, getattr(self, name).dtype)
                grown[:rows, :columns] = getattr(self, name)
                setattr(self, name, grown)


def draw(random: np.random.Generator, weights: np.ndarray) -> int:
    totals = weights.cumsum()
    return int(np.searchsorted(totals, random.random() * totals[-1], side="right"))
