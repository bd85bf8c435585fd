"""One run as its agent sees it: the counters, the logs, and whether it is time to stop."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from abstract_play.runs.folder import RunFolder
from abstract_play.runs.trackers import Tracker
from abstract_play.support.errors import UserError


class Run:
    """The agent adds its steps to `env_steps` and calls the `log_` methods. The runner saves and restores all of it."""

    def __init__(self, folder: RunFolder, deadline: float = math.inf, siblings: int = 1) -> None:
        self.folder = folder
        self.deadline = deadline  # When to stop, by `time.monotonic`.
        self.siblings = siblings  # Runs that share this process's cores, this one included.
        self.started = time.monotonic()  # When this call's share of `seconds` began.
        self.signalled: Callable[[], bool] = lambda: False
        self.trackers: list[Tracker] = []
        self.env_steps = self.updates = self.episodes = 0
        self.score_max: float = 0
        self.last_scores: deque[float] = deque(maxlen=100)
        self.unlogged: list[dict[str, float]] = []  # Each update's metrics since the last line.
        self.seconds_to_first_update: float | None = None
        self._earlier_seconds = 0.0

    def should_stop(self) -> bool:
        """Whether a signal has come or the time is up. A long step may ask, and end early."""
        return self.signalled() or time.monotonic() > self.deadline

    def log_episode(self, score: float, **fields: Any) -> None:
        """Counts an episode that has ended, and writes its line in episodes.jsonl."""
        self.folder.append("episodes.jsonl", {"env_steps": self.env_steps, "score": score} | fields)
        self.episodes, self.score_max = self.episodes + 1, max(self.score_max, score)
        self.last_scores.append(score)

    def log_update(self, metrics: Mapping[str, Any]) -> None:
        """Counts an update, and keeps its metrics for the next line. One that is not finite ends the run."""
        self.updates += 1
        self.seconds_to_first_update = self.seconds_to_first_update or round(time.monotonic() - self.started, 2)
        self.unlogged.append({name: float(value) for name, value in metrics.items()})
        for name, value in self.unlogged[-1].items():
            if not math.isfinite(value):
                raise self.diverged(name)

    def log_metrics(self, **figures: Any) -> None:
        """Writes a line in metrics.jsonl: the counters, the mean metrics since the last line, and `figures`."""
        names = dict.fromkeys(name for metrics in self.unlogged for name in metrics)
        means = {name: float(np.mean([row[name] for row in self.unlogged if name in row])) for name in names}
        self.folder.append("metrics.jsonl", record := self.counters() | means | figures)
        self.unlogged = []
        for track in self.trackers:
            track(self.env_steps, {name: value for name, value in record.items() if isinstance(value, int | float)})

    def counters(self) -> dict[str, Any]:
        """The steps, updates, episodes and scores so far, and the wall time over every call."""
        seconds, scores = self._earlier_seconds + time.monotonic() - self.started, self.last_scores
        counts = {"env_steps": self.env_steps, "updates": self.updates, "seconds": round(seconds, 2)}
        mean = sum(scores) / len(scores) if scores else None
        return counts | {"episodes": self.episodes, "score_last100": mean, "score_max": self.score_max}

    def diverged(self, what: str) -> UserError:
        """The error to raise when `what` is no longer finite."""
        return UserError(
            f"Training diverged: {what} is not finite at update {self.updates}. No checkpoint in {self.folder.path} "
            "was replaced. Try a new run with a lower --learning-rate."
        )

    def state_dict(self) -> dict[str, Any]:
        """The counters, and the metrics that await a line."""
        return self.counters() | {"last_scores": list(self.last_scores), "unlogged": list(self.unlogged)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        self.env_steps, self.updates, self.episodes = state["env_steps"], state["updates"], state["episodes"]
        self.score_max, self.last_scores = state["score_max"], deque(state["last_scores"], 100)
        self.unlogged, self._earlier_seconds = state["unlogged"], state["seconds"]
