"""Cuts loops and idle commands out of a route. Only a replay shows whether a cut is safe: timers and chance count."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from abstract_play.explore.routes import Route
from abstract_play.games.emulator import Emulator, Snapshot
from abstract_play.games.game import Game
from abstract_play.games.state import GameState


class Stop(NamedTuple):
    """Where a command leads."""

    command: str
    text: str
    snapshot: Snapshot
    room: int
    score: int
    ends: bool
    changes: bool  # the world differs from that of the stop before


class Replayer:
    """Plays routes with no search for valid commands, and counts its steps."""

    def __init__(self, game: Game, restore: bool) -> None:
        self._game, self._restore, self._emulator = game, restore, Emulator(game.story.data)
        self._world = game.world_mask.nonzero()[0]
        self._world_bits = game.world_mask[self._world]
        self.steps = 0

    def trail(self, route: Route, first: int = 0) -> list[Stop]:
        """The stops of a route, beginning with the one after `first` commands."""
        self._seed, self._prefix = route.game_seed, route.commands[:first]
        stops = [self._stop("", self._replay(self._prefix), None)]
        # The state after the prefix could have been restored. Replaying it saves keeping that state.
        self.steps += route.moves - first * self._restore
        for command in route.commands[first:]:
            stops.append(self._stop(command, self._emulator.run(command), stops[-1]))
        return stops

    def shorten(self, stops: list[Stop], keeps: Callable[[Stop], bool], allowance: int) -> list[Stop]:
        """Shortens the latest trail, to a stop that `keeps` accepts. Tries no new cut after `allowance` steps."""
        limit, start = self.steps + allowance, 0

        def first_cut(ends: list[int]) -> list[Stop] | None:
            cuts = (self._cut(stops, start, end, keeps) for end in ends if self.steps < limit)
            return next((cut for cut in cuts if cut), None)

        while start < len(stops) - 1:  # Long loops first, which are cheap to try and save the most.
            shorter = first_cut([end for end in _loops(stops, start)[:-3:-1] if end > start + 2])
            stops, start = (shorter, start) if shorter else (stops, start + 1)
        for start in reversed(range(len(stops) - 1)):  # From the end, a `drop` goes before the `take` that it needs.
            stops = first_cut(_loops(stops, start)[:2]) or stops
        return stops

    def state_at(self, stop: Stop, route: Route) -> GameState:
        self._emulator.restore(stop.snapshot)
        return GameState(
            self._game.file.sha256, route.game_seed, route.moves, self._game.view(self._emulator, stop.text)
        )

    def _cut(self, stops: list[Stop], start: int, end: int, keeps: Callable[[Stop], bool]) -> list[Stop] | None:
        """The trail without the commands that lead from `start` to `end`, if it still arrives."""
        kept = stops[: start + 1]
        self._return_to(kept)
        for old in stops[end + 1 :]:
            self.steps += 1
            if kept[-1].ends or self._game.sandbox.is_fatal(kept[-1].snapshot, old.command):
                return None
            new = self._stop(old.command, self._emulator.run(old.command), kept[-1])
            if new.room != old.room or self._emulator.halted:
                return None
            if old.changes and not new.changes:
                # It would not be a valid command now, so the route must do without it.
                if not self._restore:
                    return None
                self._return_to(kept)
            else:
                kept.append(new)
        return kept if keeps(kept[-1]) else None

    def _return_to(self, stops: Sequence[Stop]) -> None:
        if self._restore:
            self._emulator.restore(stops[-1].snapshot)
        else:
            self._replay(commands := (*self._prefix, *(stop.command for stop in stops[1:])))
            self.steps += len(commands)

    def _replay(self, commands: Sequence[str]) -> str:
        return [self._emulator.start(self._seed), *map(self._emulator.run, commands)][-1]

    def _stop(self, command: str, text: str, before: Stop | None) -> Stop:
        game, emulator = self._game, self._emulator
        snapshot = emulator.snapshot()
        earlier = before.snapshot if before else snapshot
        now, then = (np.frombuffer(own.ram, np.uint8)[self._world] for own in (snapshot, earlier))
        changes = bool(((now ^ then) & self._world_bits).any())
        room, score = game.room(snapshot.ram), game.rules.score(emulator)
        return Stop(command, text, snapshot, room, score, game.rules.ended(emulator, text), changes)


def _loops(stops: Sequence[Stop], start: int) -> list[int]:
    """The later stops in the same room, up to the next reward."""
    ends = []
    for end in range(start + 1, len(stops)):
        if stops[end].score > stops[start].score:
            break
        ends += [end] * (stops[end].room == stops[start].room)
    return ends
