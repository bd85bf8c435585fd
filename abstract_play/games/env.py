"""`TextGame`: one game as a Gymnasium environment."""

import copy
import os
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import gymnasium
from numpy.random import Generator

from abstract_play.games import episode
from abstract_play.games.catalogue import portable_name
from abstract_play.games.commands import typable
from abstract_play.games.episode import ActionSet, Episode, GameWithSearch
from abstract_play.games.machine.game import Game
from abstract_play.games.spaces import make_spaces
from abstract_play.games.startup_check import playable_story
from abstract_play.games.state import GameState
from abstract_play.games.transcript import RENDER_MODES, Transcript
from abstract_play.support.errors import UserError

Observation = dict[str, str]
GameSeed = int | Literal["random"] | None
_MAX_SEED = 2**31 - 1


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
        actions: the action set: "fast", "extended" or "jericho". None searches only when `valid_actions` is called.
        max_moves: commands before an episode is truncated, or None for no limit.
        game_seed: the emulator's seed: None for Jericho's fixed one, a number, or "random" for one each episode.
        require_score: if False, a story with no readable score is played with rewards of 0 and a score of None.
        render_mode: "ansi" makes `render` return the episode's transcript, and "human" prints it as it grows.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        game: str | os.PathLike[str] | None = None,
        actions: ActionSet | None = "fast",
        max_moves: int | None = 100,
        game_seed: GameSeed = None,
        require_score: bool = True,
        render_mode: str | None = None,
    ) -> None:
        self.story, self.render_mode, self._transcript = playable_story(game), render_mode, Transcript(render_mode)
        self._game = Game(self.story)
        if require_score:
            episode.require_score(self._game)
        self._rig = GameWithSearch(self._game, actions)
        self._other_rigs: dict[str, GameWithSearch] = {}
        self._settings = EpisodeSettings(max_moves, game_seed, self._game.default_seed)
        self._episode, self.max_score = Episode(self._rig, max_moves), self._game.rules.max_score
        self.observation_space, self.action_space = make_spaces()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts an episode. `seed` only decides the draws of `game_seed="random"`.

        `options={"game_seed": K}` gives this one episode that emulator seed.
        """
        super().reset(seed=seed)
        settings = replace(self._settings, game_seed=(options or {}).get("game_seed", self._settings.game_seed))
        with self._game.lock:
            self._episode.start(settings.draw_seed(self.np_random))
            self._transcript.begin(self._episode.state.view.text)
            return self._episode.observe()

    def step(self, action: str) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Plays any text, as `commands.typable` reads it. The reward is the change of the score."""
        with self._game.lock:
            reward = self._episode.advance(command := typable(action))
            observation, info = self._episode.observe()
        self._transcript.add(command, observation["text"])
        return observation, reward, self._episode.state.terminated, self._episode.truncated, info

    def valid_actions(self, actions: ActionSet | None = None) -> tuple[str, ...]:
        """Searches for the present state's valid commands: in that action set, or the environment's, or "fast"."""
        rig = self._rig
        if actions not in (None, rig.actions or "fast"):
            rig = self._other_rigs.get(actions) or self._other_rigs.setdefault(
                actions, GameWithSearch(rig.game, actions)
            )
        with self._game.lock:
            return self._episode.commands(rig)

    def render(self) -> Any:
        """The transcript since the last `reset` or `set_state`, if `render_mode` is "ansi"."""
        return self._transcript.text()

    def get_state(self) -> GameState:
        """The present moment, for `set_state` on any environment of this story, in any process."""
        return self._episode.state

    def set_state(self, state: GameState) -> tuple[Observation, dict[str, Any]]:
        """Returns to a moment that `get_state` gave, and returns its observation and info."""
        with self._game.lock:
            self._episode.restore(state)
            self._transcript.begin(state.view.text)
            return self._episode.observe()

    def __getstate__(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name not in ("_game", "_rig", "_episode")}
        return plain | {
            "story": portable_name(self.story),
            "_other_rigs": {},
            "_rig": self._rig.actions,
            "_state": self._episode._state,
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        rig = stored.pop("_shared", None) or GameWithSearch(Game(playable_story(stored["story"])), stored["_rig"])
        resumed = Episode(rig, stored["_settings"].max_moves)
        if state := stored.pop("_state"):
            resumed.restore(state)
        vars(self).update(stored, story=rig.game.file, _game=rig.game, _rig=rig, _episode=resumed)

    def __deepcopy__(self, memo: dict) -> Self:
        """The copy shares the story's tables and machines, and nothing that changes."""
        stored, twin = self.__getstate__(), object.__new__(type(self))
        memo[id(self)] = twin
        shared = {name: stored.pop(name) for name in ("_state", "observation_space")}
        twin.__setstate__(copy.deepcopy(stored, memo) | shared | {"_shared": self._rig})
        return twin
