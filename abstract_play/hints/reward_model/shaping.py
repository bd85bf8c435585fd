"""Potential-based reward shaping (Ng et al., 1999), with the reward model's verdict as the potential."""

from functools import cache
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.hints.console import ACTIONS
from abstract_play.hints.layers import kernels
from abstract_play.hints.layers.modules import Weights
from abstract_play.hints.reward_model.model import RewardModel


def potential(logits: Array) -> Array:
    """Φ = p(related) - p(unrelated), from R's logits [..., 2] for unrelated and related."""
    unrelated, related = jnp.moveaxis(jax.nn.softmax(logits), -1, 0)
    return related - unrelated


def shaping(potentials: Array, before: Array, firsts: Array, discount: float) -> Array:
    """gamma Φ' - Φ for each step [T, N], from Φ after each step and `before` [N] the first.

    Φ is 0 before an episode's first action. As in the authors' code it is not zeroed after the last, so an episode's
    discounted shaping sums to gamma^T Φ_T.
    """
    chex.assert_equal_shape([potentials, firsts])
    previous = jnp.concatenate([before[None], potentials[:-1]])
    return discount * potentials - jnp.where(firsts, 0, previous)


class ShapingParameters(NamedTuple):
    """What shaping needs of R. A checkpoint holds it, so a run does not depend on the cache once it has begun."""

    weights: Weights  # Of `RewardModel`.
    hints: np.ndarray  # [K, 128] Each hint is encoded once.
    choices: np.ndarray  # [starts, C] An episode draws its hint from the row of its start state.


class Shaper:
    """Scores a whole rollout of every environment in one call, as the policy never sees its reward."""

    def __init__(self, parameters: ShapingParameters, num_envs: int, discount: float) -> None:
        self.parameters, self.discount = parameters, discount
        # Of each environment's episode so far.
        self.counts = np.zeros((num_envs, ACTIONS), np.float32)
        self.hints = np.zeros(num_envs, np.int32)
        self.potentials = np.zeros(num_envs, np.float32)

    def shape(
        self, actions: np.ndarray, firsts: np.ndarray, starts: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The shaping and the potential after each step. Everything is [T, N]; `starts` has each episode's state."""
        drawn = self.parameters.choices[starts, random.integers(self.parameters.choices.shape[1], size=starts.shape)]
        counts, hints = np.eye(ACTIONS, dtype=np.float32)[actions], np.empty_like(drawn)
        for step, first in enumerate(firsts):
            self.counts = counts[step] = counts[step] + self.counts * ~first[:, None]
            self.hints = hints[step] = np.where(first, drawn[step], self.hints)
        arguments = (
            self.parameters.weights,
            counts,
            self.parameters.hints[hints],
            self.potentials,
            firsts,
            self.discount,
        )
        rewards, potentials = map(np.asarray, _compiled()(*arguments))
        self.potentials = potentials[-1]
        return rewards, potentials

    def state_dict(self) -> dict[str, Any]:
        """The parameters, and each episode's hint, counts of actions and potential."""
        episodes = {"counts": self.counts, "hints": self.hints, "potentials": self.potentials}
        return {"parameters": self.parameters._asdict()} | episodes

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up the episodes of a state that `state_dict` gave."""
        self.counts, self.hints, self.potentials = state["counts"], state["hints"], state["potentials"]


def _score(weights: Weights, counts: Array, hints: Array, before: Array, firsts: Array, discount: float) -> tuple:
    logits: Any = RewardModel().apply({"params": weights}, counts / counts.sum(-1, keepdims=True), hints)
    potentials = potential(logits)
    return shaping(potentials, before, firsts, discount), potentials


@cache
def _compiled() -> Any:
    return kernels.jit(_score)
