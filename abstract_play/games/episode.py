"""One episode on its own emulator, which runs the player's commands and nothing else."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal

from abstract_play.games.actions.extended import ExtendedSearch
from abstract_play.games.actions.memory import Memory
from abstract_play.games.actions.reference import JerichoSearch
from abstract_play.games.actions.search import FastSearch
from abstract_play.games.lookahead import OneStepLookahead
from abstract_play.games.machine.emulator import HALTED_TEXT, Emulator
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.story import StoryFile
from abstract_play.games.state import GameState
from abstract_play.support.errors import UserError

ActionSet = Literal["fast", "extended", "jericho"]
_SEARCHES: dict[str, Callable[[Game, Memory], Callable[[View], tuple[str, ...]]]] = {
    "fast": FastSearch,
    "extended": ExtendedSearch,
    "jericho": JerichoSearch,
}


class GameWithSearch:
    """A game with its search, shared by the episodes of one process."""

    def __init__(self, story: StoryFile, actions: ActionSet, require_score: bool = True) -> None:
        if actions not in _SEARCHES:
            raise UserError(f"actions is one of {', '.join(_SEARCHES)}, not {actions!r}.")
        self.game, self.memory = Game(story), Memory()
        if require_score and not self.game.rules.scored:
            raise UserError(
                f"No score can be read from {story.path}: its `score` command prints no variable. "
                "TextGame(..., require_score=False) plays it without rewards."
            )
        self.search = _SEARCHES[actions](self.game, self.memory)

    @cached_property
    def lookahead(self) -> OneStepLookahead:
        """The one-step lookahead, which shares the search's memory."""
        return OneStepLookahead(self.game, self.memory)


class Episode:
    """One playthrough, whose moments are `GameState`s."""

    def __init__(self, rig: GameWithSearch, max_moves: int | None) -> None:
        self._game, self._search, self._max_moves = rig.game, rig.search, max_moves
        self._emulator = Emulator(rig.game.story.data)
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
        text = self._emulator.start(game_seed)
        self._state = GameState(self._game.file.sha256, game_seed, 0, self._game.view(self._emulator, text))

    def restore(self, state: GameState) -> None:
        """Returns to a moment of any episode of this story."""
        if not (isinstance(state, GameState) and state.is_of(self._game)):
            raise UserError(f"That is not a state of {self._game.file.name}.")
        if self._state is None or self._state.game_seed != state.game_seed:
            self._emulator.start(state.game_seed)
        self._emulator.restore(state.view.snapshot)
        self._state = state

    def replay(self, commands: Sequence[str]) -> None:
        """Plays commands that have been played from this state before, and did not end the episode."""
        if commands:
            text = [self._emulator.run(command) for command in commands][-1]
            view = self._game.view(self._emulator, text)
            self._state = self.state._replace(moves=self.state.moves + len(commands), view=view)

    def advance(self, command: str) -> float:
        """Plays a command and returns its reward."""
        state, emulator = self.state, self._emulator
        if state.is_over:
            raise UserError("The episode is over: call reset().")
        if self._game.sandbox.is_fatal(state.view.snapshot, command):
            return self.halt()
        text = emulator.run(command)
        if emulator.halted and not emulator.quit:
            return self.halt()
        view = self._game.view(emulator, text)
        self._state = state._replace(
            moves=state.moves + 1, view=view, terminated=self._game.rules.ended(emulator, text)
        )
        return float(view.score - state.view.score)

    def halt(self) -> float:
        """Ends the episode in its last sound state, from which a learner can still bootstrap."""
        state = self.state
        self._state = state._replace(moves=state.moves + 1, view=state.view._replace(text=HALTED_TEXT), halted=True)
        return 0.0

    def observe(self, *, search: bool = True) -> tuple[dict[str, str], dict[str, Any]]:
        """The observation and its info. Without `search`, the only valid command is `wait`."""
        state = self.state
        view = state.view
        return {"text": view.text, "look": view.look, "inventory": view.inventory}, {
            "valid_actions": () if state.terminated else self._search(view) if search else ("wait",),
            "score": view.score if self._game.rules.scored else None,
            "moves": state.moves,
            "game_seed": state.game_seed,
            "halted": state.halted,
        }
