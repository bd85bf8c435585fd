"""What rollouts have shown of a game: the map, what commands do, and how often things were seen.

Each rollout gets a copy, and only reads it. Shapes use R rooms and T features.
"""

from collections.abc import Iterable, Set
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from abstract_play.explore.feature_table import FeatureTable, grown
from abstract_play.explore.features import TITLE_SHIFT, Features, Kind, feature, kind_of, parts_of
from abstract_play.explore.plans import Record
from abstract_play.explore.trajectories import Step
from abstract_play.games.actions.variables import SCRATCH_AFTER
from abstract_play.games.machine.grammar import WAYS

_BARRED, _UNSURE = 6.0, 4.0  # Moves that a way costs on top, if its preconditions fail, or if it has for no reason.
_CAUTION = 6


class Effect(NamedTuple):
    """What a command does in a room."""

    room: int
    reward: int
    ends: bool
    gained: tuple[int, ...]
    lost: tuple[int, ...]
    tries: int = 0


class Route(NamedTuple):
    """The cheapest known way to a room."""

    cost: float
    command: str  # its first
    room: int  # where that leads


class WorldModel:
    """Learns from each step of each rollout."""

    def __init__(self) -> None:
        self.table = FeatureTable()
        self.rooms: dict[int, int] = {}  # room -> row
        self.titles: dict[int, str] = {}
        self.gains = np.zeros(256, np.int32)  # [T] Times that a step gained the feature.
        self.homes = np.zeros(256, np.int32)  # [T] The row of the room where that last happened.
        self.portable: set[int] = set()  # The columns of the features that have been gained in several rooms.
        self.pairs: set[int] = set()  # Codes of a command with a feature that was local to where it was played.
        self.surveys = np.zeros((16, 256), np.float32)  # [R, T] Times that commands were weighed there with it.
        self.effects: dict[int, dict[str, Effect]] = {}  # By room and command.
        self.ways: dict[int, dict[tuple[str, int], list[int]]] = {}  # room -> (command, room) -> [walked, failed]
        self.preconditions: dict[int, Features] = {}  # Of gaining a feature, or of a way.
        self.remedies: dict[tuple[int, str], str] = {}  # By room and command: what last made it possible.
        self.doubtful: set[tuple[int, str]] = set()  # Commands that a failed replay was not offered, by room.
        self.leads: dict[int, float] = {}  # By room: the highest odds of a command that is yet to be tried there.
        self.rewards: dict[int, tuple[int, Features]] = {}  # Each one's size, and the changes that it first came with.
        self.signs: set[int] = set()  # See `Senses.signs`.
        self.yields: dict[str, tuple[float, int]] = {}  # By command and by verb: the worth of first tries, and them.
        self.dangers: dict[int, tuple[int, int]] = {}  # By the rooms' title: first tries, and those that did harm.
        self.variables: set[int] = set()  # The addresses whose values are features.
        self.witnesses: dict[int, set[int]] = {}  # The ways in which commands have changed an address.

    def row(self, room: int) -> int:
        """The row of a room, which is added if it is new."""
        if room not in self.rooms:
            self.rooms[room], self.effects[room], self.ways[room] = len(self.rooms), {}, {}
            self.surveys = grown(self.surveys, (len(self.rooms), 0))
        return self.rooms[room]

    def admit(self, before: Set[int], step: Step) -> float:
        """Counts the features that a step gained. Returns the weight of those that are new."""
        table, row, worth = self.table, self.row(step.room), 0.0
        for packed in step.gained:
            if packed not in table.columns:
                table.admit(packed, *table.first_weight(packed, before, step, self.rooms))
                worth += table.weight(packed)
                size = len(table.weights)
                self.gains, self.homes = grown(self.gains, (size,)), grown(self.homes, (size,))
                self.surveys = grown(self.surveys, (0, size))
            column = table.columns[packed]
            if self.gains[column] and self.homes[column] != row:
                self.portable.add(column)
            self.gains[column] += 1
            self.homes[column] = row
        return worth

    def learn(self, last: Step, step: Step, worth: float) -> None:
        """Takes in a move, which `admit` found to be of this worth."""
        effects, reward = self.effects[last.room], step.score - last.score
        if (old := effects.get(step.command)) is None:
            tries, deaths = self.dangers.get(last.room >> TITLE_SHIFT, (0, 0))
            self.dangers[last.room >> TITLE_SHIFT] = tries + 1, deaths + (step.ends or reward < 0)
            is_way = step.room != last.room and step.command in WAYS
            for key in (step.command, _verb(step.command)):
                total, tries = self.yields.get(key, (0.0, 0))
                self.yields[key] = total + min(1, max(worth, is_way / 2)), tries + 1
        # A reward comes once an episode, so a later try without one does not show that it has gone.
        if old and old.reward > 0 and not reward and old.room == step.room:
            effects[step.command] = old._replace(tries=old.tries + 1)
        else:
            effects[step.command] = Effect(
                step.room, reward, step.ends, step.gained, step.lost, 1 + (old.tries if old else 0)
            )
        if step.room != last.room and reward >= 0 and not step.ends:
            self.ways[last.room].setdefault((step.command, step.room), [0, 0])[0] += 1

    def note_mishap(self, way: int, command: str) -> None:
        """Takes in that a way has failed, though all that it had ever needed held."""
        _, room, target = parts_of(way)
        self.ways[room].get((command, target), [0, 0])[1] += 1

    def note_rollout(self, record: Record) -> None:
        """Takes in what a record has besides its steps."""
        self.titles |= record.titles
        self.signs |= record.signs
        self.pairs |= record.pairs
        self.remedies |= record.remedies
        self.rewards = record.rewards | self.rewards
        # An address counts once a command has changed it and nothing else, until many ways show it to be scratch.
        for address, witness in record.variables:
            if len(witnesses := self.witnesses.setdefault(address, set())) < SCRATCH_AFTER:
                witnesses.update([witness] if witness else [])
                if len(witnesses) < SCRATCH_AFTER:
                    self.variables.add(address)
                else:
                    self.variables.discard(address)
                    values = (feature(Kind.VALUE, address, value) for value in range(256))
                    self.table.weights[self.table.columns_of(values)] = 0

    def promise(self, command: str) -> float:
        """The worth to expect of a first try of a command in a room, from its own record and its verb's."""
        total, tries = self.yields.get(_verb(command), (0, 0))
        of_verb = (total + 0.5) / (tries + 1)
        total, tries = self.yields.get(command, (0, 0))
        return (total + of_verb) / (tries + 1)

    def room_promise(self, room: int) -> float:
        """What scales the promise of a room: less in a maze, and far less where tries kill, as in the dark."""
        tries, deaths = self.dangers.get(room >> TITLE_SHIFT, (0, 0))
        return self.table.room_weight(room) * (1 - deaths / (tries + 4)) ** _CAUTION

    def routes(
        self,
        start: int,
        features: Set[int] | None = None,
        closed: Set[tuple[int, str]] = frozenset(),
        goal: int | None = None,
    ) -> dict[int, Route]:
        """Dijkstra's routes from a room, as far as `goal`, for a state with these features or with all."""
        found: dict[int, Route] = {}
        queue = [(0.0, start, "", start)]
        while queue and goal not in found:
            cost, room, first, second = heappop(queue)
            if room in found:
                continue
            found[room] = Route(cost, first, second)
            for (command, target), (walked, failed) in self.ways.get(room, {}).items():
                if target not in found and (room, command) not in closed:
                    needed = self.preconditions.get(feature(Kind.WAY, room, target))
                    is_barred = bool(needed and features is not None and not needed <= features)
                    # Where it has led elsewhere counts too: `light lamp` leads from the dark to every room.
                    misses = failed + self.effects[room][command].tries - walked
                    total = cost + 1 + _BARRED * is_barred + (_UNSURE * misses + 0.5) / (walked + 1)
                    heappush(queue, (total, target, *((first, second) if room != start else (command, target))))
        return found

    def local(self, room: int, features: Iterable[int]) -> list[int]:
        """The columns of those features that belong to a room, as a door's being open does."""
        columns, row = np.array(self.table.columns_of(features), int), self.rooms.get(room, -1)
        return [
            column
            for column in columns[self.homes[columns] == row].tolist()
            if column not in self.portable
            and kind_of(self.table.features[column]) not in (Kind.ROOM, Kind.CARRIED, Kind.REWARD)
        ]

    def room_map(self) -> dict[str, Any]:
        """The contents of map.json: the rooms, and from each to another the direction or command most walked."""
        walked = [(times, room, to, way) for room, ways in self.ways.items() for (way, to), (times, _) in ways.items()]
        ways = {(room, to): way for _, room, to, way in sorted(walked, key=lambda entry: (entry[3] in WAYS, entry))}
        return {"rooms": list(self.titles.items()), "ways": [[*ends, way] for ends, way in ways.items()]}

    def is_goal(self, packed: int) -> bool:
        """Whether a feature is worth gaining for its own sake."""
        return kind_of(packed) != Kind.ROOM and self.table.weight(packed) > 0


def _verb(command: str) -> str:
    return command.partition(" ")[0] + " ..."
