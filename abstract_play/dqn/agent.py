"""The Q-learner's host loop, and what it shares with any agent that trains a Q-network."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from sys import maxsize
from typing import Any, Self

import jax
import numpy as np

from abstract_play.dqn.actor import Actor, epsilon
from abstract_play.dqn.learner import Pending, make_learner
from abstract_play.dqn.policy import Policy
from abstract_play.dqn.replay import Memory, Situations, SkillPrior, text_store
from abstract_play.dqn.settings import QSettings
from abstract_play.dqn.transfer import load_source, transferred
from abstract_play.dqn.update import Model, initial_state
from abstract_play.games.env import TextGame
from abstract_play.games.pool import GamePool
from abstract_play.nn.cpu import use_threads
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.runs.agent import Agent
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.run import Run
from abstract_play.support.errors import UserError

_TRACED_DISPATCHES = range(15, 25)  # Of this call, so after the replay has filled and the programs have compiled.
_TEST_EPSILON = 0.1


class TextAgent(Agent):
    """Trains a `Model` on a pool of text games. Its state has a `learner`, and an `actor` with a `memory`."""

    def __init__(self, config: Any, run: Run, pool: Any) -> None:
        self.config, self.run, self.pool = config, run, pool
        self.model, self.kernel = self.model_for(config), choose_kernel(config.kernel)
        self.score_greedy: float | None = None
        if self.kernel == "packed":
            use_threads(config.threads)
        is_exact = self.kernel == "packed" or (config.dtype == "tf32" and jax.default_backend() == "cpu")
        self.dtype = "float32" if is_exact else config.dtype
        if self.dtype != config.dtype and not run.folder.describes_a_run():
            raise UserError("dtype has no effect on a CPU, except for bfloat16 with --kernel padded. Leave it out.")

    @staticmethod
    @abstractmethod
    def model_for(config: Any) -> Model:
        """The network and the losses that these settings ask for."""

    @staticmethod
    def lockstep(config: Any) -> Hashable | None:
        """See `Settings.lockstep`."""
        return None

    @classmethod
    def compile_ahead(cls, config: Any) -> None:
        """Compiles the packed kernel and its programs for batches of the usual size, without a game."""
        model = cls.model_for(config)
        with compile_cache(config.compile_cache):
            if choose_kernel(config.kernel) == "packed" and model.layout.encoder == "gru":
                learner = make_learner("packed", model, [0], [initial_state(model, 0)])
                memory = Memory(text_store(config))
                table = model.examples.zeros((config.num_envs,), model.network.skill_size)
                state, actions, skill = table.situations
                learner.q_values([memory], [Situations(state[: config.num_envs], actions, skill)])
                learner.update([memory], [table], np.zeros((1, 1, config.batch_size), np.int32))()

    def summary(self) -> dict[str, Any]:
        """The protocol, the latest greedy score and the hardware."""
        hardware = {"kernel": self.kernel, "dtype": self.dtype, "device": jax.devices()[0].device_kind}
        return {"preset": self.config.preset, "score_greedy": self.score_greedy} | self.config.rules() | hardware

    def close(self) -> None:
        """Ends the games' workers."""
        self.pool.close()


class QLearner(TextAgent):
    """DQN. The device always has an update queued, so the games, batches and logs run beside it."""

    config: QSettings
    pool: GamePool

    def __init__(self, config: QSettings, run: Run, pool: GamePool, skills: SkillPrior) -> None:
        super().__init__(config, run, pool)
        self.actor, self._tracing = Actor(config, pool, skills), ExitStack()
        if len(config.games) > 1:
            run.track_games([story.name for story in pool.jobs.stories])
        self._leader, self._index = self, 0  # The agent that holds this seed's weights, and its place among them.

    @staticmethod
    def lockstep(config: QSettings) -> Hashable | None:
        """Seeds share one update. Packed ones do not, because `vmap` would undo the packing."""
        return replace(config, seed=0, out=None) if choose_kernel(config.kernel) != "packed" else None

    def init(self) -> None:
        """Starts the episodes and draws the weights. A mistake in an extra loss shows here."""
        config, actor, trained = self.config, self.actor, None
        if config.init_from:
            trained, vocabulary = load_source(config.init_from, config)
            actor.memory = Memory(text_store(config, vocabulary))
        actor.reset()
        self.run.score_max, store = max(0, actor.top_score), actor.memory.store
        self._start: Any = initial_state(
            self.model, config.seed, len(store.word_ids) * bool(trained), store.vector_size
        )
        if trained:
            self._start = self._start._replace(params=transferred(self._start.params, trained))

    def lead(self, cohort: Sequence[Self]) -> None:
        """Puts every seed's weights in one learner."""
        seeds, starts = [agent.config.seed for agent in cohort], [agent._start for agent in cohort]
        self.learner, self._cohort = make_learner(self.kernel, self.model, seeds, starts), cohort
        self._pending, self._updates, self._steps = list[Pending](), self.run.updates, 0
        for index, agent in enumerate(cohort):
            agent._leader, agent._index, agent._start = self, index, None

    def step(self) -> None:
        """One step of every game, beside an update on what earlier steps stored."""
        config, actors = self.config, [agent.actor for agent in self._cohort]
        memories, count = [actor.memory for actor in actors], config.updates_per_dispatch
        if config.trace and self._steps == _TRACED_DISPATCHES.start * count:
            self._tracing.enter_context(jax.profiler.trace(self.run.folder.path / "trace", create_perfetto_trace=True))
        if self._steps == _TRACED_DISPATCHES.stop * count:
            self._tracing.close()
        self._steps, before, finished = self._steps + 1, self._updates, len(self._pending)

        with jax.profiler.TraceAnnotation("dispatch_acting"):
            pending_values = self.learner.q_values(memories, [actor.situations for actor in actors])
        if self.actor.env_steps >= config.batch_size and self.actor.env_steps // config.num_envs % count == 0:
            with jax.profiler.TraceAnnotation("dispatch_update"):
                rows = np.stack([actor.sample(count) for actor in actors])
                self._pending.append(self.learner.update(memories, [actor.replay.table for actor in actors], rows))
            self._updates += count
        with jax.profiler.TraceAnnotation("wait_for_values"):
            values = pending_values()
        self._collect(finished)  # These were queued before the Q-values, so there is nothing to wait for.
        with jax.profiler.TraceAnnotation("step_games"):
            for agent, its_values in zip(self._cohort, values, strict=True):
                if not np.isfinite(its_values.max(axis=1)).all():
                    raise agent.run.diverged("a Q-value")
                agent.actor.begin_step(its_values)
            for agent in self._cohort:
                episodes, run = agent.actor.finish_step(), agent.run
                run.env_steps, run.score_max = agent.actor.env_steps, max(run.score_max, agent.actor.top_score)
                for episode in episodes:
                    run.log_episode(**episode)

        evaluating = self._updates // config.evaluate_every > before // config.evaluate_every
        if evaluating or self._updates // config.log_every > before // config.log_every:
            self._collect(len(self._pending))
            for agent, score in zip(
                self._cohort, self._evaluate() if evaluating else [None] * len(actors), strict=True
            ):
                agent._log(score)

    def state_dict(self) -> dict[str, Any]:
        """Waits for the queued updates, and returns this seed's state."""
        self._leader._collect(len(self._leader._pending))
        learner = self._leader.learner.state_dict(self._index)
        return {"actor": self.actor.state_dict(), "learner": learner, "score_greedy": self.score_greedy}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        self.actor.load_state_dict(state["actor"])
        self._start, self.score_greedy = state["learner"], state["score_greedy"]
        if embedder := self.actor.memory.store.embedder:
            embedder.check()

    def summary(self) -> dict[str, Any]:
        """Evaluates a finished run, and logs a last line. That follows the checkpoint, so a resumed run replaces it."""
        self._tracing.close()
        if self is self._leader:
            is_finished = self.run.env_steps >= (self.config.steps or 0)
            self._final_scores: list[Any] = self._evaluate() if is_finished else [None] * len(self._cohort)
        figures = self._log(self._leader._final_scores[self._index])
        return self.actor.statistics() | super().summary() | {"score_test": figures.get("score_test")}

    def close(self) -> None:
        """Ends the trace and the games' workers."""
        self._tracing.close()
        super().close()

    def _collect(self, count: int) -> None:
        for _ in range(count):
            for agent, updates in zip(self._cohort, self._pending.pop(0)(), strict=True):
                for metrics in updates.tolist():
                    agent.run.log_update(dict(zip(self.model.metric_names, metrics, strict=True)))

    def _evaluate(self) -> list[Any]:
        """For each seed, the scores of a greedy episode and of the paper's test, in each game."""
        config, skills = self.config, self.actor.skills
        stores = [agent.actor.memory.store for agent in self._cohort]
        greedy, tested = (
            Policy(self.learner, stores, config.num_envs, prior) for prior in (skills, skills._replace(steps=maxsize))
        )
        found: list[dict[str, list[int]]] = [{} for _ in stores]
        for name in config.games:
            games = [TextGame(name, **config.rules()) for _ in stores]
            played = {
                "score_greedy": greedy.play(games, seed=0),
                "score_test": tested.play(games, self._updates, _TEST_EPSILON),
            }
            for metric, episodes in played.items():
                for own, episode in zip(found, episodes, strict=True):
                    own.setdefault(metric, []).append(episode["score"])
        return found

    def _log(self, evaluation: dict[str, list[int]] | None) -> dict[str, Any]:
        """Returns the figures of the line. `evaluation` is a seed's part of `_evaluate`."""
        figures = self.actor.statistics()
        if self.config.acting == "epsilon":
            figures["epsilon"] = epsilon(self.config, self.run.env_steps)
        for metric, by_game in (evaluation or {}).items():
            figures[metric] = sum(by_game) / len(by_game) if self.run.games else by_game[0]
            for scores, score in zip(self.run.games.values(), by_game, strict=False):
                scores[metric] = score
        self.score_greedy = figures.get("score_greedy", self.score_greedy)
        if self.run.unlogged:
            self.run.log_metrics(**figures)
        return figures
