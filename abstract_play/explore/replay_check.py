"""Replays trajectories with the commands that a policy would be offered, which turns them into demonstrations."""

from collections.abc import Callable, Sequence
from itertools import batched
from statistics import fmean
from typing import NamedTuple

import numpy as np

from abstract_play.explore.explorer import Explorer
from abstract_play.explore.features import rewards
from abstract_play.explore.planning import Planner
from abstract_play.explore.plans import Demonstration, Leg, Plan, Record
from abstract_play.explore.trajectories import Trajectory, features_after
from abstract_play.games.actions.phrases import FILLER

_TRAJECTORIES_TO_TRY, _DETOURS, _DOUBT = 4, 3, 0.05
# With a random emulator seed: the routes to compare, the seeds for each, and the seeds that the best is shown under.
_ROUTES, _TRIAL_SEEDS, _SHOWN_SEEDS = 8, 8, 24
_REPAIRS, _ROBUST = 3, 0.8  # A route is repaired while its mean is below this share of the best score.


class Interrupted(Exception):
    """A signal has come."""


class Replays(NamedTuple):
    """Episodes to learn from."""

    episodes: list[list[Demonstration]]  # each up to its best score
    score: float  # their mean


class ReplayCheck:
    """Makes demonstrations of an explorer's best trajectory."""

    def __init__(self, explorer: Explorer, random: np.random.Generator, signalled: Callable[[], bool]) -> None:
        self._explorer, self._random, self._signalled = explorer, random, signalled
        self._planner = Planner(explorer.model, explorer.preconditions.blame, random)

    @staticmethod
    def replays(explorer: Explorer) -> int:
        """How often a check usually plays a trajectory."""
        return _ROUTES * _TRIAL_SEEDS + _SHOWN_SEEDS if explorer.config.game_seed == "random" else 1

    def run(self) -> Replays:
        """Plays the episodes. Their steps count as the explorer's."""
        records = self._under_other_seeds() if self._explorer.config.game_seed == "random" else [self._own_seed()]
        peaks = [max(range(len(record.steps)), key=lambda at: record.steps[at].score) for record in records]
        episodes = [record.demonstrations[:peak] for record, peak in zip(records, peaks, strict=True)]
        return Replays(episodes, fmean(map(_score, records)))

    def _own_seed(self) -> Record:
        """The archive loses the trajectories that cannot be played with valid commands, even by another route."""
        explorer, records = self._explorer, list[Record]()
        for _ in range(_TRAJECTORIES_TO_TRY):
            best = explorer.best
            assert best is not None
            if records and max(map(_score, records)) >= best.score:
                break
            tries = self._play([(self._planner.justified(best.steps(), set()), best.game_seed)], is_strict=True)
            while _score(tries[-1]) < best.score and len(tries) <= _DETOURS:
                # The policy learns one trajectory by heart, so here it is fair to dodge bad luck.
                route, seed = (self._legs(best), best.game_seed), len(tries) - 1
                tries += self._play([route], is_strict=True, dodges=seed > 0, first_seed=seed)
            records += tries
            if _score(tries[-1]) < best.score:
                self._drop(best, tries)
        explorer.playable = max(map(_score, records))
        return max(records, key=_score)

    def _drop(self, trajectory: Trajectory, tries: Sequence[Record]) -> None:
        """Forgets a trajectory from where its replay took another turn. The archive gets the replays in its place."""
        explorer, prefixes, replayed = self._explorer, trajectory.prefixes(), tries[0].steps
        at = 0
        for at in range(1, len(prefixes)):
            old, new = prefixes[at].step, replayed[at] if at < len(replayed) else None
            if new is not None and new[:3] == old[:3]:
                continue
            if new is None or new.command != old.command:
                explorer.model.doubtful.add((prefixes[at - 1].step.room, old.command))
            if new is None or new._replace(command=old.command) != old:
                break
        explorer.forget(prefixes[at])
        for record in tries:
            explorer.learn(None, Plan(0, trajectory.game_seed), record)

    def _under_other_seeds(self) -> list[Record]:
        """The best trajectory had luck. Of several routes, it shows the one that does best on new seeds."""
        explorer, random = self._explorer, self._random
        assert explorer.best is not None
        by_rank = sorted((cell.trajectory for cell in explorer.archive.by_score.values()), key=lambda kept: kept.rank)
        by_score = [*{trajectory.score: trajectory for trajectory in [*by_rank, explorer.best]}.values()][::-1]
        routes = [self._legs(by_score[min(number**2, len(by_score) - 1)]) for number in range(_ROUTES // 2)]
        routes += [[leg for leg in legs if leg.wanted] for legs in routes]
        legs, trials = self._most_robust(routes)
        for _ in range(_REPAIRS):
            if fmean(map(_score, trials)) < _ROBUST * explorer.best.score:
                legs, trials = self._most_robust([legs, *self._repairs(legs, trials)])
        # Fewer seeds do where chance changes only the texts.
        varies = len({tuple(step.command for step in trial.steps) for trial in trials}) > 1
        seeds = [explorer.pool.draw_seed(random) for _ in range(_SHOWN_SEEDS if varies else _TRIAL_SEEDS)]
        return self._play([(legs, seed) for seed in seeds], is_strict=True)

    def _most_robust(self, routes: Sequence[list[Leg]]) -> tuple[list[Leg], list[Record]]:
        """The route with the best mean score on new seeds, and its trials. The worse half drops out halfway."""
        trials: dict[int, list[Record]] = {number: [] for number in range(len(routes))}
        for kept in (len(routes), (len(routes) + 1) // 2):
            trials = dict(sorted(trials.items(), key=lambda pair: -sum(map(_score, pair[1])))[:kept])
            seeds = [self._explorer.pool.draw_seed(self._random) for _ in range(_TRIAL_SEEDS // 2)]
            records = self._play([(routes[number], seed) for number in trials for seed in seeds], is_strict=False)
            for own, played in zip(trials.values(), batched(records, len(seeds)), strict=True):
                own += played
        best = max(trials, key=lambda number: sum(map(_score, trials[number])))
        return routes[best], trials[best]

    def _repairs(self, legs: list[Leg], trials: Sequence[Record]) -> list[list[Leg]]:
        """The route with other commands in place of the one whose failure has cost most."""
        losses, top = np.zeros(len(legs) + 1), max(map(_score, trials))
        for trial in trials:
            losses[trial.failed_legs] += top + 1 - _score(trial)
        if (at := int(losses.argmax())) == len(legs):
            return []
        room, words = legs[at].room, set((legs[at].command or "").split()[1:]).difference(FILLER)
        effects = self._explorer.model.effects.get(room, {})
        others = sorted(
            effects.keys() - {legs[at].command},
            key=lambda name: (-len(words & {*name.split()}), -effects[name].tries, name),
        )
        return [[*legs[:at], legs[at]._replace(command=name), *legs[at + 1 :]] for name in others[: _ROUTES - 1]]

    def _legs(self, trajectory: Trajectory) -> list[Leg]:
        steps = trajectory.steps()
        return self._planner.justified(steps, rewards(features_after(steps)), _DOUBT)

    def _play(
        self, routes: Sequence[tuple[Sequence[Leg], int]], is_strict: bool, dodges: bool = False, first_seed: int = 0
    ) -> list[Record]:
        explorer = self._explorer
        plans = [
            Plan(number, seed, legs=tuple(legs), max_moves=explorer.max_moves, dodges=dodges, is_strict=is_strict)
            for number, (legs, seed) in enumerate(routes, first_seed)
        ]
        if len(records := explorer.pool.run(explorer.model, plans, self._signalled)) < len(plans):
            raise Interrupted
        explorer.steps["rehearsing"] += sum(len(record.steps) - 1 for record in records if record)
        assert explorer.best is not None
        return [record or Record(explorer.best.steps()[:1]) for record in records]


def _score(record: Record) -> int:
    return max(step.score for step in record.steps)
