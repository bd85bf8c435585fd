"""The agent of the `explore` preset. Steps decide when it stops exploring to clone, so a resumed run does the same."""

import time
from typing import Any

import numpy as np

from abstract_play.dqn.agent import TextAgent
from abstract_play.dqn.learner import Learner
from abstract_play.dqn.networks import QNetwork
from abstract_play.dqn.policy import Policy
from abstract_play.dqn.update import Model
from abstract_play.explore.cloning import BehaviourCloning
from abstract_play.explore.demonstrations import Demonstrations, cloning_loss
from abstract_play.explore.explorer import Explorer
from abstract_play.explore.policy import ClonedPolicy
from abstract_play.explore.settings import ExploreSettings
from abstract_play.nn.vocabulary import TextStore
from abstract_play.runs.allocator import release_freed_memory

_STEPS_A_DEMONSTRATION, _LEAST_STEPS = 30, 2000  # Of exploring, between fits, which then take a tenth of the time.
_MOST_DOUBLINGS = 3
_SECONDS_TO_COMPILE, _SECONDS_A_FIT, _SECONDS_A_DEMONSTRATION = 10.0, 5.0, 0.04


class _FitClock:
    """Guesses how long before a deadline the last fit must begin."""

    def __init__(self, num_envs: int, deadline: float) -> None:
        self._num_envs, self._deadline, self._half_time = num_envs, deadline, (time.monotonic() + deadline) / 2
        self._to_compile, self._each, self._a_round = _SECONDS_TO_COMPILE, _SECONDS_A_DEMONSTRATION, 0.0

    def note_round(self, seconds: float) -> None:
        self._a_round += (seconds - self._a_round) / 16

    def note_fit(self, seconds: float, demonstrations: int) -> None:
        beyond = seconds - self._to_compile - _SECONDS_A_FIT
        self._to_compile, self._each = 0, max(self._each, 1.5 * beyond / max(demonstrations, 100))

    def is_late(self, demonstrations: int) -> bool:
        # Each is played twice, in the replay check and in the greedy episode. One more round may come first.
        playing = self._a_round * (2 * demonstrations / self._num_envs + 2)
        needed = self._to_compile + _SECONDS_A_FIT + demonstrations * self._each + playing
        return time.monotonic() > max(self._deadline - needed, self._half_time)


class GoExplore(TextAgent):
    """Explores from an archive, and now and then clones the best trajectory, with a last fit before it stops."""

    config: ExploreSettings

    @staticmethod
    def model_for(config: ExploreSettings) -> Model:
        """The plain Q-network, whose values are trained as logits."""
        network = QNetwork(config.embedding_size, config.hidden_size, config.dtype, encoder=config.encoder)
        optimiser = config.learning_rate or 0, config.max_gradient_norm, config.max_vocabulary
        return Model(network, Demonstrations, cloning_loss, (("imitation", config.imitation_weight or 0),), *optimiser)

    @staticmethod
    def stored_policy(
        config: ExploreSettings, saved: dict[str, Any], learner: Learner, store: TextStore
    ) -> Policy | None:
        """The policy of a saved state, or None before its first fit."""
        policy = ClonedPolicy(learner, store, config.num_envs, saved["learner"]["move_limit"])
        return None if saved["score_greedy"] is None else policy

    @staticmethod
    def stored_batch(config: ExploreSettings, saved: dict[str, Any], random: np.random.Generator) -> Any:
        """A batch of demonstrations from a saved state, or None before its first fit."""
        table = Demonstrations(**saved["actor"]["demonstrations"])
        return table.take(random.integers(len(table.action), size=config.batch_size)) if len(table.action) else None

    def init(self) -> None:
        """Starts with an empty archive and an untrained network."""
        self.load_state_dict(None)

    def step(self) -> None:
        """One move in every game, after a fit if one is due."""
        run, budget = self.run, self.config.steps or 0
        due, moves = self.cloning.demonstrations_due(), self.explorer.best.moves if self.explorer.best else 0
        # A fit replays its trajectory once more than it checks it.
        steps_left = budget - run.env_steps - (due + moves if due else 0)
        explored = self.explorer.steps["exploring"] - self.cloning.explored_at_fit
        # A fit that fails is long, and is tried again. Each failure doubles the wait.
        wait = (_LEAST_STEPS + _STEPS_A_DEMONSTRATION * (due or 0)) << min(self.cloning.failures, _MOST_DOUBLINGS)
        is_late = self._clock.is_late(due or moves)
        if (steps_left <= 0 or explored >= wait or is_late) and not self._fit():
            return
        if is_late:
            run.deadline = 0  # There is no time to clone anything more that it might find.
        elif run.env_steps < budget:
            self._explore(max(steps_left, 0))
            if run.env_steps >= budget and not run.should_stop():
                self._fit()

    def state_dict(self) -> dict[str, Any]:
        """The archive, the rollouts, the demonstrations and the network. It also writes map.json."""
        cloning, actor = self.cloning, self.explorer.state_dict()
        self.run.folder.write("map.json", actor["map"])
        actor |= {"memory": cloning.memory.state_dict(), "demonstrations": cloning.demonstrations._asdict()}
        return {"actor": actor, "learner": cloning.state_dict(), "score_greedy": self.score_greedy}

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        """Takes up a state that `state_dict` gave, or starts afresh."""
        self.explorer = Explorer(self.config, self.pool.jobs)
        self.cloning = BehaviourCloning(self.explorer, self.model, self.kernel, state)
        self._clock = _FitClock(self.config.num_envs, self.run.deadline)
        if state:
            self.explorer.load_state_dict(state["actor"])
            self.score_greedy = state["score_greedy"]

    def summary(self) -> dict[str, Any]:
        """Adds the policy's own limit of moves, and whether training restored states."""
        handicaps = {"move_limit": self.cloning.move_limit, "restore": self.config.restore}
        return self._statistics() | super().summary() | handicaps

    def _explore(self, steps_left: int) -> None:
        run, explorer, started = self.run, self.explorer, time.monotonic()
        for episode in explorer.step(steps_left):
            run.log_episode(**episode)  # It has its own `env_steps`.
        run.env_steps, run.score_max = (
            explorer.env_steps,
            max(run.score_max, explorer.best.score if explorer.best else 0),
        )
        if explorer.rounds % self.config.log_every == 0:
            run.log_metrics(**self._statistics())
        self._clock.note_round(time.monotonic() - started)

    def _fit(self) -> bool:
        """False if a signal cut the fit short. It is then undone, so that a resumed run does it whole."""
        run, started = self.run, time.monotonic()
        if (due := self.cloning.demonstrations_due()) is None:
            return True
        before, logged = self.state_dict(), (run.updates, list(run.unlogged))
        self.cloning.fit(run.should_stop, run.log_update)
        if run.signalled() and time.monotonic() < run.deadline:
            self.load_state_dict(before)
            run.updates, run.unlogged = logged
            return False
        run.env_steps = self.explorer.env_steps
        self.score_greedy = self.cloning.score if run.updates else None  # Without an update there is no policy.
        run.log_metrics(**self._statistics(), **({"score_greedy": self.score_greedy} if run.updates else {}))
        release_freed_memory()
        self._clock.note_fit(time.monotonic() - started, due)
        return True

    def _statistics(self) -> dict[str, Any]:
        store = self.cloning.memory.store
        return self.explorer.statistics() | {"vocabulary": len(store.word_ids), **store.counts, **self.pool.faults}
