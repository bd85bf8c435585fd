"""Turns a rollout's actions into R's reward."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from abstract_play.hints import kernels, losses
from abstract_play.hints.console import ACTIONS
from abstract_play.hints.networks import Judge, Weights


class Guide(NamedTuple):
    """What shaping needs of R. A checkpoint holds it, so a run does not depend on the cache once it has begun."""

    judge: Weights
    hints: np.ndarray  # [K, 128] Each hint is encoded once.
    choices: np.ndarray  # [starts, C] An episode draws its hint from the row of its start state.


class Shaper:
    """The policy never sees its reward, so a whole rollout of every environment is scored in one call."""

    def __init__(self, guide: Guide, num_envs: int, discount: float) -> None:
        self.guide, self.discount = guide, discount
        # Of each environment's episode so far.
        self.counts = np.zeros((num_envs, ACTIONS), np.float32)
        self.hints = np.zeros(num_envs, np.int32)
        self.potentials = np.zeros(num_envs, np.float32)

    def shape(
        self, actions: np.ndarray, firsts: np.ndarray, starts: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The shaping and the potential after each step. Everything is [T, N]; `starts` has each episode's state."""
        drawn = self.guide.choices[starts, random.integers(self.guide.choices.shape[1], size=starts.shape)]
        counts, hints = np.eye(ACTIONS, dtype=np.float32)[actions], np.empty_like(drawn)
        for step, first in enumerate(firsts):
            self.counts = counts[step] = counts[step] + self.counts * ~first[:, None]
            self.hints = hints[step] = np.where(first, drawn[step], self.hints)
        arguments = self.guide.judge, counts, self.guide.hints[hints], self.potentials, firsts, self.discount
        rewards, potentials = map(np.asarray, _compiled()(*arguments))
        self.potentials = potentials[-1]
        return rewards, potentials

    def state_dict(self) -> dict[str, Any]:
        return {
            "guide": self.guide._asdict(),
            "counts": self.counts,
            "hints": self.hints,
            "potentials": self.potentials,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counts, self.hints, self.potentials = state["counts"], state["hints"], state["potentials"]


def _score(judge: Weights, counts: Array, hints: Array, before: Array, firsts: Array, discount: float) -> tuple:
    logits: Any = Judge().apply({"params": judge}, counts / counts.sum(-1, keepdims=True), hints)
    potentials = losses.potential(logits)
    return losses.shaping(potentials, before, firsts, discount), potentials


@cache
def _compiled() -> Any:
    return kernels.jit(_score)
