"""The pure functions of learning: initial weights, Q-values, and one fused update with every loss."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.dqn.batches import Batch, Choices, Layout, decoding_terms, example_batch
from abstract_play.dqn.encoder_choice import kind_of
from abstract_play.dqn.networks import QNetwork
from abstract_play.nn.capacity import power_of_two
from abstract_play.nn.compiling import precision
from abstract_play.nn.encoders import Distinct
from abstract_play.nn.modules import initial_weights
from abstract_play.nn.optimiser import LearnerState, Params, adam_step, untrained
from abstract_play.nn.padded import Padded
from abstract_play.support.errors import UserError, one_line

Figures = dict[str, Array]


@dataclass(frozen=True)
class Model:
    """What the update computes. It is hashable, and equal models share their compiled programs."""

    network: QNetwork
    examples: Any  # The class of the rows in a batch, such as `Transitions`.
    losses: Callable[[Any, Batch, list[str]], tuple[Figures, Figures]]  # The named terms, and other figures to log.
    weights: tuple[tuple[str, float], ...]  # The name and weight of each term.
    learning_rate: float
    max_gradient_norm: float
    max_vocabulary: int
    spells_actions: bool = False

    @cached_property
    def layout(self) -> Layout:
        """What it needs of a batch."""
        return Layout(kind_of(self.network.encoder), (*decoding_terms(dict(self.weights)),), self.spells_actions)

    @cached_property
    def metric_names(self) -> list[str]:
        """The names of the figures that `update` returns."""
        figures = _traced(self, _capacity_for(self, 0), 1)[1]
        return [*(f"loss_{name}" for name, _ in self.weights), *sorted(figures), "gradient_norm"]

    def bind(self, params: Params) -> Any:
        """The network with these parameters."""
        return self.network.clone(vocabulary_capacity=capacity_of(params)).bind({"params": params})


def capacity_of(params: Params) -> int:
    """The words that these parameters have rows for. A network that reads no words never runs out."""
    return params["words"]["embedding"].shape[-2] if "words" in params else 2**30


def initial_state(model: Model, seed: int, words: int = 0, vector_size: int = 1) -> LearnerState:
    """Untrained weights with room for at least `words` words. `vector_size` is that of a frozen encoder's vectors."""
    shapes, network = dict(_traced(model, _capacity_for(model, words), vector_size)[0]), model.network
    if model.layout.encoder != "module":
        return untrained(initial_weights(shapes, seed))
    del shapes["encoders"]  # A module has initialisers of its own.
    texts = (Distinct(Padded(jnp.zeros((2, 4), jnp.int32), jnp.ones(2, jnp.int32))),) * 4
    init = jax.jit(lambda key: network.clone(vocabulary_capacity=1).init(key, texts, method="encode")["params"])
    encoders = jax.device_get(init(jax.random.key(seed)).get("encoders", {}))
    return untrained(initial_weights(shapes, seed) | {"encoders": encoders})


def grown(state: LearnerState, model: Model, seed: int, words: int) -> LearnerState:
    """`state`, with fresh rows if it has no room for `words` words."""
    if words <= capacity_of(state.params):
        return state

    def extend(old: Array, fresh: np.ndarray) -> np.ndarray:
        return np.array(old) if old.shape == fresh.shape else np.concatenate([old, fresh[len(old) :]])

    # Only these grow. A stored run's extra losses may have made others, which its settings alone cannot.
    shapes = _traced(model, _capacity_for(model, words), 1)[0]
    larger = untrained(initial_weights({name: shapes[name] for name in shapes.keys() & {"words", "decoders"}}, seed))
    trees = [
        old | {name: jax.tree.map(extend, old[name], fresh[name]) for name in old.keys() & fresh.keys()}
        for old, fresh in zip(state[:3], larger[:3], strict=True)
    ]
    return LearnerState(*trees, count=state.count)  # type: ignore[misc]


def q_values(model: Model, params: Params, choices: Choices) -> Array:
    """Q-values [N, A], minus infinity for padding."""
    with jax.named_scope("act"), precision(model.network.precision):
        return model.bind(params)(choices)


def loss(model: Model, params: Params, batch: Batch) -> tuple[Array, tuple[Figures, Figures]]:
    """The weighted sum of the model's terms. Then each term's value, and the other figures."""
    with precision(model.network.precision):
        terms, figures = model.losses(model.bind(params), batch, list(dict(model.weights)))
    return jnp.asarray(sum(weight * terms[name] for name, weight in model.weights)), (terms, figures)


def update(model: Model, state: LearnerState, batch: Batch) -> tuple[LearnerState, Array]:
    """One step of Adam on the clipped gradient. Also returns the figures [M] that `metric_names` names."""
    with precision(model.network.precision):  # Also for the gradients that are written out, and for the norm.
        gradient, (terms, figures) = jax.grad(loss, argnums=1, has_aux=True)(model, state.params, batch)
        state, norm = adam_step(state, gradient, model.learning_rate, model.max_gradient_norm)
    return state, jnp.stack([*(terms[name] for name, _ in model.weights), *map(figures.get, sorted(figures)), norm])


def _capacity_for(model: Model, words: int) -> int:
    """Spare rows cost the packed kernel little time, and an accelerator as much as the others."""
    usual = 1024 if jax.default_backend() == "cpu" else 512
    return max(power_of_two(words), min(usual, max(128, power_of_two(model.max_vocabulary))))


@lru_cache(maxsize=16)
def _traced(model: Model, capacity: int, vector_size: int) -> tuple[Params, Figures]:
    """The shapes of the parameters, and of the figures beside the loss terms."""

    def use_everything(network: QNetwork) -> Figures:
        batch = jax.tree.map(jnp.asarray, example_batch(model.examples, model.layout, network.skill_size, vector_size))
        _, figures = model.losses(network, batch, list(dict(model.weights)))
        if not network.has_variable("params", "q"):  # Acting needs the Q head even if it is not trained.
            network(batch.choices)
        return figures

    network = model.network.clone(vocabulary_capacity=capacity)
    figures, variables = jax.eval_shape(lambda: network.init_with_output(jax.random.key(0), method=use_everything))
    if kept := variables.keys() - {"params"}:
        raise UserError(f"The encoder keeps {min(kept)}, but an update has only parameters. Use LayerNorm, say.")
    if model.layout.encoder == "module":
        _check_module(network, variables)
    return variables["params"], figures


def _check_module(network: QNetwork, variables: Any) -> None:
    """Texts come padded to many widths, and with no random numbers."""
    texts = (Distinct(Padded(jnp.zeros((3, 8), jnp.int32), jnp.ones(3, jnp.int32))),) * 4
    try:
        jax.eval_shape(lambda variables: network.apply(variables, texts, method="encode"), variables)
    except flax.errors.FlaxError as error:
        raise UserError(
            f"The encoder must take any number of words, and draw no random numbers: {one_line(error)[:200]}"
        ) from None
