"""The policy that behaviour cloning gives. It reads a short history of its own episode, written as text."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from abstract_play.dqn.learner import Learner
from abstract_play.dqn.policy import Policy, View
from abstract_play.dqn.replay import SkillPrior
from abstract_play.nn.vocabulary import TextStore


class History:
    """The last two commands, and how often they have come in a row. That tells apart the rooms of a maze."""

    def __init__(self) -> None:
        self._last = ("", "")
        self._counts: Counter[tuple[str, str]] = Counter()

    def note(self, command: str) -> None:
        """Takes the command that was played."""
        self._last = self._last[1], command
        self._counts[self._last] += 1

    def added_to(self, observation: Mapping[str, str]) -> dict[str, str]:
        """The observation with the history at the end of its inventory."""
        # At the end of the shortest text, where a GRU forgets least.
        recent = " > ".join([*self._last, str(self._counts[self._last])])
        return {**observation, "inventory": f"{observation['inventory']} > {recent}"}


class ClonedPolicy(Policy):
    """Plays one game, for as many moves as it was shown, and reads its `History` with each state."""

    def __init__(self, learner: Learner, store: TextStore, width: int, move_limit: int) -> None:
        super().__init__(learner, [store], width, SkillPrior())
        self.move_limit = move_limit

    def reset(self, seed: int) -> None:
        """Starts an episode, with no history."""
        super().reset(seed)
        self._history, self._best = History(), list[str]()

    def values(self, views: Sequence[View], played: Sequence[str] = ()) -> list[np.ndarray]:
        """As `Policy.values`. Without `played`, it takes its last best command to have been played."""
        ((observation, info),) = views
        for command in played or self._best:
            self._history.note(command)
        (values,) = super().values([(self._history.added_to(observation), info)])
        self._best = [info["valid_actions"][values.argmax()] if len(values) else ""]
        return [values]
