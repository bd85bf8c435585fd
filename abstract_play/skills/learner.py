"""The pure functions of learning: initial weights, Q-values, and one update with every loss."""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from abstract_play.skills.batches import Batch, Choices, Tables, Widths, decoding_terms, pad_batch
from abstract_play.skills.config import Config
from abstract_play.skills.networks import Agent
from abstract_play.skills.objective import weighted_loss
from abstract_play.skills.replay import Transitions
from abstract_play.text.capacity import power_of_two
from abstract_play.text.modules import initial_weights

Params = dict[str, Any]


class LearnerState(NamedTuple):
    params: Params
    mean: Params  # Adam's moments of the gradient.
    square: Params
    count: Any  # [] Updates so far.


def vocabulary_capacity(config: Config, words: int) -> int:
    """Rows to keep for `words` words. The packed kernel spends no time on unused ones, so there can be plenty."""
    return max(power_of_two(words), min(1024, max(128, power_of_two(config.max_vocabulary))))


def capacity_of(params: Params) -> int:
    return params["words"]["embedding"].shape[-2]


def initial_state(config: Config, seed: int, capacity: int) -> LearnerState:
    params = initial_weights(_parameter_shapes(config, capacity), seed)
    return LearnerState(params, *(jax.tree.map(np.zeros_like, params) for _ in range(2)), np.zeros((), np.int32))  # type: ignore[call-arg]


def grown(state: LearnerState, config: Config, seed: int, capacity: int) -> LearnerState:
    """`state`, with fresh rows up to `capacity` words."""
    if capacity <= capacity_of(state.params):
        return state

    def extend(old: Array, fresh: np.ndarray) -> np.ndarray:
        return np.array(old) if old.shape == fresh.shape else np.concatenate([old, fresh[len(old) :]])

    return jax.tree.map(extend, state, initial_state(config, seed, capacity))


def q_values(config: Config, params: Params, choices: Choices) -> Array:
    """Q-values [N, A], minus infinity for padding."""
    with jax.named_scope("act"):
        return jnp.asarray(Agent(config, capacity_of(params)).apply({"params": params}, choices))


def loss(config: Config, weights: dict[str, float], params: Params, batch: Batch) -> tuple[Array, dict[str, Array]]:
    """The weighted sum of the terms in `weights`, and each term's value."""
    return weighted_loss(Agent(config, capacity_of(params)).bind({"params": params}), batch, weights)


def update(config: Config, state: LearnerState, batch: Batch) -> tuple[LearnerState, Array]:
    """One step of Adam on the clipped gradient. Also returns the figures that `metric_names` names."""
    gradient, values = jax.grad(loss, argnums=2, has_aux=True)(config, config.weights, state.params, batch)
    assert config.learning_rate is not None
    with jax.named_scope("optimiser"):
        norm = optax.tree.norm(gradient)
        gradient = optax.tree.scale(jnp.minimum(1, config.max_gradient_norm / norm), gradient)
        moments = optax.ScaleByAdamState(state.count, state.mean, state.square)
        direction, adam = optax.scale_by_adam().update(gradient, moments)
        params = optax.tree.add_scale(state.params, -config.learning_rate, direction)
    metrics = jnp.stack([*(values[name] for name in config.weights), norm])
    return LearnerState(params, adam.mu, adam.nu, adam.count), metrics  # type: ignore[attr-defined]


def metric_names(config: Config) -> list[str]:
    return [*(f"loss_{name}" for name in config.weights), "gradient_norm"]


@lru_cache(maxsize=16)
def _parameter_shapes(config: Config, capacity: int) -> Params:
    def initialise() -> Params:
        tables = Tables(*[jnp.zeros(2, jnp.int32)] * 4)
        transitions = Transitions.zeros((2,), config.skill_width)
        batch = pad_batch(tables, transitions, decoding_terms(config.weights), 1, Widths(1, 1, 1))
        weights = config.weights | {"q": 1.0}  # Acting needs the Q head even if it is not trained.
        return Agent(config, capacity).init(jax.random.key(0), batch, weights, method=weighted_loss)["params"]

    return jax.eval_shape(initialise)
