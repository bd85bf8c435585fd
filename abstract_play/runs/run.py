"""One run as its agent sees it: the counters, the logs, and whether it is time to stop."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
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
        self.games: dict[str, dict[str, Any]] = {}  # Each one's own scores, if there are several.
        self._earlier_seconds = 0.0

    def track_games(self, names: Sequence[str]) -> None:
        """Keeps the scores of these games apart as well, by the `game` that each episode is logged with."""
        self.games = {name: {"episodes": 0, "score_max": None, "score_greedy": None, "last": []} for name in names}

    def should_stop(self) -> bool:
        """Whether a signal has come or the time is up. A long step may ask, and end early."""
        return self.signalled() or time.monotonic() > self.deadline

    def log_episode(self, score: float, **fields: Any) -> None:
        """Counts an episode that has ended, and writes its line in episodes.jsonl."""
        self.folder.append("episodes.jsonl", {"env_steps": self.env_steps, "score": score} | fields)
        self.episodes, self.score_max = self.episodes + 1, max(self.score_max, score)
        self.last_scores.append(score)
        if game := self.games.get(fields.get("game", "")):
            best = score if game["score_max"] is None else max(game["score_max"], score)
            game.update(episodes=game["episodes"] + 1, score_max=best, last=[*game["last"][-99:], score])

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
        self.folder.append("metrics.jsonl", record := dict[str, Any](self.counters() | means | figures))
        self.unlogged = []
        record |= {
            f"{name}/{game}": value
            for game, scores in record.get("games", {}).items()
            for name, value in scores.items()
        }
        for track in self.trackers:
            track(self.env_steps, {name: value for name, value in record.items() if isinstance(value, int | float)})

    def counters(self) -> dict[str, Any]:
        """The steps, updates, episodes and scores so far, and the wall time over every call."""
        seconds, scores = self._earlier_seconds + time.monotonic() - self.started, self.last_scores
        counts: dict[str, Any] = {"env_steps": self.env_steps, "updates": self.updates, "seconds": round(seconds, 2)}
        counts |= {"episodes": self.episodes, "score_last100": _mean(scores), "score_max": self.score_max}
        games = {
            name: {key: game[key] for key in game if key != "last"} | {"score_last100": _mean(game["last"])}
            for name, game in self.games.items()
        }
        return counts | ({"games": games} if games else {})

    def diverged(self, what: str) -> UserError:
        """The error to raise when `what` is no longer finite."""
        return UserError(
            f"Training diverged: {what} is not finite at update {self.updates}. No checkpoint in {self.folder.path} "
            "was replaced. Try a new run with a lower --learning-rate."
        )

    def state_dict(self) -> dict[str, Any]:
        """The counters, and the metrics that await a line."""
        return self.counters() | {"last_scores": list(self.last_scores), "unlogged": self.unlogged, "games": self.games}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        self.env_steps, self.updates, self.episodes = state["env_steps"], state["updates"], state["episodes"]
        self.score_max, self.last_scores = state["score_max"], deque(state["last_scores"], 100)
        self.unlogged, self._earlier_seconds = state["unlogged"], state["seconds"]
        self.games = state.get("games", {})


def _mean(scores: Sequence[float]) -> float | None:
    return sum(scores) / len(scores) if scores else None
