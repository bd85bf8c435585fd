"""`FrotzEnv`: Jericho's environment, with this package's search for valid commands."""

import os
import warnings
from functools import cached_property
from typing import Any, Self

import jericho

from abstract_play.games.episode import GameWithSearch
from abstract_play.games.machine.frotz import Frotz
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.interpreter import Reply
from abstract_play.games.startup_check import playable_story

_SECONDS = 5.0  # For one command.


class _Search:
    """Is made when it is first needed, so that a story that only Jericho can read still plays."""

    def __init__(self, path: str) -> None:
        self._path = path

    @cached_property
    def rig(self) -> GameWithSearch:
        return GameWithSearch(Game(playable_story(self._path)), "fast")


class FrotzEnv(jericho.FrotzEnv):
    """Takes the place of `jericho.FrotzEnv`. Its texts, rewards and states are Jericho's own.

    `get_valid_actions` gives the `fast` action set. A command that would never return halts the game, and `save`,
    `restore` and `script` fail without touching a file.
    """

    def __init__(self, story_file: str | os.PathLike[str], seed: int | None = None) -> None:
        self._bindings = None
        self.load(story_file, seed)

    def __del__(self) -> None:
        """The library frees itself."""

    @property
    def frotz_lib(self) -> Any:
        """The emulator's library. A new one replaces it after a halt."""
        return self._frotz.lib

    def load(self, story_file: str | os.PathLike[str], seed: int | None = None) -> None:
        """Loads another story, as Jericho does."""
        if not os.path.isfile(path := os.fspath(story_file)):
            raise FileNotFoundError(path)
        # Loading over another story corrupts the library's heap.
        self._frotz, self._cache = Frotz(_SECONDS), dict[str, Any]()
        with self._frotz.guard:
            super().load(path, seed)
        self._frotz.forget_file_names()
        self._search = _Search(os.path.abspath(path))

    def reset(self) -> tuple[str, dict[str, int]]:
        """Starts the story afresh, as Jericho does."""
        if self._frotz.halted:
            self._frotz.load()
        with self._frotz.guard:
            opening = super().reset()
        self._frotz.forget_file_names()
        return opening

    def step(self, action: str) -> tuple[str, int, bool, dict[str, int]]:
        """Plays a command, as Jericho does. Frotz would take a backslash for an escape, so that is read as a space."""
        with self._frotz.guard:
            return super().step(action.replace("\\", " "))

    def set_state(self, state: tuple) -> None:
        """Returns to a state from `get_state`, also after a halt."""
        if self._frotz.halted:
            self.reset()
        super().set_state(state)

    def copy(self) -> Self:
        """An environment in the same state. The two share one search."""
        with warnings.catch_warnings(action="ignore", category=jericho.UnsupportedGameWarning):
            twin = type(self)(self.story_file.decode(), self._seed)
        twin._search = self._search
        twin.set_state(self.get_state())
        return twin

    def get_valid_actions(
        self, use_object_tree: bool = True, use_ctypes: bool = True, use_parallel: bool = True
    ) -> list[str]:
        """One command for each change of the world, or none once the game is over. The arguments have no effect."""
        if self.game_over() or self.victory():
            return []
        rig, text = self._search.rig, self.frotz_lib.get_narrative_text().decode("latin-1")
        with rig.game.lock:
            commands = rig.search(rig.game.view(rig.game.judge(Reply(self._frotz.snapshot(), text), 0)))
        return list(commands)
