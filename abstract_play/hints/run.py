"""One run: its rewards, its counters, and everything that is written to its folder."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from abstract_play.errors import UserError
from abstract_play.hints import learner
from abstract_play.hints.config import Config
from abstract_play.hints.learner import LearnerState, Rollout
from abstract_play.hints.networks import Weights
from abstract_play.hints.plan import GAME, Plan, describe, fit_to_folder
from abstract_play.hints.shaper import Guide, Shaper
from abstract_play.hints.tasks import goal_number
from abstract_play.runs.checkpoints import Checkpoints

_UPDATES_BETWEEN_LINES = 10


class Outfit(NamedTuple):
    """What a method gives a new run."""

    guide: Guide | None
    weights: Weights | None
    origins: dict[str, Any]  # For the summary: where the hints and the weights came from.


class Run:
    def __init__(self, plan: Plan, outfit: Callable[[], Outfit], cleanup: ExitStack) -> None:
        """Starts or resumes. `outfit` is called only for a new run."""
        self.plan, self.config, self.folder = plan, plan.config, plan.folder
        fresh = None if plan.has_begun() else outfit()  # Before anything is written, so that bad data leaves no folder.
        # Other runs may want the same initial policy, so SSI waits its turn where a task would be refused.
        cleanup.enter_context(self.folder.locked(wait=not isinstance(self.config, Config)))
        fit_to_folder(self.config, plan.task, self.folder)  # Another process may have come and gone since the plan.
        self.checkpoints = Checkpoints(self.folder.path)
        cleanup.callback(self.checkpoints.wait)
        self.saved = saved = self.checkpoints.load()
        self.random = np.random.default_rng(self.config.seed)
        if saved:
            guide, self.origins = saved["shaper"] and Guide(**saved["shaper"]["guide"]), saved["origins"]
            self.first_state = LearnerState(**saved["learner"])
        else:
            guide, weights, self.origins = fresh or outfit()
            self.first_state = learner.initial_state(self.config.ppo, self.config.seed, weights)
        self.shaper = guide and Shaper(guide, self.config.num_envs, self.config.discount)
        self.counts = {"env_steps": 0, "updates": 0, "episodes": 0, "successes": 0}
        self.last_scores: deque[int] = deque(maxlen=100)
        self._moves = np.zeros(self.config.num_envs, int)
        self._unlogged: list[dict[str, float]] = []  # Each update's metrics since the last line.
        self._potential: dict[str, float] = {}
        self._earlier_seconds, self._started = 0.0, time.monotonic()
        if saved:
            self._restore(saved)
        self._saved_steps = self.env_steps
        describe(plan)
        self.folder.rewind_logs(saved["log_sizes"] if saved else {})

    @property
    def env_steps(self) -> int:
        return self.counts["env_steps"]

    @property
    def seconds(self) -> float:
        """Wall time over every call that has worked on this run, without that of R, H and SSI."""
        return self._earlier_seconds + time.monotonic() - self._started

    def start_clock(self) -> None:
        self._started = time.monotonic()

    def env_seeds(self) -> list[int]:
        return self.random.integers(2**63, size=self.config.num_envs).tolist()

    def note_rollout(self, rollout: Rollout, terminated: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Logs the episodes that have ended, and returns the rewards [T, N] to learn from."""
        for scores, ended, own_terminated in zip(rollout.rewards, rollout.ends, terminated, strict=True):
            self._moves += 1
            self.counts["env_steps"] += len(ended)
            for env in np.flatnonzero(ended):
                episode = {"env_steps": self.env_steps, "score": int(scores[env]), "moves": int(self._moves[env])}
                self.folder.append("episodes.jsonl", episode | {"terminated": bool(own_terminated[env])})
                self.counts["episodes"] += 1
                self.counts["successes"] += episode["score"]
                self.last_scores.append(episode["score"])
                self._moves[env] = 0
        if self.shaper is None:
            return rollout.rewards
        shaping, potentials = self.shaper.shape(rollout.actions, rollout.firsts, starts, self.random)
        self._potential = {"potential": float(potentials.mean())}
        return rollout.rewards + self.config.shaping_weight * shaping

    def note_update(self, metrics: np.ndarray) -> None:
        self.counts["updates"] += 1
        if not np.isfinite(metrics).all():
            raise self._diverged(learner.METRICS[np.flatnonzero(~np.isfinite(metrics))[0]])
        self._unlogged.append(dict(zip(learner.METRICS, metrics.tolist(), strict=True)) | self._potential)
        if self.counts["updates"] % _UPDATES_BETWEEN_LINES == 0:
            self._log()

    def save(self, state: LearnerState, acting: dict[str, Any]) -> None:
        if self.env_steps == self._saved_steps:
            return
        if not learner.is_finite(state):
            raise self._diverged("a weight")
        self._saved_steps = self.env_steps
        parts = {"learner": state._asdict(), "acting": acting, "shaper": self.shaper and self.shaper.state_dict()}
        playing = {"random": self.random.bit_generator.state, "moves": self._moves.copy(), "origins": self.origins}
        counted = {"counts": dict(self.counts), "last_scores": list(self.last_scores), "unlogged": list(self._unlogged)}
        written = {"seconds": self.seconds, "log_sizes": self.folder.log_sizes()}
        self.checkpoints.save(self.env_steps, parts | playing | counted | written)

    def conclude(self, device: str) -> None:
        """Writes the last line and the summary. The line follows the checkpoint, so a resumed run replaces it."""
        self._log()
        self.checkpoints.wait()
        config, seconds = self.config, self.seconds
        method = config.method if isinstance(config, Config) else "initialisation"
        summary = {
            "game": GAME,
            "task": self.plan.task.name,
            "method": method,
            "preset": method,
            "seed": config.seed,
            **self._statistics(),
            "seconds": round(seconds, 2),
            "steps_per_second": round(self.env_steps / seconds, 1),
            "steps": self.plan.steps,
            "max_moves": config.max_moves,
            "reading": config.reading if isinstance(config, Config) and goal_number(config.task) else None,
            **self.origins,
            "device": device,
        }
        self.folder.write("summary.json", summary)

    def _restore(self, saved: dict[str, Any]) -> None:
        self.random.bit_generator.state, self._moves = saved["random"], saved["moves"].copy()
        self.counts, self._unlogged, self._earlier_seconds = saved["counts"], saved["unlogged"], saved["seconds"]
        self.last_scores.extend(saved["last_scores"])
        if self.shaper:
            self.shaper.load_state_dict(saved["shaper"])

    def _statistics(self) -> dict[str, Any]:
        episodes, successes = self.counts["episodes"], self.counts["successes"]
        return self.counts | {
            "success_rate": successes / max(episodes, 1),
            "score_last100": float(np.mean(self.last_scores)) if episodes else None,
            "score_max": min(successes, 1),
        }

    def _log(self) -> None:
        if self._unlogged:
            means = {name: float(np.mean([own[name] for own in self._unlogged])) for name in self._unlogged[0]}
            self.folder.append("metrics.jsonl", self._statistics() | {"seconds": round(self.seconds, 2)} | means)
            self._unlogged = []

    def _diverged(self, what: str) -> UserError:
        return UserError(
            f"Training diverged: {what} is not finite at update {self.counts['updates']}. No checkpoint in "
            f"{self.folder.path} was replaced. Try a lower --learning-rate."
        )
