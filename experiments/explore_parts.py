"""What each part of `explore` adds to the best route's score, at equal steps.

`guided` is the design that the preset leaves out. A skill agent learns from the excursions, with a bonus for novelty,
and the softmax of its Q-values multiplies the odds of the commands.
"""

import json
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import tyro
from actions_common import RESULTS, print_table

from abstract_play import Config
from abstract_play.explore.explorer import Excursion, Explorer
from abstract_play.explore.scouts import Scouts
from abstract_play.games.foresight import Sight
from abstract_play.games.shard import Result
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.skills import learner
from abstract_play.skills.actor import draw_skills
from abstract_play.skills.engines import make_engine
from abstract_play.skills.replay import Memory, Replay, Situations, Transitions
from abstract_play.text.store import TextStore

ARMS = ("extended", "fast", "guided")
_GUIDE = Config(preset="released", inverse_weight=0, learning_rate=1e-3, batch_size=32).resolved()
_STEPS_AN_UPDATE = 8


@dataclass(frozen=True)
class Settings:
    games: tuple[str, ...] = ("zork1", "temple", "deephome")
    seeds: tuple[int, ...] = (0, 1)
    steps: int = 6_000
    """Steps of exploring. Those of shortening come on top."""
    out: Path = RESULTS / "explore_parts.jsonl"
    """Runs that this file has are not made again."""


class GuidedExplorer(Explorer):
    def __init__(self, config: Config, pool: Scouts) -> None:
        super().__init__(config, pool)
        self._memory, self._replay = Memory(TextStore(_GUIDE.max_words, _GUIDE.max_vocabulary)), Replay(_GUIDE)
        state = learner.initial_state(_GUIDE, config.seed, learner.vocabulary_capacity(_GUIDE, 0))
        self._engine = make_engine(_GUIDE, [config.seed], [state])
        self._before: dict[int, tuple[Situations, int, int]] = {}  # by excursion: its situation, score and moves

    def odds(self, excursion: Excursion, result: Result, sight: Sight, situation: np.ndarray) -> np.ndarray:
        (observation, info), route = result.observed, excursion.route
        state, actions = self._memory.read(observation, info["valid_actions"])
        skill = draw_skills(_GUIDE, self.random, 1)
        if excursion.command is not None:
            last, score, moves = self._before[id(excursion)]
            bonus = self.archive.weights[situation] @ (1.0 + self.archive.gains[situation]) ** -2
            command, reward = self._memory.store.add(excursion.command), route.score - score + bonus
            step = [command], [state], [actions], [reward]
            self._learn(Transitions._make([last.state, *map(np.array, step), last.skill]))
            skill = last.skill if moves % _GUIDE.skill_steps else skill
        now = Situations(np.array([state], np.int32), np.array([actions], np.int32), skill)
        self._before[id(excursion)] = now, route.score, route.moves
        values = self._engine.q_values([self._memory], [now])()[0, 0, : len(sight.previews)].astype(float)
        return super().odds(excursion, result, sight, situation) * np.exp(values - values.max())

    def _learn(self, step: Transitions) -> None:
        self._replay.add(step)
        if self._replay.recent_added >= _GUIDE.batch_size and self._replay.recent_added % _STEPS_AN_UPDATE == 0:
            rows = self._replay.sample(self.random, _GUIDE.batch_size)
            self._engine.update([self._memory], [self._replay], rows[None, None])


def measure(game: str, arm: str, seed: int, steps: int) -> dict[str, Any]:
    started, config = time.process_time(), Config(game, "explore", seed=seed).resolved()
    with Scouts(game, config.num_envs, "fast" if arm == "fast" else "extended", config.max_moves, workers=0) as pool:
        explorer = (GuidedExplorer if arm == "guided" else Explorer)(config, pool)
        explorer.reset()
        while explorer.steps["exploring"] < steps:
            explorer.step(room_for=steps)
    return {
        "score": explorer.scores.best,
        "rooms": len(explorer.atlas.titles),
        "seconds": time.process_time() - started,
    }


def recorded(settings: Settings) -> dict[tuple[str, str, int], dict[str, Any]]:
    rows = map(json.loads, settings.out.read_text().splitlines() if settings.out.exists() else [])
    return {(row["game"], row["arm"], row["seed"]): row for row in rows if row["steps"] == settings.steps}


if __name__ == "__main__":
    settings = tyro.cli(Settings, description=__doc__)
    with compile_cache(True), reuse_freed_memory():
        for seed, game, arm in product(settings.seeds, settings.games, ARMS):
            if (game, arm, seed) not in recorded(settings):
                row = {"game": game, "arm": arm, "seed": seed, "steps": settings.steps}
                line = json.dumps(row | measure(game, arm, seed, settings.steps))
                with settings.out.open("a") as file:
                    print(line, file=file)

    def cell(game: str, arm: str) -> str:
        runs = [recorded(settings)[game, arm, seed] for seed in settings.seeds]
        return f"{', '.join(str(run['score']) for run in runs)} in {mean(run['seconds'] for run in runs):.0f} s"

    print_table(["Game", *ARMS], [[game, *(cell(game, arm) for arm in ARMS)] for game in settings.games])
