"""Turns the reward model's verdicts on a rollout into rewards. Arrays are [T, N] unless they say otherwise."""

from functools import cache
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jax import Array

from abstract_play.hints.console import ACTIONS
from abstract_play.hints.layers.compiling import jit
from abstract_play.hints.layers.modules import Weights
from abstract_play.hints.reward_model.model import RewardModel


class Steps(NamedTuple):
    """What shaping needs of a rollout."""

    actions: np.ndarray
    firsts: np.ndarray  # Whether the step is an episode's first.
    starts: np.ndarray  # The start state of its episode.
    won: np.ndarray  # Whether it reached the goal.
    terminated: np.ndarray  # That, or it cost a life.


def dense_shaping(related: np.ndarray, after_death: np.ndarray, steps: Steps, discount: float) -> np.ndarray:
    """(1 - gamma) p for each step, from R's p(related) after it. So a return is an average of p.

    An ending pays for the steps that it cuts off: the goal at p = 1, so that no detour earns more, and a lost life at
    p = `after_death`.
    """
    return np.where(steps.won, 1, (1 - discount) * related + discount * steps.terminated * after_death)


def potential_shaping(potentials: np.ndarray, before: np.ndarray, firsts: np.ndarray, discount: float) -> np.ndarray:
    """gamma Φ' - Φ for each step, from Φ after each step and `before` [N] the first (Ng et al., 1999).

    Φ is 0 before an episode's first action. As in the authors' code it is not zeroed after the last, so an episode's
    discounted shaping sums to gamma^T Φ_T.
    """
    return discount * potentials - np.where(firsts, 0, np.concatenate([before[None], potentials[:-1]]))


class ShapingParameters(NamedTuple):
    """What shaping needs of R. A checkpoint holds it, so a run does not depend on the cache once it has begun."""

    weights: Weights  # Of `RewardModel`.
    hints: np.ndarray  # [K, 128] Each hint is encoded once.
    choices: np.ndarray  # [starts, C] An episode draws its hint from the row of its start state.


class Shaper:
    """Scores a whole rollout of every environment at once, as the policy never sees its reward.

    R judges an episode's action frequencies, in which each action counts `decay` times as much as the next.
    """

    EPISODE_STATE: ClassVar[tuple[str, ...]] = ("counts", "hints")  # The attributes that a checkpoint holds.

    def __init__(self, parameters: ShapingParameters, num_envs: int, discount: float, decay: float) -> None:
        self.parameters, self.discount, self.decay = parameters, discount, decay
        # Of each environment's episode so far.
        self.counts = np.zeros((num_envs, ACTIONS), np.float32)
        self.hints = np.zeros(num_envs, np.int32)

    def shape(self, steps: Steps, random: np.random.Generator) -> tuple[np.ndarray, dict[str, float]]:
        """The shaping of each step, and a figure for the log."""
        choices = self.parameters.choices
        drawn = choices[steps.starts, random.integers(choices.shape[1], size=steps.starts.shape)]
        counts, hints = np.eye(ACTIONS, dtype=np.float32)[steps.actions], np.empty_like(drawn)
        for step, first in enumerate(steps.firsts):
            self.counts = counts[step] = counts[step] + self.decay * self.counts * ~first[:, None]
            self.hints = hints[step] = np.where(first, drawn[step], self.hints)
        return self._shape(
            steps, np.asarray(_compiled()(self.parameters.weights, counts, self.parameters.hints[hints]))
        )

    def state_dict(self) -> dict[str, Any]:
        """The parameters, and the state of each episode."""
        return {"parameters": self.parameters._asdict()} | {name: getattr(self, name) for name in self.EPISODE_STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes up the episodes of a state that `state_dict` gave."""
        for name in self.EPISODE_STATE:
            setattr(self, name, state[name])

    def _shape(self, steps: Steps, related: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        raise NotImplementedError


class DenseShaper(Shaper):
    """R's verdict is the reward, as in the slides. A lost life is paid at `refund` times the episode's mean verdict.

    With no refund the policy learns to stand in safety, and with a whole one to follow the hint to its death.
    """

    EPISODE_STATE = (*Shaper.EPISODE_STATE, "totals")

    def __init__(
        self, parameters: ShapingParameters, num_envs: int, discount: float, decay: float, refund: float
    ) -> None:
        super().__init__(parameters, num_envs, discount, decay)
        self.refund = refund
        self.totals = np.zeros((2, num_envs), np.float32)  # Each episode's sum of verdicts, and their number.

    def _shape(self, steps: Steps, related: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        totals = np.stack([related, np.ones_like(related)], axis=1)
        for step, first in enumerate(steps.firsts):
            self.totals = totals[step] = totals[step] + self.totals * ~first
        after_death = self.refund * totals[:, 0] / totals[:, 1]
        return dense_shaping(related, after_death, steps, self.discount), {"related": related.mean()}


class PotentialShaper(Shaper):
    """Φ is p(related) - p(unrelated), as in the authors' code."""

    EPISODE_STATE = (*Shaper.EPISODE_STATE, "potentials")

    def __init__(self, parameters: ShapingParameters, num_envs: int, discount: float, decay: float) -> None:
        super().__init__(parameters, num_envs, discount, decay)
        self.potentials = np.zeros(num_envs, np.float32)

    def _shape(self, steps: Steps, related: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        potentials = 2 * related - 1
        before, self.potentials = self.potentials, potentials[-1]
        return potential_shaping(potentials, before, steps.firsts, self.discount), {"potential": potentials.mean()}


@cache
def _compiled() -> Any:
    def related(weights: Weights, counts: Array, hints: Array) -> Array:
        logits: Any = RewardModel().apply({"params": weights}, counts / counts.sum(-1, keepdims=True), hints)
        return jax.nn.softmax(logits)[..., 1]

    return jit(related)
