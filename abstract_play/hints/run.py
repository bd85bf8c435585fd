"""One run: its rewards and counters, and what it adds to the folder."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from abstract_play.hints import learner
from abstract_play.hints.config import PER_CALL, Config
from abstract_play.hints.learner import Rollout
from abstract_play.hints.networks import Weights
from abstract_play.hints.plan import GAME, Plan, describe, fit_to_folder
from abstract_play.hints.shaper import Guide, Shaper
from abstract_play.hints.tasks import goal_number
from abstract_play.optimiser import LearnerState
from abstract_play.runs.run import BaseRun
from abstract_play.runs.scores import Scores

_UPDATES_BETWEEN_LINES = 10


class Outfit(NamedTuple):
    """What a method gives a new run."""

    guide: Guide | None
    weights: Weights | None
    origins: dict[str, Any]  # For the summary: where the hints and the weights came from.


class Run(BaseRun):
    def __init__(self, plan: Plan, outfit: Callable[[], Outfit], cleanup: ExitStack) -> None:
        """Starts or resumes. `outfit` is called only for a new run."""
        super().__init__(plan.folder, plan.config.checkpoint_minutes, time.monotonic(), cleanup)
        self.plan, self.config = plan, plan.config
        self.random, self.scores = np.random.default_rng(self.config.seed), Scores()
        self._env_steps = self._successes = 0
        self._moves = np.zeros(self.config.num_envs, int)
        self._potential: dict[str, float] = {}
        fresh = None if plan.has_begun() else outfit()  # Before anything is written, so that bad data leaves no folder.
        # Other runs may want the same initial policy, so SSI waits its turn where a task would be refused.
        self.saved = self._open({*PER_CALL, "task"}, wait=not isinstance(self.config, Config))
        if self.saved:
            self.first_state = LearnerState(**self.saved["learner"])
        else:
            guide, weights, self._origins = fresh or outfit()
            self._shaper = self._shaper_for(guide)
            self.first_state = learner.initial_state(self.config.ppo, self.config.seed, weights)

    @property
    def env_steps(self) -> int:
        return self._env_steps

    def statistics(self) -> dict[str, Any]:
        rate = self._successes / max(self.scores.episodes, 1)
        return self.scores.statistics() | {"successes": self._successes, "success_rate": rate}

    def start_clock(self) -> None:
        """Leaves the time of R, H and SSI out of `seconds`."""
        self._started = self._saved_at = time.monotonic()

    def env_seeds(self) -> list[int]:
        return self.random.integers(2**63, size=self.config.num_envs).tolist()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            **self.scores.state_dict(),
            "env_steps": self._env_steps,
            "successes": self._successes,
            "moves": self._moves.copy(),
            "random": self.random.bit_generator.state,
            "origins": self._origins,
            "shaper": self._shaper and self._shaper.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.scores.load_state_dict(state)
        self._env_steps, self._successes, self._moves = state["env_steps"], state["successes"], state["moves"].copy()
        self.random.bit_generator.state, self._origins = state["random"], state["origins"]
        self._shaper = self._shaper_for(state["shaper"] and Guide(**state["shaper"]["guide"]))
        if self._shaper:
            self._shaper.load_state_dict(state["shaper"])

    def note_rollout(self, rollout: Rollout, terminated: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Logs the episodes that have ended, and returns the rewards [T, N] to learn from."""
        for scores, ended, own_terminated in zip(rollout.rewards, rollout.ends, terminated, strict=True):
            self._moves += 1
            self._env_steps += len(ended)
            for env in np.flatnonzero(ended):
                episode = {"env_steps": self.env_steps, "score": int(scores[env]), "moves": int(self._moves[env])}
                self.folder.append("episodes.jsonl", episode | {"terminated": bool(own_terminated[env])})
                self._successes += episode["score"]
                self.scores.end_episode(episode["score"])
                self._moves[env] = 0
        if self._shaper is None:
            return rollout.rewards
        shaping, potentials = self._shaper.shape(rollout.actions, rollout.firsts, starts, self.random)
        self._potential = {"potential": float(potentials.mean())}
        return rollout.rewards + self.config.shaping_weight * shaping

    def note_update(self, metrics: np.ndarray) -> None:
        self.note_updates([*learner.METRICS, *self._potential], np.array([[*metrics, *self._potential.values()]]))
        if self.updates % _UPDATES_BETWEEN_LINES == 0:
            self._log()

    def conclude(self, device: str) -> None:
        """Writes the last line and the summary. The line follows the checkpoint, so a resumed run replaces it."""
        if self._unlogged:
            self._log()
        config = self.config
        method = config.method if isinstance(config, Config) else "initialisation"
        self._conclude(
            {"game": GAME, "task": self.plan.task.name, "method": method, "preset": method, "seed": config.seed},
            steps=self.plan.steps,
            max_moves=config.max_moves,
            reading=config.reading if isinstance(config, Config) and goal_number(config.task) else None,
            **self._origins,
            device=device,
        )

    def _shaper_for(self, guide: Guide | None) -> Shaper | None:
        return guide and Shaper(guide, self.config.num_envs, self.config.discount)

    def _check_folder(self) -> None:
        fit_to_folder(self.config, self.plan.task, self.folder)

    def _describe(self) -> None:
        describe(self.plan)
