"""Follows a route with the commands that a policy would be offered, and mends it where chance takes another turn."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from abstract_play.explore.shortening import Stop
from abstract_play.games.env import TextGame
from abstract_play.games.episode import Rig
from abstract_play.games.game import View
from abstract_play.skills.history import History

_TRIES = 8


class Example(NamedTuple):
    observation: Mapping[str, str]  # with the history
    commands: Sequence[str]
    choice: str


class Gap(NamedTuple):
    """A place where the route's command was not on offer."""

    is_bridged: bool  # another had the same effect and drew the same random numbers
    moves: int  # of the route, up to and with that command
    view: View


class Rehearsal(NamedTuple):
    examples: list[Example]  # up to the best score
    score: int
    steps: int
    gaps: list[Gap]


class _Leg(NamedTuple):
    command: str
    room: int
    moves: bool
    gained: frozenset[int]


class Rehearser:
    def __init__(self, rig: Rig, trail: Sequence[Stop]) -> None:
        self._game, self._traits = rig.game, rig.foresight.traits
        traits = [self._traits(stop.snapshot.ram) for stop in trail]
        self._legs = [
            _Leg(stop.command, stop.room, stop.room != before.room, now - then)
            for (before, stop), (then, now) in zip(pairwise(trail), pairwise(traits), strict=True)
        ]

    def rehearse(self, env: TextGame, game_seed: int, max_moves: int) -> Rehearsal:
        """Under the route's own seed, each command does as it did. Under others, a blow that misses is repeated."""
        observation, info = env.reset(options={"game_seed": game_seed})
        history, examples, gaps = History(), list[Example](), list[Gap]()
        best, length, effort = info["score"], 0, ""
        for moves, leg in enumerate(self._legs, start=1):
            for attempt in range(_TRIES):
                state, offered = env.get_state(), info["valid_actions"]
                if state.is_over or len(examples) >= max_moves:
                    return Rehearsal(examples[:length], best, len(examples), gaps)
                choice, is_exact = self._like(state.view, leg, offered)
                if choice != leg.command and not attempt:
                    gaps.append(Gap(is_exact, moves, state.view))
                if choice is None and leg.moves:  # The way is barred: go on with the last effort, or give it time.
                    choice = next((own for own in (effort, "wait") if own in offered), None)
                if choice is None:
                    break
                examples.append(Example(history.added_to(observation), offered, choice))
                history.note(choice)
                observation, *_, info = env.step(choice)
                if info["score"] > best:
                    best, length = info["score"], len(examples)
                if self._is_done(leg, env.get_state().view):
                    break
            effort = "" if leg.moves else leg.command
        return Rehearsal(examples[:length], best, len(examples), gaps)

    def _is_done(self, leg: _Leg, view: View) -> bool:
        ram = view.snapshot.ram
        return self._game.room(ram) == leg.room if leg.moves else leg.gained <= self._traits(ram)

    def _like(self, view: View, leg: _Leg, offered: Sequence[str]) -> tuple[str | None, bool]:
        """An offered command with the same effect, and whether it also leaves the random numbers the same."""
        if leg.command in offered:
            return leg.command, True
        wanted, dice = self._outcome(view, leg.command)
        if wanted is None or (leg.moves and wanted[0] != leg.room):
            return None, False
        # `wait` comes last in the list, and first here: it is the plainest way to do nothing.
        outcomes = {own: self._outcome(view, own) for own in reversed(offered)}
        alike = {own: theirs == dice for own, (effect, theirs) in outcomes.items() if effect == wanted}
        return max(alike.items(), key=lambda pair: pair[1], default=(None, False))

    def _outcome(self, view: View, command: str) -> tuple[tuple | None, object]:
        game, prober = self._game, self._game.prober
        if (reply := game.attempt(view, command, on_frotz=True)) is None:
            return None, None
        ram, rules = prober.ram(), game.rules
        effect = game.room(ram), self._traits(ram), rules.score(prober), rules.ended(prober, reply)
        return effect, prober.snapshot().random
