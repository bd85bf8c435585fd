"""The paper's skill losses, as functions of arrays."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


def trajectory_feature(kind: str, state: Array, action: Array, next_state: Array) -> Array:
    """The feature omega [B, ...] that a skill should explain. `kind` names its parts, as "state-action" does."""
    parts = {"state": state, "action": action, "next": next_state, "difference": next_state - state}
    return jnp.concatenate([parts[name] for name in kind.split("-")], axis=-1)


def cross_correlation(skills: Array, trajectories: Array, redundancy: float, normalise: str | None) -> Array:
    """Eq. 4: sum_i (1 - C_ii)^2 + lambda sum_{i != j} C_ij^2, where C is taken along the batch of codes [B, H]."""
    chex.assert_equal_shape([skills, trajectories])
    scale = _unit_rows if normalise == "rows" else _standard_columns
    correlation = scale(skills).T @ scale(trajectories) / len(skills)
    return jnp.sum(
        jnp.where(jnp.eye(len(correlation), dtype=bool), (1 - correlation) ** 2, redundancy * correlation**2)
    )


def uniformity(skills: Array, trajectories: Array, pairs: str | None) -> Array:
    """Eq. 5: log E exp(-2 |x - y|^2), over pairs of codes [B, H] on the unit sphere."""
    chex.assert_equal_shape([skills, trajectories])
    skills, trajectories = _unit_rows(skills), _unit_rows(trajectories)

    def potential(left: Array, right: Array, where: Array | None = None) -> Array:
        return jnp.log(jnp.mean(jnp.exp(-2 * (2 - 2 * left @ right.T)), where=where))

    if pairs == "within":
        others = ~jnp.eye(len(skills), dtype=bool)
        return (potential(skills, skills, others) + potential(trajectories, trajectories, others)) / 2
    return potential(skills, trajectories)


def info_nce(skills: Array, trajectories: Array) -> Array:
    """Table 3: the mean of log E_j exp(cos(z_i, omega_j)) - cos(z_i, omega_i), at temperature 1."""
    chex.assert_equal_shape([skills, trajectories])
    similarity = _unit_rows(skills) @ _unit_rows(trajectories).T
    return jnp.mean(jnp.log(jnp.exp(similarity).mean(axis=1)) - jnp.diagonal(similarity))


def skill_log_ratio(prediction: Array, skill: Array, discrete: bool) -> Array:
    """DIAYN's log q(z | s) - log p(z) [B].

    `prediction` is logits [B, Z] for one-hot skills, or else a Gaussian's means and log deviations [B, 2Z].
    """
    size = skill.shape[1]
    chex.assert_shape(prediction, (len(skill), size if discrete else 2 * size))
    if discrete:
        return jnp.sum(jax.nn.log_softmax(prediction) * skill, axis=1) + jnp.log(size)
    mean, log_deviation = jnp.split(prediction, 2, axis=1)
    deviation = jnp.exp(jnp.clip(log_deviation, -3, 3))  # Bounds the bonus.
    return jax.scipy.stats.norm.logpdf(skill, mean, deviation).sum(axis=1) + size * jnp.log(2)


def _unit_rows(codes: Array) -> Array:
    return codes * jax.lax.rsqrt(jnp.sum(codes**2, axis=1, keepdims=True) + 1e-12)


def _standard_columns(codes: Array) -> Array:
    centred = codes - codes.mean(axis=0)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=0) + 1e-5)
