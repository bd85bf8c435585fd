"""`TextGame`: one game as a Gymnasium environment."""

import os
import string
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import gymnasium
from gymnasium.spaces import Dict, Text
from numpy.random import Generator

from abstract_play.games.actions.memory import Memory
from abstract_play.games.episode import ActionSet, Episode, GameWithSearch
from abstract_play.games.machine.emulator import MAX_COMMAND_BYTES, check_command
from abstract_play.games.startup_check import playable_story
from abstract_play.games.state import GameState
from abstract_play.support.errors import UserError

Observation = dict[str, str]
GameSeed = int | Literal["random"] | None
_MAX_SEED = 2**31 - 1


def make_spaces() -> tuple[gymnasium.Space[Any], Text]:
    """The observation space and the action space."""
    printed = Text(8192, min_length=0, charset=bytes(range(1, 256)).decode("cp1252", "replace"))
    typed = (string.ascii_letters + string.digits + string.punctuation + " ").replace("\\", "")
    return Dict(text=printed, look=printed, inventory=printed), Text(MAX_COMMAND_BYTES, min_length=0, charset=typed)


@dataclass(frozen=True)
class EpisodeSettings:
    """How episodes start and when they are cut off."""

    max_moves: int | None
    game_seed: GameSeed
    default_seed: int

    def __post_init__(self) -> None:
        if self.max_moves is not None and not (isinstance(self.max_moves, Integral) and self.max_moves > 0):
            raise UserError(f"max_moves is a positive whole number, or None for no limit, not {self.max_moves!r}.")
        seed = self.game_seed
        if seed not in (None, "random", self.default_seed) and not (
            isinstance(seed, Integral) and 0 < seed <= _MAX_SEED
        ):
            raise UserError(
                f"game_seed is 'random' or a whole number from 1 to {_MAX_SEED}, not {seed!r}. Jericho could not "
                f"replay others: it reads 0 as this game's default, {self.default_seed}, and -1 as the clock."
            )

    def draw_seed(self, random: Generator) -> int:
        """The emulator's seed for a new episode."""
        if self.game_seed == "random":
            return int(random.integers(1, _MAX_SEED, endpoint=True))
        return self.default_seed if self.game_seed is None else int(self.game_seed)


class TextGame(gymnasium.Env[Observation, str]):
    """A Z-machine game. Actions are commands; `info["valid_actions"]` lists those that do something.

    Args:
        game: a suite name, a story file's path, or None for the bundled game.
        actions: the action set: "fast", "extended" or "jericho".
        max_moves: commands before an episode is truncated, or None for no limit.
        game_seed: the emulator's seed: None for Jericho's fixed one, a number, or "random" for one each episode.
        require_score: if False, a story with no readable score is played with rewards of 0 and a score of None.
    """

    def __init__(
        self,
        game: str | os.PathLike[str] | None = None,
        actions: ActionSet = "fast",
        max_moves: int | None = 100,
        game_seed: GameSeed = None,
        require_score: bool = True,
    ) -> None:
        self.story = playable_story(game)
        self._rig = GameWithSearch(self.story, actions, require_score)
        self._settings = EpisodeSettings(max_moves, game_seed, self._rig.game.default_seed)
        self._episode = Episode(self._rig, max_moves)
        self.max_score = self._rig.game.rules.max_score
        self.observation_space, self.action_space = make_spaces()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts an episode. `seed` only decides the draws of `game_seed="random"`.

        `options={"game_seed": K}` gives this one episode that emulator seed.
        """
        super().reset(seed=seed)
        settings = replace(self._settings, game_seed=(options or {}).get("game_seed", self._settings.game_seed))
        self._episode.start(settings.draw_seed(self.np_random))
        return self._observe()

    def step(self, action: str) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Plays any command. The reward is the change of the score."""
        check_command(action)
        reward = self._episode.advance(action)
        observation, info = self._observe()
        state = self._episode.state
        return observation, reward, state.terminated, self._episode.truncated, info

    def get_state(self) -> GameState:
        """The present moment, for `set_state` on any environment of this story, in any process."""
        return self._episode.state

    def set_state(self, state: GameState) -> tuple[Observation, dict[str, Any]]:
        """Returns to a moment that `get_state` gave, and returns its observation and info."""
        self._episode.restore(state)
        return self._observe()

    def set_memory(self, memory: Memory) -> None:
        """Lets the search for valid commands go on from a copy of what another has learnt about this game."""
        self._rig.memory.copy_from(memory)

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        observed = self._episode.observe()
        memory = self._rig.memory
        memory.commit(memory.take_pending())
        return observed
