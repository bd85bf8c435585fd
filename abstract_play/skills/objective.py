"""The named terms of the loss. Each has a `NAME_weight` in `Config`, and a user's own come in `extra_losses`."""

from collections.abc import Callable
from functools import cached_property

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.errors import UserError
from abstract_play.skills import losses
from abstract_play.skills.batches import Batch, decoding_terms
from abstract_play.skills.networks import Agent


class Features:
    """What the terms share. Each part is computed once, and only if a term asks for it."""

    def __init__(self, agent: Agent, batch: Batch, terms: list[str]) -> None:
        self.agent, self.config, self.batch, self.terms = agent, agent.config, batch, terms
        states, self.commands = agent.encode(batch.choices.texts)
        self.state, self.next_state = jnp.split(states, 2)  # [B, H] each
        self.action = self.commands[batch.action]  # [B, H]
        self.skill = batch.choices.skill  # [B, Z]
        self.reward = batch.reward  # [B]

    def head(self, name: str, outputs: int, *inputs: Array) -> Array:
        """A network of an extra loss's own, from `inputs` [B, ...] to [B, outputs]. One name shares one network."""
        return self.agent.extra_head(f"extra_{name}", outputs, *inputs)

    @cached_property
    def codes(self) -> tuple[Array, Array]:
        """The discriminator's codes [B, H] of the skill and of the trajectory."""
        trajectory = self.agent.trajectory(self.state, self.action, self.next_state)
        return self.agent.skill_head(self.skill), self.agent.trajectory_head(trajectory)

    @cached_property
    def skill_log_ratio(self) -> Array:
        prediction = self.agent.diayn_head(self.next_state)
        return losses.skill_log_ratio(prediction, self.skill, self.config.skills == "discrete")

    @cached_property
    def decoded(self) -> dict[str, Array]:
        """Eq. 7-9. The decoders run in one loop, which is compiled once."""
        terms = decoding_terms(self.terms)
        totals = self.agent.decode(terms, self.state, self.action, self.next_state, self.batch)
        means = totals / (self.batch.target_words if self.config.likelihood == "word" else len(self.state))
        return dict(zip(terms, means, strict=True))


Term = Callable[[Features], Array]
TERMS: dict[str, Term] = {}


def term(function: Term) -> Term:
    TERMS[function.__name__] = function
    return function


@term
def q(features: Features) -> Array:
    """Eq. 10."""
    agent, batch, config = features.agent, features.batch, features.config
    value = agent.q(features.state, features.skill, features.action, jnp.arange(len(batch.reward))[:, None])[:, 0]
    next_values = agent.values(*lax.stop_gradient((features.next_state, features.commands)), batch.choices)
    reward = batch.reward + features.skill_log_ratio if config.diayn_weight else batch.reward
    error = losses.temporal_difference(value, reward, next_values, batch.choices.valid, config.discount)
    return losses.penalty(error, config.q_error)


@term
def informativeness(features: Features) -> Array:
    """Eq. 4."""
    return losses.cross_correlation(*features.codes, features.config.redundancy, features.config.normalise)


@term
def distinguishability(features: Features) -> Array:
    """Eq. 5."""
    return losses.uniformity(*features.codes, features.config.pairs)


@term
def inverse(features: Features) -> Array:
    """Eq. 7: -log p(a | s, s')."""
    return features.decoded["inverse"]


@term
def recovery(features: Features) -> Array:
    """Eq. 8: -log p(a | f(a))."""
    return features.decoded["recovery"]


@term
def forward(features: Features) -> Array:
    """Eq. 9: -log p(s' | s, a)."""
    return features.decoded["forward"]


@term
def infonce(features: Features) -> Array:
    return losses.info_nce(*features.codes)


@term
def diayn(features: Features) -> Array:
    return -features.skill_log_ratio.mean()


@term
def imitation(features: Features) -> Array:
    """For transitions that stay where they are, as the examples of `explore` do."""
    agent, choices = features.agent, features.batch.choices
    chosen = agent.q(features.state, features.skill, features.action, jnp.arange(len(features.state))[:, None])[:, 0]
    return losses.imitation(chosen, agent.values(features.next_state, features.commands, choices))


def weighted_loss(agent: Agent, batch: Batch, weights: dict[str, float]) -> tuple[Array, dict[str, Array]]:
    """The weighted sum of the terms in `weights`, and each term's value. `agent` is bound to its parameters."""
    features = Features(agent, batch, list(weights))
    terms = TERMS | {loss.name: loss.function for loss in agent.config.extra_losses}
    values = {name: jax.named_call(terms[name], name=name)(features) for name in weights}
    for name, value in values.items():
        if getattr(value, "shape", None) != ():
            raise UserError(f"The loss {name} must return one number, such as a mean, not {value}.")
    return jnp.asarray(sum(weights[name] * value for name, value in values.items())), values
