"""Behaviour cloning: makes the network a policy that plays the explorer's best trajectory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from abstract_play.dqn.learner import make_learner
from abstract_play.dqn.replay import Memory, text_store
from abstract_play.dqn.update import Model, initial_state
from abstract_play.explore.demonstrations import Demonstrations, Fit
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.policy import ClonedPolicy
from abstract_play.explore.replay_check import ReplayCheck, ReplayChecker
from abstract_play.explore.trajectories import Trajectory
from abstract_play.games.env import TextGame

_OTHER_SEEDS = 24  # Further replays when the emulator's seed is random.
_TRAJECTORIES_TO_TRY, _FRESH_STARTS = 4, 2
_SAVED = ("move_limit", "score", "taught", "failures", "explored_at_fit")


class BehaviourCloning:
    """Holds the network, and fits it to the best trajectory on request. `saved` is the agent's state, if it resumes."""

    def __init__(self, explorer: Explorer, model: Model, kernel: str, saved: dict[str, Any] | None = None) -> None:
        self._explorer, self._config, config = explorer, explorer.config, explorer.config
        self._make_learner = lambda start: make_learner(kernel, model, [config.seed], [start])
        self.memory = Memory.from_state_dict(saved["actor"]["memory"], config) if saved else Memory(text_store(config))
        self._fresh = lambda seed, words=0: initial_state(model, seed, words, self.memory.store.vector_size)
        self._learner = self._make_learner(saved["learner"] if saved else self._fresh(config.seed))
        self._game = TextGame(config.game, **config.rules(max_moves=None))
        self._other_seeds = _OTHER_SEEDS * (config.game_seed == "random")
        self.demonstrations = Demonstrations.zeros((0,))  # Of the latest fit.
        self.move_limit = 1
        self.score: int | None = None  # Of a greedy episode.
        self.taught: list[int] | None = None  # The `rank` of the trajectory that was last learnt.
        self.failures = 0  # Fits in a row that did not learn their trajectory.
        self.explored_at_fit = 0
        if saved:
            self.demonstrations = Demonstrations(**saved["actor"]["demonstrations"])
            vars(self).update({name: saved["learner"][name] for name in _SAVED})

    def demonstrations_due(self) -> int | None:
        """About how many the next fit has. None if the best trajectory has been learnt."""
        best = self._explorer.best
        return None if best is None or list(best.rank) == self.taught else (1 + self._other_seeds) * best.moves

    def fit(self, should_stop: Callable[[], bool], log: Callable[[dict[str, float]], None]) -> None:
        """Learns the best trajectory, and passes each update's metrics to `log`. A worse policy is not kept."""
        explorer, config, model = self._explorer, self._config, self._learner.model
        random = np.random.default_rng([config.seed, explorer.env_steps])
        trajectory, first, checker = self._check_best()
        seeds = [explorer.pool.draw_seed(random) for _ in range(self._other_seeds)]
        checks = [first, *(self._check(checker, seed) for seed in seeds)]
        earlier, move_limit = self._learner.host_state(), max(1, *(len(check.demonstrations) for check in checks))
        is_learnt = False
        if demonstrations := [shown for check in checks for shown in check.demonstrations]:
            fit = Fit(demonstrations, self.memory, config.batch_size, config.num_envs)
            for start in range(_FRESH_STARTS + 1):
                for metrics in fit.updates(self._learner, random, should_stop):
                    log(dict(zip(model.metric_names, metrics, strict=True)))
                if not fit.is_stuck or start == _FRESH_STARTS:
                    break
                # The Q head can settle where it no longer tells states apart. New weights learn in seconds.
                fresh = self._fresh(int(random.integers(2**31)), self._learner.vocabulary_capacity)
                self._learner = self._make_learner(fresh)
            self.demonstrations, is_learnt = fit.examples, fit.is_learnt
        policy = ClonedPolicy(self._learner, self.memory.store, config.num_envs, move_limit)
        scores = [policy.play([self._game], seed)[0]["score"] for seed in range(1 + len(seeds) // 8)]
        score, self.explored_at_fit = round(sum(scores) / len(scores)), explorer.steps["exploring"]
        # Under other seeds, chance can keep a policy that has every answer right from the trajectory's score.
        if score >= trajectory.score or (seeds and is_learnt and first.score >= trajectory.score):
            self.taught, self.failures = list(trajectory.rank), 0
        else:
            self.failures += 1
        if self.score is None or score >= self.score:
            self.move_limit, self.score = move_limit, score
        else:
            self._learner = self._make_learner(earlier)

    def state_dict(self) -> dict[str, Any]:
        """The `learner` of the agent's state: the weights, and all that the policy and the next fit depend on."""
        counts = {name: getattr(self, name) for name in _SAVED}
        return self._learner.state_dict() | counts

    def _check_best(self) -> tuple[Trajectory, ReplayCheck, ReplayChecker]:
        """The archive loses the trajectories that cannot be played with valid commands."""
        explorer = self._explorer
        for _ in range(_TRAJECTORIES_TO_TRY):
            trajectory = explorer.best
            assert trajectory is not None
            checker = ReplayChecker(explorer.pool.rig, explorer.replayer.trail(trajectory))
            explorer.steps["rehearsing"] += trajectory.moves
            result = self._check(checker, trajectory.game_seed)
            if result.score >= trajectory.score or not result.gaps:
                return trajectory, result, checker
            gap = min(result.gaps)
            explorer.forget(trajectory.game_seed, trajectory.commands[: gap.moves])
        assert trajectory is not None
        return trajectory, result, checker

    def _check(self, checker: ReplayChecker, game_seed: int) -> ReplayCheck:
        result = checker.check(self._game, game_seed, self._config.max_moves or 0)
        self._explorer.steps["rehearsing"] += result.steps
        return result
