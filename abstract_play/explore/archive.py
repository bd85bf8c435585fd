"""Go-Explore's archive. A cell is a room with one feature, or a room with a score, and keeps its best trajectories.

Whole states would be too many, and scores alone would miss the lamp left behind. Shapes use R rooms and T features.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from abstract_play.explore.feature_table import grown
from abstract_play.explore.trajectories import Trajectory
from abstract_play.explore.world_model import WorldModel

_POINT = 1000.0  # In a trajectory's merit, where a feature has its weight.
_ALL_MOVES = 100.0  # What the whole limit of moves costs there.
_BY_SCORE, _BY_LEAD = 0.3, 0.35  # Shares of the selections. The rest go by a rare feature,
_SHORTEST = 0.4  # and this share of them takes the shortest trajectory to it, not the best.


@dataclass(slots=True)
class Cell:
    """A trajectory, and how often it has been selected."""

    trajectory: Trajectory
    merit: float
    picks: int = 0


class Selection(NamedTuple):
    """A trajectory to go on from, and why."""

    trajectory: Trajectory
    feature: int | None = None
    command: str | None = None


class Archive:
    """The cells, with the counts by which one is selected."""

    def __init__(self, model: WorldModel, max_moves: int) -> None:
        self._model, self.max_moves = model, max_moves
        self.by_score: dict[tuple[int, int], Cell] = {}  # by score and room
        self.leads: dict[tuple[int, str], Cell] = {}  # Commands yet to be tried, by room. The merit is their appeal.
        self.shortest: dict[int, Trajectory] = {}  # By column: the shortest that ends by gaining the feature.
        self.splices: Counter[int] = Counter()  # By column: the times that it was spliced into a route.
        self.picks = np.zeros(256, np.int32)  # [T]
        self.merits = np.full((16, 256), -np.inf)  # [R, T]
        self.trajectories = np.full((16, 256), None)  # [R, T]

    def visit(self, trajectory: Trajectory, columns: np.ndarray) -> None:
        """Offers a trajectory to the cells of its last state, whose features have these columns."""
        model, step = self._model, trajectory.step
        for column in model.table.columns_of(step.gained):
            if column not in self.shortest or trajectory.moves < self.shortest[column].moves:
                self.shortest[column] = trajectory
        if self.merits.shape != (shape := model.surveys.shape):
            self.merits, self.trajectories = grown(self.merits, shape, -np.inf), grown(self.trajectories, shape, None)
            self.picks = grown(self.picks, shape[1:])
        if step.ends:
            return
        merit = (
            _POINT * step.score + model.table.weights[columns].sum() - _ALL_MOVES * trajectory.moves / self.max_moves
        )
        row = model.rooms[step.room]
        if len(better := columns[merit > self.merits[row, columns]]):
            self.merits[row, better], self.trajectories[row, better] = merit, trajectory
        cell = self.by_score.setdefault((step.score, step.room), Cell(trajectory, merit))
        if merit > cell.merit:
            cell.trajectory, cell.merit = trajectory, merit

    def note_lead(self, trajectory: Trajectory, command: str, appeal: float) -> None:
        """Keeps a way back to a command that promised something new."""
        if trajectory.moves >= self.max_moves:
            return
        lead = self.leads.setdefault((trajectory.step.room, command), Cell(trajectory, appeal))
        if trajectory.moves < lead.trajectory.moves:
            lead.trajectory = trajectory

    def forget(self, prefix: Trajectory) -> None:
        """Empties the cells whose trajectory begins with the same commands."""
        commands = [step.command for step in prefix.steps()]

        @cache
        def is_lost(trajectory: Trajectory | None) -> bool:
            if trajectory is None or trajectory.game_seed != prefix.game_seed:
                return False
            return [step.command for step in trajectory.steps()[: len(commands)]] == commands

        self.by_score = {key: cell for key, cell in self.by_score.items() if not is_lost(cell.trajectory)}
        self.leads = {key: cell for key, cell in self.leads.items() if not is_lost(cell.trajectory)}
        self.shortest = {column: kept for column, kept in self.shortest.items() if not is_lost(kept)}
        places = np.vectorize(is_lost, [bool])(self.trajectories)
        self.trajectories[places], self.merits[places] = None, -np.inf

    def select(self, random: np.random.Generator) -> Selection:
        """Selects a cell by a lead, a high score or a rare feature."""
        chance = random.random()
        if chance < _BY_LEAD and self.leads:
            key = [*self.leads][draw(random, np.array([lead.merit for lead in self.leads.values()]) ** 2)]
            return Selection(self.leads.pop(key).trajectory, command=key[1])
        if chance > 1 - _BY_SCORE:
            return self.select_by_score(random)
        model, kept = self._model, self.merits > -np.inf
        size = kept.shape[1]
        odds = kept.any(axis=0) * model.table.weights[:size] / (1 + self.picks + np.sqrt(model.gains[:size])) ** 2
        column = draw(random, odds)
        self.picks[column] += 1
        if random.random() < _SHORTEST and column in self.shortest and not self.shortest[column].step.ends:
            return Selection(self.shortest[column], model.table.features[column])
        rows = kept[:, column].nonzero()[0]
        ranks = np.unique(-np.round(self.merits[rows, column] / _POINT), return_inverse=True)[1]
        row = rows[draw(random, 1 / ((1 + ranks) * (1 + model.surveys[rows, column])))]
        return Selection(self.trajectories[row, column], model.table.features[column])

    def select_by_score(self, random: np.random.Generator) -> Selection:
        """Selects a cell with a high score that has seldom been selected."""
        scores, cells = zip(*((score, cell) for (score, _), cell in self.by_score.items()), strict=True)
        ranks = np.unique(np.negative(scores), return_inverse=True)[1]
        cell = cells[draw(random, 1 / ((1 + ranks) ** 2 * (1 + np.array([cell.picks for cell in cells])) ** 1.5))]
        cell.picks += 1
        return Selection(cell.trajectory)


def draw(random: np.random.Generator, weights: np.ndarray) -> int:
    """An index, with odds in proportion to `weights`."""
    totals = weights.cumsum()
    return int(np.searchsorted(totals, random.random() * totals[-1], side="right"))
