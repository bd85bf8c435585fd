"""The scores of a run's episodes."""

from collections import deque
from collections.abc import Iterable
from typing import Any


class Scores:
    def __init__(self) -> None:
        self.episodes = self.best = 0
        self.latest: deque[int] = deque(maxlen=100)

    def see(self, score: int) -> None:
        """Takes a score from any moment of an episode."""
        self.best = max(self.best, score)

    def end_episode(self, score: int) -> None:
        self.see(score)
        self.episodes += 1
        self.latest.append(score)

    def statistics(self) -> dict[str, Any]:
        return {"episodes": self.episodes, "score_last100": latest_mean([self]), "score_max": self.best}

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": self.episodes, "last_scores": list(self.latest), "score_max": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes, self.best = state["episodes"], state["score_max"]
        self.latest = deque(state["last_scores"], self.latest.maxlen)


def latest_mean(tallies: Iterable[Scores]) -> float | None:
    scores = [score for tally in tallies for score in tally.latest]
    return sum(scores) / len(scores) if scores else None
