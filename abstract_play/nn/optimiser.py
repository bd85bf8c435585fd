"""A learner's weights with Adam's moments, and the clipped step that every agent takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

Params = dict[str, Any]


class LearnerState(NamedTuple):
    """The weights, and the state of Adam."""

    params: Params
    mean: Params  # Adam's moments of the gradient.
    square: Params
    count: Any  # type: ignore[assignment]  # [] Gradient steps so far.


def untrained(params: Params) -> LearnerState:
    """The state before the first step."""
    mean, square = (jax.tree.map(np.zeros_like, params) for _ in range(2))
    return LearnerState(params, mean, square, np.zeros((), np.int32))


def adam_step(
    state: LearnerState, gradient: Params, learning_rate: float, max_norm: float, epsilon: float = 1e-8
) -> tuple[LearnerState, Array]:
    """One step of Adam on the gradient, clipped to `max_norm`. Also returns its norm before that."""
    with jax.named_scope("optimiser"):
        # `optax.clip_by_global_norm` divides each entry, which XLA does in a pass of its own.
        norm = jnp.sqrt(sum(jnp.vdot(leaf, leaf) for leaf in jax.tree.leaves(gradient)))
        clip: Any = max_norm / jnp.maximum(norm, max_norm)
        optimiser = optax.chain(optax.scale(clip), optax.adam(learning_rate, eps=epsilon))
        moments = optax.tree.set(optimiser.init(state.params), count=state.count, mu=state.mean, nu=state.square)
        changes, moments = optimiser.update(gradient, moments)
        params: Any = optax.apply_updates(state.params, changes)
    mean, square, count = (optax.tree.get(moments, name) for name in ("mu", "nu", "count"))
    return LearnerState(params, mean, square, count), norm


def stacked(trees: Sequence[Any]) -> Any:
    """Trees of host arrays as one, with a leading axis of runs. Zeros extend an array that is smaller than others."""

    def stack(*leaves: np.ndarray) -> np.ndarray:
        if len(shapes := {leaf.shape for leaf in leaves}) == 1:
            return np.array(leaves)
        largest = np.max(list(shapes), axis=0)
        return np.array([np.pad(leaf, np.c_[0 * largest, largest - leaf.shape]) for leaf in leaves])

    return jax.tree.map(stack, *trees)


def unstacked(tree: Any, run: int) -> Any:
    """One run's part of a stacked tree, copied to the host: the next update writes over the device's arrays."""
    return jax.tree.map(lambda leaf: np.array(np.asarray(leaf)[run]), tree)
