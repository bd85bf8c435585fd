"""Cuts loops and idle commands out of a trajectory. Timers and chance count, so a replay must confirm each cut."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from abstract_play.explore.trajectories import Trajectory
from abstract_play.games.machine.emulator import Emulator, Snapshot
from abstract_play.games.machine.game import Game
from abstract_play.games.state import GameState


class Waypoint(NamedTuple):
    """Where a command leads."""

    command: str
    text: str
    snapshot: Snapshot
    room: int
    score: int
    ends: bool
    changes: bool  # the world differs from that of the waypoint before


class Replayer:
    """Plays trajectories with no search for valid commands, and counts its steps."""

    def __init__(self, game: Game, restore: bool) -> None:
        self._game, self._restore, self._emulator = game, restore, Emulator(game.story.data)
        self._world = game.world_mask.nonzero()[0]
        self._world_bits = game.world_mask[self._world]
        self.steps = 0

    def trail(self, trajectory: Trajectory, first: int = 0) -> list[Waypoint]:
        """The waypoints of a trajectory, beginning with the one after `first` commands."""
        self._seed, self._prefix = trajectory.game_seed, trajectory.commands[:first]
        waypoints = [self._waypoint("", self._replay(self._prefix), None)]
        # The state after the prefix could have been restored. Replaying it saves keeping that state.
        self.steps += trajectory.moves - first * self._restore
        for command in trajectory.commands[first:]:
            waypoints.append(self._waypoint(command, self._emulator.run(command), waypoints[-1]))
        return waypoints

    def shorten(self, waypoints: list[Waypoint], keeps: Callable[[Waypoint], bool], allowance: int) -> list[Waypoint]:
        """Shortens the latest trail, to a waypoint that `keeps` accepts. Tries no new cut after `allowance` steps."""
        limit, start = self.steps + allowance, 0

        def first_cut(ends: list[int]) -> list[Waypoint] | None:
            cuts = (self._cut(waypoints, start, end, keeps) for end in ends if self.steps < limit)
            return next((cut for cut in cuts if cut), None)

        while start < len(waypoints) - 1:  # Long loops first, which are cheap to try and save the most.
            shorter = first_cut([end for end in _loops(waypoints, start)[:-3:-1] if end > start + 2])
            waypoints, start = (shorter, start) if shorter else (waypoints, start + 1)
        for start in reversed(
            range(len(waypoints) - 1)
        ):  # From the end, a `drop` goes before the `take` that it needs.
            waypoints = first_cut(_loops(waypoints, start)[:2]) or waypoints
        return waypoints

    def state_at(self, waypoint: Waypoint, trajectory: Trajectory) -> GameState:
        """The game's state at a waypoint, which is the end of `trajectory`."""
        self._emulator.restore(waypoint.snapshot)
        return GameState(
            self._game.file.sha256,
            trajectory.game_seed,
            trajectory.moves,
            self._game.view(self._emulator, waypoint.text),
        )

    def _cut(
        self, waypoints: list[Waypoint], start: int, end: int, keeps: Callable[[Waypoint], bool]
    ) -> list[Waypoint] | None:
        """The trail without the commands that lead from `start` to `end`, if it still arrives."""
        kept = waypoints[: start + 1]
        self._return_to(kept)
        for old in waypoints[end + 1 :]:
            self.steps += 1
            if kept[-1].ends or self._game.sandbox.is_fatal(kept[-1].snapshot, old.command):
                return None
            new = self._waypoint(old.command, self._emulator.run(old.command), kept[-1])
            if new.room != old.room or self._emulator.halted:
                return None
            if old.changes and not new.changes:
                # It would not be a valid command now, so the trajectory must do without it.
                if not self._restore:
                    return None
                self._return_to(kept)
            else:
                kept.append(new)
        return kept if keeps(kept[-1]) else None

    def _return_to(self, waypoints: Sequence[Waypoint]) -> None:
        if self._restore:
            self._emulator.restore(waypoints[-1].snapshot)
        else:
            self._replay(commands := (*self._prefix, *(waypoint.command for waypoint in waypoints[1:])))
            self.steps += len(commands)

    def _replay(self, commands: Sequence[str]) -> str:
        return [self._emulator.start(self._seed), *map(self._emulator.run, commands)][-1]

    def _waypoint(self, command: str, text: str, before: Waypoint | None) -> Waypoint:
        game, emulator = self._game, self._emulator
        snapshot = emulator.snapshot()
        earlier = before.snapshot if before else snapshot
        now, then = (np.frombuffer(machine.ram, np.uint8)[self._world] for machine in (snapshot, earlier))
        changes = bool(((now ^ then) & self._world_bits).any())
        room, score = game.room(snapshot.ram), game.rules.score(emulator)
        return Waypoint(command, text, snapshot, room, score, game.rules.ended(emulator, text), changes)


def _loops(waypoints: Sequence[Waypoint], start: int) -> list[int]:
    """The later waypoints in the same room, up to the next reward."""
    ends = []
    for end in range(start + 1, len(waypoints)):
        if waypoints[end].score > waypoints[start].score:
            break
        ends += [end] * (waypoints[end].room == waypoints[start].room)
    return ends
