"""The policies of S runs on the device, and the rollouts that they play in a vector environment."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium.vector import VectorEnv

from abstract_play.hints.console import ACTIONS, FRAME
from abstract_play.hints.ppo.settings import Ppo
from abstract_play.hints.ppo.update import Rollout, compiled
from abstract_play.nn.optimiser import LearnerState, stacked


class Played(NamedTuple):
    """A rollout of every run. Each array is [S, T, N], unless it says otherwise."""

    frames: np.ndarray  # [S, M, T, N / M, 84, 84]
    rollout: Rollout  # With the game's own rewards.
    terminated: np.ndarray
    starts: np.ndarray  # The start state of each step's episode.


class PpoLearner:
    """Plays and learns for S runs, each with N environments and its own random numbers."""

    def __init__(self, ppo: Ppo, states: Sequence[LearnerState], randoms: Sequence[np.random.Generator]) -> None:
        self.ppo, self.randoms, self.shape = ppo, randoms, (len(states), ppo.num_envs)
        self.state = jax.device_put(stacked(states))
        self.memory: Any = np.zeros((*self.shape, ppo.memory_size), np.float32)
        self.firsts = np.ones(self.shape, bool)
        self._act, self._update = compiled(ppo)

    def see(self, frames: np.ndarray, info: dict[str, Any]) -> None:
        """Takes what the S N environments show."""
        self._frames, self._starts = frames.reshape(*self.shape, *FRAME), info["start"].reshape(self.shape)

    def play(self, pool: VectorEnv) -> Played:
        """Plays one rollout, sampling the actions."""
        steps, memory, rows = self.ppo.rollout_steps, np.asarray(self.memory), []
        noise = np.stack([random.gumbel(size=(steps, self.shape[1], ACTIONS)) for random in self.randoms], axis=1)
        frames = np.empty(
            (self.shape[0], self.ppo.minibatches, steps, self.shape[1] // self.ppo.minibatches, *FRAME), np.uint8
        )
        at_time_outs = {}  # They are read after the rollout, so that a step waits for the device just once.
        for step in range(steps):
            frames[:, :, step] = self._frames.reshape(frames[:, :, step].shape)
            outputs, self.memory = self._act(self.state.params, self._frames, self.memory, self.firsts)
            outputs = np.asarray(outputs)
            actions = (outputs[..., :ACTIONS] + noise[step]).argmax(-1)
            shown, *outcome, info = pool.step(actions.ravel())
            rewards, terminated, truncated = (array.reshape(self.shape) for array in outcome)
            if (timed_out := truncated & ~terminated).any():
                at_time_outs[step] = self._final_outputs(info, timed_out)
            rows.append((self.firsts, actions, outputs, rewards, terminated, truncated, self._starts))
            self.firsts = terminated | truncated
            self.see(shown, info)

        columns = (np.stack(column, axis=1) for column in zip(*rows, strict=True))
        firsts, actions, outputs, rewards, terminated, truncated, starts = columns
        chosen, values = np.take_along_axis(outputs, actions[..., None], -1)[..., 0], outputs[..., -1]
        last = np.asarray(self._act(self.state.params, self._frames, self.memory, self.firsts)[0])[..., -1]
        ends = terminated | truncated
        next_values = np.where(ends, 0, np.concatenate([values[:, 1:], last[:, None]], axis=1))
        for step, final in at_time_outs.items():
            np.copyto(next_values[:, step], np.asarray(final)[..., -1], where=(truncated & ~terminated)[:, step])
        return Played(
            frames, Rollout(memory, firsts, actions, chosen, values, rewards, next_values, ends), terminated, starts
        )

    def learn(self, frames: np.ndarray, rollout: Rollout) -> np.ndarray:
        """Updates the policies, and returns `update.METRICS` for each."""
        epochs = np.tile(np.arange(self.ppo.minibatches), (self.ppo.epochs, 1))
        order = np.stack([random.permuted(epochs, axis=1).ravel() for random in self.randoms])
        self.state, metrics = self._update(self.state, frames, rollout, order)
        return np.asarray(metrics)

    def _final_outputs(self, info: dict[str, Any], timed_out: np.ndarray) -> jax.Array:
        """A time-out is no ending, so the frame at which it came keeps its value."""
        frames = self._frames.copy()
        frames[timed_out] = np.stack(info["final_obs"][timed_out.ravel()])
        return self._act(self.state.params, frames, self.memory, np.zeros(self.shape, bool))[0]
