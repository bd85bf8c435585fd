"""The agent of the `explore` preset. Steps decide when it stops exploring to clone, so a resumed run does the same."""

import time
from contextlib import suppress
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
from abstract_play.explore.replay_check import Interrupted, ReplayCheck
from abstract_play.explore.rollout_pool import RolloutPool
from abstract_play.explore.settings import ExploreSettings
from abstract_play.nn.vocabulary import TextStore
from abstract_play.runs.allocator import release_freed_memory

_FIRST_FIT, _GROWTH = 2000, 4  # Steps before the first fit, and the factor by which they grow before each later one.
_PAUSE = 20  # A fit also waits until the run has taken this many times its steps.
_ROUNDS_A_CHECK = 5
_SECONDS_TO_COMPILE, _SECONDS_A_FIT, _SECONDS_A_DEMONSTRATION = 10.0, 5.0, 0.1
_DEMONSTRATIONS_A_MOVE = 4  # Under random emulator seeds, where replays show distinct states.


class _FitClock:
    """Guesses how long before a deadline the last fit must begin."""

    def __init__(self, deadline: float) -> None:
        self._deadline, self._half_time = deadline, (time.monotonic() + deadline) / 2
        self._to_compile, self._each = _SECONDS_TO_COMPILE, _SECONDS_A_DEMONSTRATION

    def note_fit(self, seconds: float, demonstrations: int) -> None:
        beyond = seconds - self._to_compile - _SECONDS_A_FIT
        self._to_compile, self._each = 0, max(self._each, 1.5 * beyond / max(demonstrations, 100))

    def is_late(self, demonstrations: int) -> bool:
        needed = self._to_compile + _SECONDS_A_FIT + demonstrations * self._each
        return time.monotonic() > max(self._deadline - needed, self._half_time)


class GoExplore(TextAgent):
    """Explores from an archive, and now and then clones the best trajectory, with a last fit before it stops."""

    config: ExploreSettings
    pool: RolloutPool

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
        """One round of rollouts, after a fit if one is due."""
        run, budget = self.run, self.config.steps or 0
        # The last fit's steps are kept back. Under the paper's protocol that is the most that it can take.
        replays, moves = ReplayCheck.replays(self.explorer) + 1, self._moves()
        steps_left = budget - run.env_steps - replays * (self.explorer.max_moves if self.config.protocol else moves)
        due = max(_FIRST_FIT, _GROWTH * self.cloning.steps_at_fit, _PAUSE * replays * moves)
        is_time = run.env_steps >= due and steps_left > budget / 2
        is_late = self._is_late()
        if (steps_left <= 0 or is_time or is_late) and not self._fit():
            return
        if is_late:
            run.deadline = 0  # There is no time to clone anything more that it might find.
        elif run.env_steps < budget:
            self._explore(steps_left if steps_left > 0 else budget - run.env_steps)
            # A slow rollout can end after the deadline.
            is_last_chance = self.score_greedy is None if run.should_stop() else run.env_steps >= budget
            if is_last_chance and not run.signalled():
                self._fit()

    def state_dict(self) -> dict[str, Any]:
        """The explorer, the demonstrations and the network. It also writes map.json."""
        cloning, actor = self.cloning, self.explorer.state_dict()
        self.run.folder.write("map.json", self.explorer.model.room_map())
        actor |= {"memory": cloning.memory.state_dict(), "demonstrations": cloning.demonstrations._asdict()}
        return {"actor": actor, "learner": cloning.state_dict(), "score_greedy": self.score_greedy}

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        """Takes up a state that `state_dict` gave, or starts afresh."""
        self.explorer = Explorer(self.config, self.pool)
        self.cloning = BehaviourCloning(self.explorer, self.model, self.kernel, state)
        self._clock = _FitClock(self.run.deadline)
        if state:
            self.explorer.load_state_dict(state["actor"])
            self.score_greedy = state["score_greedy"]

    def summary(self) -> dict[str, Any]:
        """Adds the policy's own limit of moves, and whether training restored states."""
        handicaps = {"move_limit": self.cloning.move_limit, "restore": self.config.restore}
        return self._statistics() | super().summary() | handicaps

    def _moves(self) -> int:
        return self.explorer.best.moves if self.explorer.best else 0

    def _demonstrations(self) -> int:
        return self._moves() * (_DEMONSTRATIONS_A_MOVE if self.config.game_seed == "random" else 1)

    def _is_late(self) -> bool:
        return self._clock.is_late(self._demonstrations())

    def _explore(self, most_steps: int) -> None:
        run, explorer, lines = self.run, self.explorer, self.run.env_steps // self._steps_a_line
        for episode in (episodes := explorer.step(most_steps, run.signalled, self._is_late)):
            run.log_episode(**episode)  # It has its own `env_steps`.
        # Where routes have failed the check before, one that would fail must not hold the archive until the next fit.
        is_doubted = explorer.dropped and explorer.best and explorer.best.score > explorer.playable
        if is_doubted and episodes and explorer.rounds % _ROUNDS_A_CHECK == 0 and not self.config.protocol:
            ReplayCheck(explorer, explorer.random, bool).run()
        run.env_steps = explorer.env_steps
        run.score_max = max(run.score_max, explorer.best.score if explorer.best else 0)
        if run.env_steps // self._steps_a_line > lines:
            run.log_metrics(**self._statistics())

    @property
    def _steps_a_line(self) -> int:
        return self.config.log_every * self.config.num_envs

    def _fit(self) -> bool:
        """False if a signal cut the fit short. It is then undone, so that a resumed run does it whole."""
        run, started, due = self.run, time.monotonic(), self._demonstrations()
        is_over_budget = run.env_steps + 2 * self._moves() > (self.config.steps or 0)
        if not self.cloning.is_due or (self.config.protocol and is_over_budget):
            return True
        before, logged = self.state_dict(), (run.updates, list(run.unlogged))
        with suppress(Interrupted):
            # Only a signal stops the first fit, as the run would otherwise end without a policy.
            should_stop = run.signalled if self.score_greedy is None else run.should_stop
            self.cloning.fit(should_stop, run.signalled, run.log_update)
        if run.signalled():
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
