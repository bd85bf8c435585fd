"""Behaviour cloning: makes the network a policy that plays the explorer's best trajectory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import fmean, mode
from typing import Any

import numpy as np

from abstract_play.dqn.learner import make_learner
from abstract_play.dqn.replay import Memory, text_store
from abstract_play.dqn.update import Model, initial_state
from abstract_play.explore.demonstrations import Demonstrations, Fit
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.plans import Demonstration
from abstract_play.explore.policy import ClonedPolicy, History
from abstract_play.explore.replay_check import ReplayCheck
from abstract_play.games.env import TextGame

_FRESH_STARTS = 2
_GREEDY_SEEDS = 6  # Episodes that score a policy when the emulator's seed is random.
_SAVED = ("move_limit", "score", "taught", "steps_at_fit")


class BehaviourCloning:
    """Holds the network, and fits it to the best trajectory on request. `saved` is the agent's state, if it resumes."""

    def __init__(self, explorer: Explorer, model: Model, kernel: str, saved: dict[str, Any] | None = None) -> None:
        self._explorer, self._config, config = explorer, explorer.config, explorer.config
        self._make_learner = lambda start: make_learner(kernel, model, [config.seed], [start])
        self.memory = Memory.from_state_dict(saved["actor"]["memory"], config) if saved else Memory(text_store(config))
        self._fresh = lambda seed, words=0: initial_state(model, seed, words, self.memory.store.vector_size)
        self._learner = self._make_learner(saved["learner"] if saved else self._fresh(config.seed))
        self._game = TextGame(config.game, **config.rules(max_moves=None))
        self.demonstrations = Demonstrations.zeros((0,))  # Of the latest fit.
        self.move_limit = 1
        self.score: int | None = None  # Of a greedy episode.
        self.taught: list[int] | None = None  # The `rank` of the trajectory that was last learnt.
        self.steps_at_fit = 0
        if saved:
            self.demonstrations = Demonstrations(**saved["actor"]["demonstrations"])
            vars(self).update({name: saved["learner"][name] for name in _SAVED})

    @property
    def is_due(self) -> bool:
        """Whether there is a best trajectory that has not been learnt."""
        best = self._explorer.best
        return best is not None and list(best.rank) != self.taught

    def fit(
        self, should_stop: Callable[[], bool], signalled: Callable[[], bool], log: Callable[[dict[str, float]], None]
    ) -> None:
        """Learns the best trajectory, and passes each update's metrics to `log`. A worse policy is not kept."""
        explorer, config, model = self._explorer, self._config, self._learner.model
        random, is_random = np.random.default_rng([config.seed, explorer.env_steps]), config.game_seed == "random"
        episodes, shown_score = ReplayCheck(explorer, random, signalled).run()
        earlier, move_limit = self._learner.host_state(), max(1, *map(len, episodes))
        if demonstrations := _distinct(shown for episode in episodes for shown in _with_history(episode)):
            fit = Fit(demonstrations, self.memory, config.batch_size, config.num_envs)
            for start in range(_FRESH_STARTS + 1):
                for metrics in fit.updates(self._learner, random, should_stop):
                    log(dict(zip(model.metric_names, metrics, strict=True)))
                if not fit.is_stuck or start == _FRESH_STARTS:
                    break
                # The Q head can settle where it no longer tells states apart. New weights learn in seconds.
                fresh = self._fresh(int(random.integers(2**31)), self._learner.vocabulary_capacity)
                self._learner = self._make_learner(fresh)
            self.demonstrations = fit.examples
        policy = ClonedPolicy(self._learner, self.memory.store, config.num_envs, move_limit)
        played = [policy.play([self._game], seed)[0] for seed in range(_GREEDY_SEEDS if is_random else 1)]
        explorer.steps["rehearsing"] += sum(len(episode["commands"]) for episode in played)
        score, self.steps_at_fit = round(fmean(episode["score"] for episode in played)), explorer.env_steps
        # Under other seeds, chance can keep a policy that has every answer right from the score that it was shown.
        if explorer.best and (score >= shown_score or (is_random and not should_stop())):
            self.taught = list(explorer.best.rank)
        if self.score is None or score >= self.score:
            self.move_limit, self.score = move_limit, score
        else:
            self._learner = self._make_learner(earlier)

    def state_dict(self) -> dict[str, Any]:
        """The `learner` of the agent's state: the weights, and all that the policy and the next fit depend on."""
        counts = {name: getattr(self, name) for name in _SAVED}
        return self._learner.state_dict() | counts


def _with_history(episode: Iterable[Demonstration]) -> Iterator[Demonstration]:
    history = History()
    for shown in episode:
        yield shown._replace(observation=history.added_to(shown.observation))
        history.note(shown.choice)


def _distinct(demonstrations: Iterable[Demonstration]) -> list[Demonstration]:
    """One for each state, with its commonest choice. No network could learn two."""
    alike = defaultdict(list)
    for shown in demonstrations:
        alike[*shown.observation.values(), *shown.commands].append(shown)
    return [group[0]._replace(choice=mode(shown.choice for shown in group)) for group in alike.values()]
