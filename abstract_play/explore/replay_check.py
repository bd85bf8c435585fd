"""Replays a trajectory with the commands that a policy would be offered, which turns it into demonstrations."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from abstract_play.explore.policy import History
from abstract_play.explore.shortening import Waypoint
from abstract_play.games.env import TextGame
from abstract_play.games.episode import GameWithSearch
from abstract_play.games.machine.game import View

_TRIES = 8


class Demonstration(NamedTuple):
    """A state, its valid commands, and the one to choose."""

    observation: Mapping[str, str]  # with the history
    commands: Sequence[str]
    choice: str


class Gap(NamedTuple):
    """A place where the trajectory's command was not on offer."""

    is_bridged: bool  # another had the same effect and drew the same random numbers
    moves: int  # of the trajectory, up to and with that command


class ReplayCheck(NamedTuple):
    """How far a replay got."""

    demonstrations: list[Demonstration]  # up to the best score
    score: int
    steps: int
    gaps: list[Gap]


class _Leg(NamedTuple):
    command: str
    room: int
    moves: bool
    gained: frozenset[int]


class ReplayChecker:
    """Follows one trajectory's `trail`, and mends it where chance or the offered commands take another turn."""

    def __init__(self, rig: GameWithSearch, trail: Sequence[Waypoint]) -> None:
        self._game, self._features = rig.game, rig.lookahead.features
        features = [self._features(waypoint.snapshot.ram) for waypoint in trail]
        self._legs = [
            _Leg(waypoint.command, waypoint.room, waypoint.room != before.room, now - then)
            for (before, waypoint), (then, now) in zip(pairwise(trail), pairwise(features), strict=True)
        ]

    def check(self, env: TextGame, game_seed: int, max_moves: int) -> ReplayCheck:
        """Plays it under `game_seed`. Under any seed but its own, a command is repeated until it has its effect."""
        observation, info = env.reset(options={"game_seed": game_seed})
        history, demonstrations, gaps = History(), list[Demonstration](), list[Gap]()
        best, length, effort = info["score"], 0, ""
        for moves, leg in enumerate(self._legs, start=1):
            for attempt in range(_TRIES):
                state, offered = env.get_state(), info["valid_actions"]
                if state.is_over or len(demonstrations) >= max_moves:
                    return ReplayCheck(demonstrations[:length], best, len(demonstrations), gaps)
                choice, is_exact = self._like(state.view, leg, offered)
                if choice != leg.command and not attempt:
                    gaps.append(Gap(is_exact, moves))
                if choice is None and leg.moves:  # The way is barred: go on with the last effort, or give it time.
                    choice = next((command for command in (effort, "wait") if command in offered), None)
                if choice is None:
                    break
                demonstrations.append(Demonstration(history.added_to(observation), offered, choice))
                history.note(choice)
                observation, *_, info = env.step(choice)
                if info["score"] > best:
                    best, length = info["score"], len(demonstrations)
                if self._is_done(leg, env.get_state().view):
                    break
            effort = "" if leg.moves else leg.command
        return ReplayCheck(demonstrations[:length], best, len(demonstrations), gaps)

    def _is_done(self, leg: _Leg, view: View) -> bool:
        ram = view.snapshot.ram
        return self._game.room(ram) == leg.room if leg.moves else leg.gained <= self._features(ram)

    def _like(self, view: View, leg: _Leg, offered: Sequence[str]) -> tuple[str | None, bool]:
        """An offered command with the same effect, and whether it also leaves the random numbers the same."""
        if leg.command in offered:
            return leg.command, True
        wanted, dice = self._outcome(view, leg.command)
        if wanted is None or (leg.moves and wanted[0] != leg.room):
            return None, False
        # `wait` comes last in the list, and first here: it is the plainest way to do nothing.
        outcomes = {command: self._outcome(view, command) for command in reversed(offered)}
        alike = {command: theirs == dice for command, (effect, theirs) in outcomes.items() if effect == wanted}
        return max(alike.items(), key=lambda pair: pair[1], default=(None, False))

    def _outcome(self, view: View, command: str) -> tuple[tuple | None, object]:
        game, prober = self._game, self._game.prober
        if (reply := game.attempt(view, command, on_frotz=True)) is None:
            return None, None
        ram, rules = prober.ram(), game.rules
        effect = game.room(ram), self._features(ram), game.reward(view, ram), rules.ended(prober, reply)
        return effect, prober.snapshot().random
