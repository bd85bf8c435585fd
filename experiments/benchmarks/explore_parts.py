"""What each part of `explore` adds to the best trajectory's score, at equal steps.

`guided` is the design that the preset leaves out. A skill agent learns from the rollouts, with a bonus for novelty,
and the softmax of its Q-values multiplies the odds of the commands.
"""

import json
import time
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import tyro
from actions_common import RESULTS, print_table

from abstract_play import Config
from abstract_play.dqn.learner import make_learner
from abstract_play.dqn.replay import Memory, Replay, Situations, Transitions
from abstract_play.dqn.update import initial_state
from abstract_play.explore.explorer import Explorer, Rollout
from abstract_play.games.job_pool import JobPool
from abstract_play.games.lookahead import Outlook
from abstract_play.games.shard import Result
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.nn.vocabulary import TextStore
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.skills.agent import SkillAgent, skill_prior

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
    def __init__(self, config: Config, pool: JobPool) -> None:
        super().__init__(config, pool)
        self._memory = Memory(TextStore(_GUIDE.max_words, _GUIDE.max_vocabulary))
        self._replay, model = (
            Replay(_GUIDE.replay_size, _GUIDE.best_share, _GUIDE.skill_size),
            SkillAgent.model_for(_GUIDE),
        )
        self._learner = make_learner(choose_kernel("auto"), model, [config.seed], [initial_state(model, config.seed)])
        self._before: dict[int, tuple[Situations, int, int]] = {}  # by rollout: its situation, score and moves

    def odds(self, rollout: Rollout, result: Result, outlook: Outlook, situation: np.ndarray) -> np.ndarray:
        (observation, info), trajectory = result.observed, rollout.trajectory
        state, actions = self._memory.read(observation, info["valid_actions"])
        skill = skill_prior(_GUIDE).draw(self.random, 1)
        if rollout.command is not None:
            last, score, moves = self._before[id(rollout)]
            bonus = self.archive.weights[situation] @ (1.0 + self.archive.gains[situation]) ** -2
            command, reward = self._memory.store.add(rollout.command), trajectory.score - score + bonus
            step = [command], [state], [actions], [reward]
            self._learn(Transitions._make([last.state, *map(np.array, step), last.skill]))
            skill = last.skill if moves % _GUIDE.skill_steps else skill
        now = Situations(np.array([state], np.int32), np.array([actions], np.int32), skill)
        self._before[id(rollout)] = now, trajectory.score, trajectory.moves
        values = self._learner.q_values([self._memory], [now])()[0, 0, : len(outlook.previews)].astype(float)
        return super().odds(rollout, result, outlook, situation) * np.exp(values - values.max())

    def _learn(self, step: Transitions) -> None:
        self._replay.add(step)
        if self._replay.recent_added >= _GUIDE.batch_size and self._replay.recent_added % _STEPS_AN_UPDATE == 0:
            rows = self._replay.sample(self.random, _GUIDE.batch_size)
            self._learner.update([self._memory], [self._replay.table], rows[None, None])


def measure(game: str, arm: str, seed: int, steps: int) -> dict[str, Any]:
    started, config = time.process_time(), Config(game, "explore", seed=seed).resolved()
    rules = config.rules(actions="fast" if arm == "fast" else "extended")
    with closing(JobPool(game, config.num_envs, workers=0, **rules)) as pool:
        explorer = (GuidedExplorer if arm == "guided" else Explorer)(config, pool)
        while explorer.steps["exploring"] < steps:
            explorer.step(room_for=steps)
    return {
        "score": explorer.best and explorer.best.score,
        "rooms": len(explorer.room_map.titles),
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
