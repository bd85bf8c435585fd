"""Trajectories from the start of the game, as a tree of steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from abstract_play.explore.features import Features


class Step(NamedTuple):
    """A command and what it led to. The opening is a step with no command."""

    command: str
    room: int
    score: int
    ends: bool
    gained: tuple[int, ...]  # cell features
    lost: tuple[int, ...]
    news: int = 0  # 1 if only the reply showed a sign for the first time, and 2 if the room did


@dataclass(eq=False, slots=True)
class Trajectory:
    """A step, and the trajectory before it."""

    game_seed: int
    step: Step
    before: "Trajectory | None" = None
    moves: int = 0

    @property
    def score(self) -> int:
        """The score at its end."""
        return self.step.score

    @property
    def rank(self) -> tuple[int, int]:
        """Orders trajectories: a higher score is better, and then a shorter one."""
        return self.step.score, -self.moves

    def then(self, step: Step) -> "Trajectory":
        """This trajectory with one more step."""
        return Trajectory(self.game_seed, step, self, self.moves + 1)

    def prefixes(self) -> list["Trajectory"]:
        """Its first 0, 1, 2 and so on moves, up to itself."""
        found = [self]
        while (before := found[-1].before) is not None:
            found.append(before)
        return found[::-1]

    def steps(self) -> list[Step]:
        """The opening, and then each move."""
        return [prefix.step for prefix in self.prefixes()]


def features_after(steps: Iterable[Step]) -> Features:
    """The cell features at the end of a trajectory's steps."""
    features: set[int] = set()
    for step in steps:
        features.difference_update(step.lost)
        features.update(step.gained)
    return frozenset(features)
