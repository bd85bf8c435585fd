"""PPO's host loop: play a rollout, shape its rewards, and update."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from abstract_play.hints.goals import Task
from abstract_play.hints.layers.modules import Weights
from abstract_play.hints.pool import TaskPool
from abstract_play.hints.ppo.learner import PpoLearner
from abstract_play.hints.ppo.update import METRICS, Rollout, initial_state
from abstract_play.hints.reward_model.shaping import DenseShaper, PotentialShaper, Shaper, ShapingParameters, Steps
from abstract_play.nn.optimiser import LearnerState, unstacked
from abstract_play.runs.agent import Agent
from abstract_play.runs.run import Run

_UPDATES_BETWEEN_LINES = 10


class Start(NamedTuple):
    """What a method gives a new run."""

    shaping: ShapingParameters | None
    weights: Weights | None
    origins: dict[str, Any]  # For the summary: where the hints and the weights came from.


class PpoAgent(Agent):
    """Trains the policy on `task`, with the settings of `hints.config.Training`. Only a new run calls `start`."""

    def __init__(self, config: Any, run: Run, task: Task, start: Callable[[], Start], labels: dict[str, Any]) -> None:
        self.config, self.run, self.task, self._start, self._labels = config, run, task, start, labels
        self.random = np.random.default_rng(config.seed)
        self._pool: Any = None
        self._leader, self._index = self, 0  # The agent that holds this run's weights, and its place among them.

    def init(self) -> None:
        """Finds the method's hints and weights, which trains R and H unless they are cached."""
        parameters, weights, self._origins = self._start()
        self._shaper = parameters and self._new_shaper(parameters)
        self._weights, self._acting = initial_state(self.config.ppo, self.config.seed, weights), dict[str, Any]()
        self._successes, self._moves = 0, np.zeros(self.config.num_envs, int)

    def lead(self, cohort: Sequence[Self]) -> None:
        """Puts every run's environments in one pool, and its weights in one learner."""
        config, self._cohort = self.config, cohort
        for index, agent in enumerate(cohort):
            agent._leader, agent._index, agent.run.started = self, index, time.monotonic()  # R and H do not count.
        tasks: Any = [agent.task for agent in cohort]
        self._pool = TaskPool(tasks, num_envs=config.num_envs, workers=config.workers, max_moves=config.max_moves)
        self._learner = learner = PpoLearner(
            config.ppo, [agent._weights for agent in cohort], [agent.random for agent in cohort]
        )
        if self._acting:
            saved = [agent._acting for agent in cohort]
            learner.see(*self._pool.load_state_dict([env for acting in saved for env in acting["envs"]]))
            learner.memory, learner.firsts = (
                np.stack([acting[name] for acting in saved]) for name in ("memory", "firsts")
            )
        else:
            seeds = [agent.random.integers(2**63, size=config.num_envs) for agent in cohort]
            learner.see(*self._pool.reset(seed=np.concatenate(seeds).tolist()))

    def step(self) -> None:
        """One rollout and one update of every run."""
        frames, rollout, terminated, starts = self._learner.play(self._pool)
        rewards, shapings = zip(
            *(agent._rewards(*unstacked((rollout, terminated, starts), agent._index)) for agent in self._cohort),
            strict=True,
        )
        metrics = self._learner.learn(frames, rollout._replace(rewards=np.stack(rewards)))
        for agent, figures, shaping in zip(self._cohort, metrics, shapings, strict=True):
            agent.run.log_update(dict(zip(METRICS, figures, strict=True)) | shaping)
            if agent.run.updates % _UPDATES_BETWEEN_LINES == 0:
                agent.run.log_metrics(**agent._statistics())

    def state_dict(self) -> dict[str, Any]:
        """This run's weights, environments and shaping."""
        learner, index, size = self._leader._learner, self._index, self.config.num_envs
        acting = {"envs": self._leader._pool.state_dict()[index * size :][:size]}
        return {
            "learner": unstacked(learner.state, index)._asdict(),
            "acting": acting | unstacked({"memory": learner.memory, "firsts": learner.firsts}, index),
            "successes": self._successes,
            "moves": self._moves,
            "random": self.random.bit_generator.state,
            "origins": self._origins,
            "shaper": self._shaper and self._shaper.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up a state that `state_dict` gave."""
        self._weights, self._acting = LearnerState(**state["learner"]), state["acting"]
        self._successes, self._moves, self._origins = state["successes"], state["moves"].copy(), state["origins"]
        self.random.bit_generator.state, self._shaper = state["random"], None
        if saved := state["shaper"]:
            self._shaper = self._new_shaper(ShapingParameters(**saved["parameters"]))
            self._shaper.load_state_dict(saved)

    def summary(self) -> dict[str, Any]:
        """Logs a last line. That follows the checkpoint, so a resumed run replaces it."""
        if self.run.unlogged:
            self.run.log_metrics(**self._statistics())
        setting = {"task": self.task.name, "recipe": self.config.recipe, "max_moves": self.config.max_moves}
        setting |= {"device": jax.devices()[0].device_kind}
        return self._labels | setting | self._statistics() | self._origins

    def close(self) -> None:
        """Ends the emulators' workers."""
        if self._pool:
            self._pool.close()

    def _new_shaper(self, parameters: ShapingParameters) -> Shaper:
        config = self.config
        shared = parameters, config.num_envs, config.discount, config.action_decay
        if config.recipe == "released":
            return PotentialShaper(*shared)
        # SSI has no goal to keep the policy from, so there a lost life forfeits all, and it learns to survive.
        return DenseShaper(*shared, refund=config.death_refund if self.task.goal else 0)

    def _statistics(self) -> dict[str, Any]:
        return {"successes": self._successes, "success_rate": self._successes / max(self.run.episodes, 1)}

    def _rewards(self, rollout: Rollout, terminated: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, dict]:
        """Logs the episodes that have ended. Returns the rewards [T, N] to learn from, and the shaping's metrics."""
        for scores, ended, has_terminated in zip(rollout.rewards, rollout.ends, terminated, strict=True):
            self._moves += 1
            self.run.env_steps += len(ended)
            for env in np.flatnonzero(ended):
                self.run.log_episode(int(scores[env]), moves=self._moves[env], terminated=has_terminated[env])
                self._successes, self._moves[env] = self._successes + int(scores[env]), 0
        if self._shaper is None:
            return rollout.rewards, {}
        steps = Steps(rollout.actions, rollout.firsts, starts, rollout.rewards > 0, terminated)
        shaping, figures = self._shaper.shape(steps, self.random)
        return rollout.rewards + self.config.shaping_weight * shaping, figures
