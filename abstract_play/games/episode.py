"""One episode, as a series of immutable states."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

from abstract_play.games.actions.extended import ExtendedSearch
from abstract_play.games.actions.reference import JerichoSearch
from abstract_play.games.actions.search import FastSearch
from abstract_play.games.machine.emulator import HALTED_TEXT
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.interpreter import Reply
from abstract_play.games.state import GameState
from abstract_play.support.errors import UserError

ActionSet = Literal["fast", "extended", "jericho"]
_SEARCHES: dict[str, Callable[[Game], Callable[[View], tuple[str, ...]]]] = {
    "fast": FastSearch,
    "extended": ExtendedSearch,
    "jericho": JerichoSearch,
}


def require_score(game: Game) -> None:
    """Refuses a story that has no score to give rewards by."""
    if not game.rules.scored:
        raise UserError(
            f"{game.file.path} states no score in reply to `score`. "
            "TextGame(..., require_score=False) plays it without rewards."
        )


class GameWithSearch:
    """A game with the search for one action set, or with None for no search, shared by the episodes of one process."""

    def __init__(self, game: Game, actions: ActionSet | None) -> None:
        if actions is not None and actions not in _SEARCHES:
            raise UserError(f"actions is one of {', '.join(_SEARCHES)} or None, not {actions!r}.")
        self.game, self.actions = game, actions
        if actions == "jericho":
            _ = self.search  # It can refuse, and should do so now.

    @cached_property
    def search(self) -> Callable[[View], tuple[str, ...]]:
        """The function from a state to its valid commands."""
        return _SEARCHES[self.actions or "fast"](self.game)


class Episode:
    """One playthrough, whose moments are `GameState`s."""

    def __init__(self, rig: GameWithSearch, max_moves: int | None) -> None:
        self.rig, self._game, self._max_moves = rig, rig.game, max_moves
        self._state: GameState | None = None

    @property
    def state(self) -> GameState:
        """The present moment."""
        if self._state is None:
            raise UserError("No episode has begun: call reset() first.")
        return self._state

    @property
    def truncated(self) -> bool:
        """Whether the move limit or a halt has cut the episode off."""
        state = self.state
        return not state.terminated and (state.halted or state.moves >= (self._max_moves or float("inf")))

    def start(self, game_seed: int) -> None:
        """Starts the story afresh."""
        self._state = GameState.at(self._game, self._game.start(game_seed)._replace(ended=False), game_seed, 0)

    def restore(self, state: GameState) -> None:
        """Returns to a moment of any episode of this story."""
        if not (isinstance(state, GameState) and state.is_of(self._game)):
            raise UserError(f"That is not a state of {self._game.file.name}.")
        if not state.world:  # Version 0.1 stored it, with its own reading of the score and the texts.
            turn = self._game.judge(Reply(state.view.snapshot, state.view.text, state.terminated), state.view.score)
            state = GameState.at(self._game, turn, state.game_seed, state.moves)._replace(halted=state.halted)
        self._state = state

    def replay(self, commands: Sequence[str]) -> None:
        """Plays commands that have been played from this state before, and did not end the episode."""
        state, turn = self.state, None
        for command in commands:
            turn = self._game.play(turn or state.view, command, state.game_seed) or turn
        if turn:
            self._state = GameState.at(
                self._game, turn._replace(ended=False), state.game_seed, state.moves + len(commands)
            )

    def advance(self, command: str) -> float:
        """Plays a command and returns its reward."""
        state = self.state
        if state.is_over:
            raise UserError("The episode is over: call reset().")
        if (turn := self._game.play(state.view, command, state.game_seed)) is None:
            return self.halt()
        self._state = GameState.at(self._game, turn, state.game_seed, state.moves + 1)
        return float(turn.score - state.view.score)

    def halt(self) -> float:
        """Ends the episode in its last sound state, from which a learner can still bootstrap."""
        state = self.state
        self._state = state._replace(moves=state.moves + 1, view=state.view._replace(text=HALTED_TEXT), halted=True)
        return 0.0

    def commands(self, rig: GameWithSearch) -> tuple[str, ...]:
        """The valid commands in `rig`'s action set. The state keeps them, so it is searched only once."""
        state, actions = self.state, rig.actions or "fast"
        if state.terminated:
            return ()
        if state.found[:1] != (actions,):
            self._state = state = state._replace(found=(actions, *rig.search(state.view)))
        return state.found[1:]

    def observe(self, *, search: bool = True) -> tuple[dict[str, str], dict[str, Any]]:
        """The observation and its info. Without `search`, the only valid command is `wait`."""
        state, game = self.state, self._game
        view, info = state.view, dict[str, Any]()
        if self.rig.actions:
            info["valid_actions"] = self.commands(self.rig) if search or state.terminated else ("wait",)
        info |= {
            "score": view.score if game.rules.scored else None,
            "moves": state.moves,
            "game_seed": state.game_seed,
            "halted": state.halted,
            "won": state.won,
            "lost": state.terminated and not state.won,
            "room": game.room_name(view),
        }
        return {"text": view.text, "look": view.look, "inventory": view.inventory}, info
