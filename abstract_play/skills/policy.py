"""An agent at play: its ranking of commands, and greedy episodes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abstract_play.games.env import TextGame
from abstract_play.games.memory import Memory as SearchMemory
from abstract_play.skills.actor import draw_skills
from abstract_play.skills.engines import Engine
from abstract_play.skills.history import History
from abstract_play.skills.replay import Memory, Situations
from abstract_play.text.store import TextStore

View = tuple[Mapping[str, str], Mapping[str, Any]]  # An observation and its info.
_MOST_TEXTS = 50_000  # A policy needs none of its earlier texts, and keeps them only to save reading them again.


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
            if len(memory.store.texts) + len(memory.action_lists) > _MOST_TEXTS:
                memory.prune()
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
