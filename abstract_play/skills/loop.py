"""The host loop. The device always has an update queued, so the games, batches and logs run beside it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import jax
import numpy as np

from abstract_play.games.env import TextGame
from abstract_play.optimiser import LearnerState
from abstract_play.runs.progress import Report
from abstract_play.runs.scores import latest_mean
from abstract_play.skills import learner
from abstract_play.skills.engines import kernel_for, make_engine
from abstract_play.skills.policy import Policy, greedy_episodes
from abstract_play.skills.run import Run

_TRACED_ROUNDS = range(15, 25)  # Of this call, so after the replay has filled and the programs have compiled.


class Loop:
    """Trains runs that stand at the same step, in one engine."""

    def __init__(self, runs: Sequence[Run], saved: Sequence[dict[str, Any] | None]) -> None:
        self.runs, self.config = runs, runs[0].config
        self.actors = [run.actor for run in runs]
        self.memories = [actor.memory for actor in self.actors]
        seeds = [run.config.seed for run in runs]
        states = [
            LearnerState(**own["state"])
            if own
            else learner.initial_state(self.config, seed, learner.vocabulary_capacity(self.config, 0))
            for own, seed in zip(saved, seeds, strict=True)
        ]
        self.engine = make_engine(self.config, seeds, states)
        for own in filter(None, saved):  # The same sizes give the same programs, and so the same rounding.
            self.engine.capacities.update(own["capacities"])
        self.updates = runs[0].updates
        self._metric_names = learner.metric_names(self.config)
        self._pending: list[Callable[[], np.ndarray]] = []

    def train(self, should_stop: Callable[[], bool], report: Report) -> None:
        """Runs to the budget of steps, or until told to stop, and saves."""
        config, rounds = self.config, 0
        assert config.steps is not None
        with ExitStack() as tracing:
            while self.actors[0].env_steps < config.steps and not should_stop():
                if config.trace and rounds == _TRACED_ROUNDS.start * config.updates_per_dispatch:
                    tracing.enter_context(
                        jax.profiler.trace(self.runs[0].folder.path / "trace", create_perfetto_trace=True)
                    )
                if rounds == _TRACED_ROUNDS.stop * config.updates_per_dispatch:
                    tracing.close()
                self._round()
                rounds += 1
                if self.runs[0].is_due_to_save:
                    self._save()
                report(self.actors[0].env_steps, latest_mean(actor.scores for actor in self.actors))
        self._save()
        finished = self.actors[0].env_steps >= config.steps
        greedy = self._evaluate() if finished else [None] * len(self.runs)
        for run, score in zip(self.runs, greedy, strict=True):
            run.conclude(jax.devices()[0].device_kind, score, kernel=kernel_for(config))

    def _round(self) -> None:
        """One step of every game, beside an update on what earlier steps stored."""
        config, before = self.config, self.updates
        finished = len(self._pending)
        with jax.profiler.TraceAnnotation("dispatch_acting"):
            values = self.engine.q_values(self.memories, [actor.situations for actor in self.actors])
        steps, count = self.actors[0].env_steps, config.updates_per_dispatch
        if steps >= config.batch_size and steps // config.num_envs % count == 0:
            with jax.profiler.TraceAnnotation("dispatch_update"):
                rows = np.stack([actor.sample(count) for actor in self.actors])
                self._pending.append(self.engine.update(self.memories, [actor.replay for actor in self.actors], rows))
            self.updates += count
        with jax.profiler.TraceAnnotation("wait_for_values"):
            values_now = values()
        self._collect(finished)  # These were queued before the Q-values, so there is nothing to wait for.
        with jax.profiler.TraceAnnotation("step_games"):
            for run, own in zip(self.runs, values_now, strict=True):
                if not np.isfinite(own.max(axis=1)).all():
                    raise run.diverged("a Q-value")
                run.actor.begin_step(own)
            for run in self.runs:
                run.note_episodes(run.actor.finish_step())

        evaluating = self.updates // config.evaluate_every > before // config.evaluate_every
        if evaluating or self.updates // config.log_every > before // config.log_every:
            self._collect(len(self._pending))
            for run, score in zip(self.runs, self._evaluate() if evaluating else [None] * len(self.runs), strict=True):
                run.log(score)

    def _collect(self, count: int) -> None:
        for _ in range(count):
            for run, metrics in zip(self.runs, self._pending.pop(0)(), strict=True):
                run.note_updates(self._metric_names, metrics)

    def _evaluate(self) -> list[Any]:
        config = self.config
        assert config.actions is not None
        policy = Policy(self.engine, [memory.store for memory in self.memories])
        with ExitStack() as cleanup:
            games = [
                cleanup.enter_context(TextGame(config.game, config.actions, config.max_moves, config.game_seed))
                for _ in self.runs
            ]
            return [episode["score"] for episode in greedy_episodes(policy, games, seed=0)]

    def _save(self) -> None:
        self._collect(len(self._pending))
        for run, state in zip(self.runs, self.engine.states(), strict=True):
            run.save(learner={"state": state._asdict(), "capacities": dict(self.engine.capacities)})
