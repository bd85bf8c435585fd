"""Chooses what each rollout is for: to explore from a cell, to bring things to a room, or to beat a high score."""

from collections.abc import Sequence, Set
from itertools import chain
from typing import NamedTuple

import numpy as np

from abstract_play.explore.archive import Archive, Selection, draw
from abstract_play.explore.features import WEIGHTY, Features, Kind, carried, kind_of, rewards
from abstract_play.explore.planning import Planner
from abstract_play.explore.plans import Leg
from abstract_play.explore.preconditions import Preconditions
from abstract_play.explore.trajectories import Trajectory, features_after
from abstract_play.explore.world_model import WorldModel

_PATIENCE, _BRIEF_PATIENCE = 15, 4  # Moves of exploring without a discovery.
_IMPROVING, _DELIVERING = 0.25, 0.2  # Shares of the rollouts. The rest explore from a cell.
_REVISING = 0.3  # Share of those that take a new route to it.
_SPLICING = 0.6  # Share of the new routes that gain more than the old.
_APPENDING = 0.4  # Share of those that cut nothing, if the limit of moves is far.
_KEEPING = 0.15  # Share of the new routes that cut every step that loses a thing for no known reason.
_MOST_DELIVERED = 5
_DOUBTS = (0.01, 0.1, 0.5)  # Each new route has one. See `Planner.justified`.


class Proposal(NamedTuple):
    """A trajectory to return to, or None for the start, and what to do from there."""

    start: Trajectory | None
    legs: Sequence[Leg] = ()
    patience: int = _PATIENCE


class Proposer:
    """Proposes the rollouts of one round."""

    def __init__(
        self, model: WorldModel, archive: Archive, preconditions: Preconditions, random: np.random.Generator
    ) -> None:
        self._model, self._archive, self._random = model, archive, random
        self._planner = Planner(model, preconditions.blame, random)
        self._kinds = kind_of(np.array(model.table.features))  # [T]
        self._has_source = np.isin(np.arange(len(self._kinds)), [*archive.shortest])  # [T]

    def propose(self, best: Trajectory | None) -> Proposal:
        """What one rollout should do."""
        archive, chance = self._archive, self._random.random()
        if best is None or not archive.by_score:
            return Proposal(None)
        if chance < _IMPROVING:
            return self._improvement(best if self._happens(0.5) else archive.select_by_score(self._random).trajectory)
        if chance < _IMPROVING + _DELIVERING and (delivery := self._delivery()):
            return delivery
        trajectory, _, lead = selection = archive.select(self._random)
        if lead is not None:
            return Proposal(trajectory, [Leg(trajectory.step.room, lead, trajectory.step.room)], _BRIEF_PATIENCE)
        if self._happens(_REVISING) or trajectory.moves > 0.9 * archive.max_moves:
            return self._approach(selection)
        return Proposal(trajectory)

    def _improvement(self, trajectory: Trajectory) -> Proposal:
        """A shorter route to the same rewards, with others spliced in. Some are moved or left out, to make room."""
        random, features = self._random, features_after(trajectory.steps())
        earned, moved = sorted(rewards(features)), []
        if earned and self._happens(0.4 * min(1, 0.3 + trajectory.moves / self._archive.max_moves)):
            moved = random.permutation(earned)[: random.geometric(0.6)].tolist()
        goals = (set(earned) - set(moved)) | (self._belongings(features) if self._happens(0.3) else set())
        additions = [(trajectory, goal) for goal in moved if self._happens(0.5)]
        if self._happens(_SPLICING):
            additions = [*self._sources(self._prizes(), features), *additions]
        return self._route(trajectory, goals, additions)._replace(patience=_BRIEF_PATIENCE)

    def _approach(self, selection: Selection, additions: Sequence[tuple[Trajectory, int]] = ()) -> Proposal:
        """A new route to a cell, which keeps what it was selected for."""
        trajectory, model = selection.trajectory, self._model
        features = features_after(trajectory.steps())
        goals = set() if selection.feature is None else {selection.feature}
        goals |= rewards(features) if self._happens(0.6) else set()
        goals |= self._belongings(features) if self._happens(0.6) else set()
        if not additions and self._happens(_SPLICING):
            rarities = (model.table.weights / np.sqrt(1 + model.gains))[: len(self._kinds)]
            rarities = np.where(self._kinds == Kind.CARRIED, 1, rarities)
            additions = self._sources(self._prizes() if self._happens(0.3) else rarities, features)
        start, legs, _ = self._route(trajectory, goals, additions)
        return Proposal(start, [*legs, Leg(trajectory.step.room, None, trajectory.step.room)])

    def _delivery(self) -> Proposal | None:
        """A route to a room, with things that have seldom been carried there."""
        model, archive, random, weights = self._model, self._archive, self._random, self._model.table.weights
        worth = np.where(self._kinds == Kind.CARRIED, 1, 0.1 * weights[: len(self._kinds)] ** 2)
        things = (
            (worth >= 0.1) & (self._kinds != Kind.ROOM) & (self._kinds != Kind.REWARD) & self._has_source
        ).nonzero()[0]
        places = ((self._kinds == Kind.ROOM) & self._has_source).nonzero()[0]
        places = places[[not archive.shortest[column].step.ends for column in places.tolist()]]
        if not (len(things) and len(places)):
            return None
        rows = [model.rooms[archive.shortest[column].step.room] for column in places.tolist()]
        novelty = worth[things] / (1 + model.surveys[np.ix_(rows, things)]) ** 2
        at = draw(random, (novelty.sum(axis=1) * weights[places]) ** 2)
        odds, count = novelty[at] * (1 + model.gains[things]) ** 0.25, int(random.integers(_MOST_DELIVERED)) + 1
        brought = random.choice(things, min(count, len(things)), replace=False, p=odds / odds.sum()).tolist()
        model.surveys[rows[at], brought] += 0.5  # It may never succeed.
        richest = archive.trajectories[rows[at], places[at]]
        base = richest if richest and self._happens(0.5) else archive.shortest[places[at]]
        return self._approach(Selection(base), [self._source(column) for column in brought])

    def _route(self, trajectory: Trajectory, goals: Set[int], additions: Sequence[tuple[Trajectory, int]]) -> Proposal:
        """Cuts what `goals` do not need from all of a trajectory or a part. Splices in each other one's feature."""
        random, planner, prefixes = self._random, self._planner, trajectory.prefixes()
        steps, doubt = [prefix.step for prefix in prefixes], random.choice(_DOUBTS)
        old = planner.justified(steps, goals, doubt)
        first, last = 0, len(old)
        # Timers and chance spoil many a change, so most are few and late.
        if additions and self._happens(_APPENDING * (1 - last / self._archive.max_moves)):
            first = last
        elif last > 4 and self._happens(0.6):
            first = int(last * random.random() ** 0.7)
            last = first + int(random.integers(3, 40)) if self._happens(0.6) else last
        recipes = [
            [leg for leg in planner.justified(source.steps(), {goal}, doubt) if leg.wanted]
            for source, goal in additions
        ]
        # Wherever a step gave away, for no known reason, a thing that a recipe needs, it is cut too.
        needed, keeps_all = {packed for leg in chain(*recipes) for packed in leg.wanted}, self._happens(_KEEPING)
        losses = [carried(step.lost) for step in steps[1:]]
        legs = [
            leg
            for at, (leg, lost) in enumerate(zip(old, losses, strict=True))
            if leg.wanted or not (first <= at < last or (lost if keeps_all else lost & needed))
        ]
        for recipe in recipes:
            legs = planner.spliced(legs, steps[0], recipe, first * self._happens(0.75))
        same = 0
        while same < min(len(legs), len(old)) and legs[same] is old[same] and not steps[same + 1].ends:
            same += 1
        return Proposal(prefixes[same], legs[same:])

    def _belongings(self, features: Features) -> set[int]:
        """The things carried, and half of the time every weighty feature."""
        weight = self._model.table.weight
        return {packed for packed in features if weight(packed) >= WEIGHTY} if self._happens(0.5) else carried(features)

    def _prizes(self) -> np.ndarray:
        """Odds [T] for the rewards, by their size. One that ends the game comes last."""
        odds, archive = np.zeros(len(self._kinds)), self._archive
        for column in ((self._kinds == Kind.REWARD) & self._has_source).nonzero()[0].tolist():
            size, _ = self._model.rewards[self._model.table.features[column]]
            odds[column] = size / (1 + archive.splices[column]) * (0.1 if archive.shortest[column].step.ends else 1)
        return odds

    def _sources(self, odds: np.ndarray, features: Features) -> list[tuple[Trajectory, int]]:
        """Draws a few features that are not among these, each with the shortest trajectory that gains it."""
        odds = odds * (self._has_source & (self._kinds != Kind.ROOM))
        odds[self._model.table.columns_of(features)] = 0
        if not (count := min(self._random.geometric(0.5), int(np.count_nonzero(odds)))):
            return []
        columns = self._random.choice(len(odds), count, replace=False, p=odds / odds.sum()).tolist()
        self._archive.splices.update(columns)
        return [self._source(column) for column in columns]

    def _source(self, column: int) -> tuple[Trajectory, int]:
        return self._archive.shortest[column], self._model.table.features[column]

    def _happens(self, chance: float) -> bool:
        return self._random.random() < chance
