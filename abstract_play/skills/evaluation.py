"""A trained agent at play: its ranking of commands, and greedy episodes."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from abstract_play.errors import UserError
from abstract_play.games.env import TextGame
from abstract_play.games.memory import Memory as SearchMemory
from abstract_play.optimiser import LearnerState
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.run import latest_checkpoint
from abstract_play.skills.actor import draw_skills
from abstract_play.skills.config import Config
from abstract_play.skills.engines import Engine, make_engine
from abstract_play.skills.history import History
from abstract_play.skills.plan import stored_config
from abstract_play.skills.replay import Memory, Situations
from abstract_play.skills.transcript import transcript_of
from abstract_play.text.store import TextStore

View = tuple[Mapping[str, str], Mapping[str, Any]]  # An observation and its info.


class Policy:
    """Scores commands with an engine's present weights, in one game for each of its seeds."""

    def __init__(
        self,
        engine: Engine,
        stores: Sequence[TextStore],
        move_limit: float = math.inf,
        search_memory: SearchMemory | None = None,
    ) -> None:
        """The last two are for `explore`, which was taught with the valid commands that `search_memory` leads to."""
        self.engine, self.memories = engine, [Memory(store.frozen()) for store in stores]
        self.move_limit, self.search_memory = move_limit, search_memory
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Starts an episode. `seed` decides its skills."""
        self._random, self._moves = np.random.default_rng(seed), 0
        self._histories, self._best = [History() for _ in self.memories], list[str]()

    def values(self, views: Sequence[View], played: Sequence[str] = ()) -> list[np.ndarray]:
        """The value of each valid command in each game. Call it once a move.

        `played` has each game's command since the last call, if that was not the one with the highest value.
        """
        config = self.engine.config
        for history, command in zip(self._histories, played or self._best, strict=False):
            history.note(command)
        if self._moves % config.skill_steps == 0:
            self._skill = draw_skills(config, self._random, 1)
        self._moves += 1
        situations = []
        for memory, history, (observation, info) in zip(self.memories, self._histories, views, strict=True):
            shown = history.added_to(observation) if config.explores else observation
            state, actions = memory.read(shown, info["valid_actions"])
            # Repeated to the shape that training uses, so that its compiled program serves here too.
            columns = np.array([state], np.int32), np.array([actions], np.int32), self._skill
            situations.append(Situations(*(np.repeat(column, config.num_envs, axis=0) for column in columns)))
        values = self.engine.q_values(self.memories, situations)()
        offers = [info["valid_actions"] for _, info in views]
        self._best = [offered[own[0].argmax()] if offered else "" for own, offered in zip(values, offers, strict=True)]
        return [own[0, : len(offered)] for own, offered in zip(values, offers, strict=True)]


def greedy_episodes(policy: Policy, games: Sequence[TextGame], seed: int) -> list[dict[str, Any]]:
    """Plays one episode of each game, always taking the command with the highest value."""
    policy.reset(seed)
    for game in games if policy.search_memory else ():
        game.set_memory(policy.search_memory)  # type: ignore[arg-type]
    views = [game.reset(seed=seed) for game in games]
    commands: list[list[str]] = [[] for _ in games]
    playing = {index for index, (_, info) in enumerate(views) if info["valid_actions"]}
    while playing:
        for index, values in enumerate(policy.values(views)):
            if index in playing:
                commands[index].append(views[index][1]["valid_actions"][values.argmax()])
                observation, _, terminated, truncated, info = games[index].step(commands[index][-1])
                views[index] = observation, info
                if terminated or truncated or len(commands[index]) >= policy.move_limit:
                    playing.remove(index)
    return [
        {
            "game_seed": int(info["game_seed"]),
            "commands": own,
            "score": int(info["score"]),
            "halted": bool(info["halted"]),
        }
        for own, (_, info) in zip(commands, views, strict=True)
    ]


def load_checkpoint(folder: RunFolder) -> tuple[Config, dict[str, Any]]:
    """A run's settings, as they apply on this machine, and its latest checkpoint."""
    return replace(stored_config(folder), kernel="auto"), latest_checkpoint(folder)


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """The agent in a run folder's latest checkpoint."""
    config, saved = load_checkpoint(RunFolder(run))
    engine = make_engine(config, [config.seed], [LearnerState(**saved["learner"]["state"])])
    store = TextStore(config.max_words, config.max_vocabulary, saved["actor"]["memory"]["vocabulary"])
    if not config.explores:
        return Policy(engine, [store])
    search_memory = SearchMemory()
    search_memory.commit(saved["learner"]["search_memory"])
    return Policy(engine, [store], saved["learner"]["move_limit"], search_memory)


def evaluate(
    run: str | os.PathLike[str],
    episodes: int = 10,
    game_seed: int | Literal["random"] | None = None,
    transcript: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Plays greedy episodes with a run's latest checkpoint, under the run's own move limit and action set.

    Episodes differ in their skills, and in the emulator's seed if that is "random". Without `game_seed`, the run's.
    `transcript` is a file to write the episodes' text to.
    """
    if episodes < 1:
        raise UserError(f"episodes must be at least 1, not {episodes}")
    folder = RunFolder(run)
    config, story = stored_config(folder), folder.story()
    game_seed = config.game_seed if game_seed is None else game_seed
    assert config.actions is not None and config.max_moves is not None
    with compile_cache(config.compile_cache), TextGame(story.path, config.actions, config.max_moves, game_seed) as game:
        policy = load_policy(run)
        played = [greedy_episodes(policy, [game], seed)[0] for seed in range(episodes)]  # type: ignore[list-item]
    if transcript is not None:
        Path(transcript).expanduser().write_text(transcript_of(story, played), encoding="utf-8")
    protocol = {"game": story.name, "actions": config.actions, "max_moves": min(config.max_moves, policy.move_limit)}
    protocol |= {"restore": config.restore} if config.explores else {}
    return {
        "mean": float(np.mean([own["score"] for own in played])),
        **protocol,
        **policy.memories[0].store.counts,
        "episodes": played,
    }
