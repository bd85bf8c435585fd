"""Cuts loops and idle commands out of a trajectory. Timers and chance count, so a replay must confirm each cut."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from abstract_play.explore.trajectories import Trajectory
from abstract_play.games.machine.game import Game, Turn
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.state import GameState


class Waypoint(NamedTuple):
    """Where a command leads."""

    command: str
    turn: Turn
    snapshot: Snapshot
    room: int
    score: int
    ends: bool
    changes: bool  # the world differs from that of the waypoint before


class Replayer:
    """Plays trajectories with no search for valid commands, and counts its steps."""

    def __init__(self, game: Game, restore: bool) -> None:
        self._game, self._restore = game, restore
        self._world = game.world_mask.nonzero()[0]
        self._world_bits = game.world_mask[self._world]
        self.steps = 0

    def trail(self, trajectory: Trajectory, first: int = 0) -> list[Waypoint]:
        """The waypoints of a trajectory, beginning with the one after `first` commands."""
        self._seed, self._first, game = trajectory.game_seed, first, self._game
        turn = game.start(self._seed)
        for command in trajectory.commands[:first]:
            turn = game.play(turn, command, self._seed) or turn
        waypoints = [self._waypoint("", turn, None)]
        # The state after the first commands could have been restored. Replaying them saves keeping that state.
        self.steps += trajectory.moves - first * self._restore
        for command in trajectory.commands[first:]:
            turn = game.play(turn, command, self._seed) or turn
            waypoints.append(self._waypoint(command, turn, waypoints[-1]))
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
        return GameState.at(self._game, waypoint.turn._replace(ended=False), trajectory.game_seed, trajectory.moves)

    def _cut(
        self, waypoints: list[Waypoint], start: int, end: int, keeps: Callable[[Waypoint], bool]
    ) -> list[Waypoint] | None:
        """The trail without the commands that lead from `start` to `end`, if it still arrives."""
        kept = waypoints[: start + 1]
        self.steps += 0 if self._restore else self._first + start  # A return by replay would take these.
        for old in waypoints[end + 1 :]:
            self.steps += 1
            turn = None if kept[-1].ends else self._game.play(kept[-1].turn, old.command, self._seed)
            if turn is None or (new := self._waypoint(old.command, turn, kept[-1])).room != old.room:
                return None
            if old.changes and not new.changes:
                # It would not be a valid command now, so the trajectory must do without it.
                if not self._restore:
                    return None
            else:
                kept.append(new)
        return kept if keeps(kept[-1]) else None

    def _waypoint(self, command: str, turn: Turn, before: Waypoint | None) -> Waypoint:
        snapshot = turn.snapshot
        earlier = before.snapshot if before else snapshot
        now, then = (np.frombuffer(machine.ram, np.uint8)[self._world] for machine in (snapshot, earlier))
        changes = bool(((now ^ then) & self._world_bits).any())
        return Waypoint(command, turn, snapshot, self._game.room(snapshot.ram), turn.score, turn.ended, changes)


def _loops(waypoints: Sequence[Waypoint], start: int) -> list[int]:
    """The later waypoints in the same room, up to the next reward."""
    ends = []
    for end in range(start + 1, len(waypoints)):
        if waypoints[end].score > waypoints[start].score:
            break
        ends += [end] * (waypoints[end].room == waypoints[start].room)
    return ends
