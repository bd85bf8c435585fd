"""How new things are to one rollout: by the world model, and by what the rollout has seen since that was made."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from abstract_play.explore.features import code
from abstract_play.explore.rollout import Rollout
from abstract_play.explore.trajectories import Step
from abstract_play.explore.world_model import Effect

_PRIZE = 10.0  # What a reward adds to its room's attraction. A feature adds up to 1.
_LEAD = 0.5  # The same for the root of a lead's odds.
_COLUMN_BITS = 24


class Familiarity:
    """Follows a rollout's steps."""

    def __init__(self, rollout: Rollout) -> None:
        self._rollout, self._model, self._table = rollout, rollout.model, rollout.model.table
        self._at, self._features = 0, set(rollout.record.steps[0].gained)  # Where it has caught up to.
        self._had = set(self._features)  # At any time.
        self._surveyed: dict[int, set[int]] = defaultdict(set)  # By room, the features that it was surveyed with.
        self._new_weights: dict[int, float] = {}
        self._new_families: Counter[int] = Counter()
        self._local: list[int] = []

    def catch_up(self) -> float:
        """Takes in the latest steps. Returns the weight of their discoveries, where each gain of score has 1."""
        steps, worth = self._rollout.record.steps, 0.0
        for at in range(self._at + 1, len(steps)):
            step = steps[at]
            for packed in self.unheld(step.gained):
                if packed not in self._table.columns:
                    self._new_weights[packed], families = self._first_weight(packed, step)
                    self._new_families.update(families)
                    worth += self._new_weights[packed]
            worth += step.score > steps[at - 1].score and at > self._rollout.record.followed
            self._features.difference_update(step.lost)
            self._features.update(step.gained)
            self._had.update(step.gained)
        self._at = len(steps) - 1
        return worth

    def unheld(self, features: Iterable[int]) -> list[int]:
        """Those of these features that the rollout has never had."""
        return [packed for packed in features if packed not in self._had]

    def is_new(self, step: Step) -> bool:
        """Whether a step gained a feature that no earlier one has."""
        return any(packed not in self._table.columns for packed in self.unheld(step.gained))

    def note_survey(self) -> None:
        """Takes in that the valid commands are being weighed here."""
        rollout = self._rollout
        rollout.record.surveys.append(rollout.at)
        self._surveyed[rollout.sight.room] |= rollout.features
        self._local = self._model.local(rollout.sight.room, rollout.features)

    def new_pairs(self, command: str) -> dict[int, float]:
        """The codes of this command with each local feature that it has not been played with, and their weights."""
        model, seen, subject = self._model, self._rollout.record.pairs, code(command) << _COLUMN_BITS
        pairs = ((subject | column, self._table.weights[column]) for column in self._local)
        return {pair: weight for pair, weight in pairs if pair not in model.pairs and pair not in seen}

    def novelty(self, command: str, effect: Effect) -> tuple[float, float]:
        """How much a previewed command would gain that no step has, and that few have."""
        first, rare, step = 0.0, 0.0, Step(command, effect.room, 0, False, effect.gained, effect.lost)
        for packed in self.unheld(effect.gained):
            if (column := self._table.columns.get(packed)) is None:
                first += self._first_weight(packed, step)[0] ** 1.5
            else:
                rare += (self._table.weights[column] / (1 + self._model.gains[column])) ** 2
        return first, rare

    def unfamiliarity(self) -> float:
        """How little this room has been surveyed with the present features."""
        room, model = self._rollout.sight.room, self._model
        if room not in model.rooms:
            return 1.0
        features = sorted(self._rollout.features - self._surveyed[room])
        columns = self._table.columns_of(features)
        known = self._table.weights[columns] ** 2 @ (1 + model.surveys[model.rooms[room], columns]) ** -2
        return float(known) + sum(self._new_weights.get(packed, 0) ** 2 for packed in features)

    def attraction(self, rooms: Sequence[int], greed: float) -> np.ndarray:
        """For each room: how unfamiliar it is with the present features, and what can be gathered or tried there."""
        model, table, rows = self._model, self._table, [self._model.rooms[room] for room in rooms]
        columns = table.columns_of(self._rollout.features)
        unfamiliar = (1 + model.surveys[np.ix_(rows, columns)]) ** -2 @ table.weights[columns] ** 2
        prizes = table.weights**2 * np.where(table.rewards, _PRIZE, greed / _PRIZE)
        prizes[table.columns_of(self._had)] = 0
        gathered = np.bincount(model.homes, prizes, len(model.rooms))[rows]
        leads = _LEAD * np.sqrt([model.leads.get(room, 0) for room in rooms])
        return leads + unfamiliar * [model.room_promise(room) for room in rooms] + gathered + 0.01

    def _first_weight(self, packed: int, step: Step) -> tuple[float, list[int]]:
        weight, families = self._table.first_weight(packed, self._features, step, self._model.rooms)
        return weight / (1 + max((self._new_families[family] for family in families), default=0)), families
