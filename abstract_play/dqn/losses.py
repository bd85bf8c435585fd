"""The Q loss, as functions of arrays."""

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array


def temporal_difference(value: Array, reward: Array, next_values: Array, valid: Array, discount: float) -> Array:
    """The error [B]: Q(s, z, a) - (r + gamma max Q(s', z, a')). With no valid action the game has ended."""
    chex.assert_equal_shape([value, reward])
    chex.assert_shape([next_values, valid], (len(value), None))
    best = jnp.where(valid.any(axis=1), jnp.where(valid, next_values, -jnp.inf).max(axis=1), 0)
    return value - jax.lax.stop_gradient(reward + discount * best)


def penalty(error: Array, kind: str | None) -> Array:
    """The mean squared or Huber error."""
    return jnp.mean(optax.huber_loss(error) if kind == "huber" else error**2)
