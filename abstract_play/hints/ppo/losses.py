"""Advantages and PPO's loss, as functions of arrays."""

import chex
import jax.numpy as jnp
from jax import Array, lax


def advantages(
    rewards: Array, values: Array, next_values: Array, ends: Array, discount: float, gae_lambda: float
) -> Array:
    """A_t = δ_t + gamma λ A_t+1 within an episode, where δ_t = r_t + gamma V'_t - V_t. Everything is [T, N].

    `next_values` is V', the value of what each step led to: 0 after an ending, but not after a time-out.
    `ends` marks both.
    """
    chex.assert_equal_shape([rewards, values, next_values, ends])

    def step(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        error, ended = now
        advantage = error + discount * gae_lambda * jnp.where(ended, 0, later)
        return advantage, advantage

    errors = rewards + discount * next_values - values
    return lax.scan(step, jnp.zeros_like(errors[0]), (errors, ends), reverse=True)[1]


def clipped_surrogate(log_ratios: Array, advantages: Array, clip: float) -> Array:
    """-min(r A, clip(r, 1 - ε, 1 + ε) A) for each step."""
    chex.assert_equal_shape([log_ratios, advantages])
    ratios = jnp.exp(log_ratios)
    return -jnp.minimum(ratios * advantages, jnp.clip(ratios, 1 - clip, 1 + clip) * advantages)


def entropy(log_probabilities: Array) -> Array:
    """The entropy of each distribution along the last axis."""
    return -(jnp.exp(log_probabilities) * log_probabilities).sum(-1)
