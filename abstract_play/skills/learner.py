"""The pure functions of learning: initial weights, Q-values, and one update with every loss."""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.optimiser import LearnerState, Params, adam_step, untrained
from abstract_play.skills.batches import Batch, Choices, Tables, Widths, decoding_terms, pad_batch
from abstract_play.skills.config import Config
from abstract_play.skills.networks import Agent
from abstract_play.skills.objective import weighted_loss
from abstract_play.skills.replay import Transitions
from abstract_play.text.capacity import power_of_two
from abstract_play.text.modules import initial_weights


def vocabulary_capacity(config: Config, words: int) -> int:
    """Rows to keep for `words` words. The packed kernel spends no time on unused ones, so there can be plenty."""
    return max(power_of_two(words), min(1024, max(128, power_of_two(config.max_vocabulary))))


def capacity_of(params: Params) -> int:
    return params["words"]["embedding"].shape[-2]


def initial_state(config: Config, seed: int, capacity: int) -> LearnerState:
    return untrained(initial_weights(_parameter_shapes(config, capacity), seed))


def grown(state: LearnerState, config: Config, seed: int, capacity: int) -> LearnerState:
    """`state`, with fresh rows up to `capacity` words."""
    if capacity <= capacity_of(state.params):
        return state

    def extend(old: Array, fresh: np.ndarray) -> np.ndarray:
        return np.array(old) if old.shape == fresh.shape else np.concatenate([old, fresh[len(old) :]])

    # Only these grow. A stored run's extra losses may have made others, which its settings alone cannot.
    trees = [
        old | {name: jax.tree.map(extend, old[name], fresh[name]) for name in old.keys() & {"words", "decoders"}}
        for old, fresh in zip(state[:3], initial_state(config, seed, capacity)[:3], strict=True)
    ]
    return LearnerState(*trees, count=state.count)  # type: ignore[misc]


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
    state, norm = adam_step(state, gradient, config.learning_rate, config.max_gradient_norm)
    return state, jnp.stack([*(values[name] for name in config.weights), norm])


def metric_names(config: Config) -> list[str]:
    return [*(f"loss_{name}" for name in config.weights), "gradient_norm"]


@lru_cache(maxsize=16)
def _parameter_shapes(config: Config, capacity: int) -> Params:
    def initialise() -> Params:
        tables = Tables(*[jnp.zeros(2, jnp.int32)] * 4)
        transitions = Transitions.zeros((2,), config.skill_width)
        batch = pad_batch(tables, transitions, decoding_terms(config.weights), 1, Widths(1, 1, 1))
        absent = {loss.name for loss in config.extra_losses if loss.function is None}
        weights = {name: weight for name, weight in config.weights.items() if name not in absent}
        weights |= {"q": 1.0}  # Acting needs the Q head even if it is not trained.
        return Agent(config, capacity).init(jax.random.key(0), batch, weights, method=weighted_loss)["params"]

    return jax.eval_shape(initialise)
