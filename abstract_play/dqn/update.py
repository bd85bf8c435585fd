"""The pure functions of learning: initial weights, Q-values, and one fused update with every loss."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.dqn.batches import Batch, Choices, Tables, Widths, decoding_terms, pad_batch
from abstract_play.dqn.networks import QNetwork
from abstract_play.nn.capacity import power_of_two
from abstract_play.nn.modules import initial_weights
from abstract_play.nn.optimiser import LearnerState, Params, adam_step, untrained


@dataclass(frozen=True)
class Model:
    """What the update computes. It is hashable, and equal models share their compiled programs."""

    network: QNetwork
    examples: Any  # The class of the rows in a batch, such as `Transitions`.
    losses: Callable[[Any, Batch, list[str]], dict[str, Array]]  # The named terms, from the bound network.
    weights: tuple[tuple[str, float], ...]  # The name and weight of each term.
    learning_rate: float
    max_gradient_norm: float
    max_vocabulary: int

    @property
    def decoding_terms(self) -> list[str]:
        """The terms for which a batch needs texts to write."""
        return decoding_terms(dict(self.weights))

    @property
    def metric_names(self) -> list[str]:
        """The names of the figures that `update` returns."""
        return [*(f"loss_{name}" for name, _ in self.weights), "gradient_norm"]

    def bind(self, params: Params) -> Any:
        """The network with these parameters."""
        return self.network.clone(vocabulary_capacity=capacity_of(params)).bind({"params": params})


def capacity_of(params: Params) -> int:
    """The words that these parameters have rows for."""
    return params["words"]["embedding"].shape[-2]


def initial_state(model: Model, seed: int, words: int = 0) -> LearnerState:
    """Untrained weights with room for at least `words` words. Spare rows cost the packed kernel no time."""
    capacity = max(power_of_two(words), min(1024, max(128, power_of_two(model.max_vocabulary))))
    return untrained(initial_weights(_parameter_shapes(model, capacity), seed))


def grown(state: LearnerState, model: Model, seed: int, words: int) -> LearnerState:
    """`state`, with fresh rows if it has no room for `words` words."""
    if words <= capacity_of(state.params):
        return state

    def extend(old: Array, fresh: np.ndarray) -> np.ndarray:
        return np.array(old) if old.shape == fresh.shape else np.concatenate([old, fresh[len(old) :]])

    # Only these grow. A stored run's extra losses may have made others, which its settings alone cannot.
    trees = [
        old | {name: jax.tree.map(extend, old[name], fresh[name]) for name in old.keys() & {"words", "decoders"}}
        for old, fresh in zip(state[:3], initial_state(model, seed, words)[:3], strict=True)
    ]
    return LearnerState(*trees, count=state.count)  # type: ignore[misc]


def q_values(model: Model, params: Params, choices: Choices) -> Array:
    """Q-values [N, A], minus infinity for padding."""
    with jax.named_scope("act"):
        return model.bind(params)(choices)


def loss(model: Model, params: Params, batch: Batch) -> tuple[Array, dict[str, Array]]:
    """The weighted sum of the model's terms, and each term's value."""
    values = model.losses(model.bind(params), batch, list(dict(model.weights)))
    return jnp.asarray(sum(weight * values[name] for name, weight in model.weights)), values


def update(model: Model, state: LearnerState, batch: Batch) -> tuple[LearnerState, Array]:
    """One step of Adam on the clipped gradient. Also returns the figures [M] that `metric_names` names."""
    gradient, values = jax.grad(loss, argnums=1, has_aux=True)(model, state.params, batch)
    state, norm = adam_step(state, gradient, model.learning_rate, model.max_gradient_norm)
    return state, jnp.stack([*(values[name] for name, _ in model.weights), norm])


@lru_cache(maxsize=16)
def _parameter_shapes(model: Model, capacity: int) -> Params:
    def use_everything(network: QNetwork) -> None:
        rows = model.examples.zeros((2,), network.skill_size)
        batch = pad_batch(Tables(*[jnp.zeros(2, jnp.int32)] * 4), rows, model.decoding_terms, 1, Widths(1, 1, 1))
        model.losses(network, batch, list(dict(model.weights)))
        if not network.has_variable("params", "q"):  # Acting needs the Q head even if it is not trained.
            network(batch.choices)

    network = model.network.clone(vocabulary_capacity=capacity)
    return jax.eval_shape(lambda: network.init(jax.random.key(0), method=use_everything)["params"])
