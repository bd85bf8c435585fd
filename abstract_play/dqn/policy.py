"""A trained network at play: its ranking of commands, and greedy episodes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abstract_play.dqn.learner import Learner
from abstract_play.dqn.replay import Memory, Situations, SkillPrior
from abstract_play.games.env import TextGame
from abstract_play.nn.vocabulary import TextStore

View = tuple[Mapping[str, str], Mapping[str, Any]]  # An observation and its info.
_MOST_TEXTS = 50_000  # A policy needs none of its earlier texts, and keeps them only to save reading them again.


class Policy:
    """Scores commands with a learner's present weights, in one game for each of its seeds.

    States are repeated `width` times, to the shape that training uses, so that its compiled program serves here too.
    """

    move_limit: float = math.inf  # The moves that it knows how to play.

    def __init__(self, learner: Learner, stores: Sequence[TextStore], width: int, skills: SkillPrior) -> None:
        self.learner, self.memories = learner, [Memory(store.frozen()) for store in stores]
        self._width, self._skills = width, skills
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Starts an episode. `seed` decides its skills."""
        self._random, self._moves = np.random.default_rng(seed), 0

    def values(self, views: Sequence[View], played: Sequence[str] = ()) -> list[np.ndarray]:
        """The value of each valid command in each game. Call it once a move.

        `played` has each game's command since the last call, if that was not the one with the highest value.
        """
        if self._moves % self._skills.steps == 0:
            self._skill = self._skills.draw(self._random, 1)
        self._moves += 1
        situations = []
        for memory, (observation, info) in zip(self.memories, views, strict=True):
            if len(memory.store.texts) + len(memory.action_lists) > _MOST_TEXTS:
                memory.prune()
            state, actions = memory.read(observation, info["valid_actions"])
            columns = np.array([state], np.int32), np.array([actions], np.int32), self._skill
            situations.append(Situations(*(np.repeat(column, self._width, axis=0) for column in columns)))
        values = self.learner.q_values(self.memories, situations)()
        return [rows[0, : len(info["valid_actions"])] for rows, (_, info) in zip(values, views, strict=True)]

    def play(self, games: Sequence[TextGame], seed: int, epsilon: float = 0) -> list[dict[str, Any]]:
        """Plays one episode of each game. It takes the best command, or with probability `epsilon` any."""
        self.reset(seed)
        dice = [np.random.default_rng([seed, 1]) for _ in games]  # A seed's episode does not depend on the others.
        views = [game.reset(seed=seed) for game in games]
        commands: list[list[str]] = [[] for _ in games]
        playing = {index for index, (_, info) in enumerate(views) if info["valid_actions"]}
        while playing:
            for index, values in enumerate(self.values(views)):
                if index in playing:
                    choice = dice[index].integers(len(values)) if dice[index].random() < epsilon else values.argmax()
                    commands[index].append(views[index][1]["valid_actions"][choice])
                    observation, _, terminated, truncated, info = games[index].step(commands[index][-1])
                    views[index] = observation, info
                    if terminated or truncated or len(commands[index]) >= self.move_limit:
                        playing.remove(index)
        return [
            {"game_seed": info["game_seed"], "commands": played, "score": info["score"], "halted": info["halted"]}
            for played, (_, info) in zip(commands, views, strict=True)
        ]
