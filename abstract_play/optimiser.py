"""A learner's weights with Adam's moments, and the clipped step that every agent takes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

Params = dict[str, Any]


class LearnerState(NamedTuple):
    params: Params
    mean: Params  # Adam's moments of the gradient.
    square: Params
    count: Any  # type: ignore[assignment]  # [] Gradient steps so far.


def untrained(params: Params) -> LearnerState:
    mean, square = (jax.tree.map(np.zeros_like, params) for _ in range(2))
    return LearnerState(params, mean, square, np.zeros((), np.int32))


def adam_step(
    state: LearnerState, gradient: Params, learning_rate: float, max_norm: float, epsilon: float = 1e-8
) -> tuple[LearnerState, Array]:
    """Also returns the gradient's norm before it was clipped to `max_norm`."""
    with jax.named_scope("optimiser"):
        norm = optax.tree.norm(gradient)
        gradient = optax.tree.scale(jnp.minimum(1, max_norm / norm), gradient)
        moments = optax.ScaleByAdamState(state.count, state.mean, state.square)
        direction, adam = optax.scale_by_adam(eps=epsilon).update(gradient, moments)
        params = optax.tree.add_scale(state.params, -learning_rate, direction)
    return LearnerState(params, adam.mu, adam.nu, adam.count), norm  # type: ignore[attr-defined]
