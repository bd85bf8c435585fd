"""The named terms of the loss. Each has a `NAME_weight` in the settings, and a user's own come in `extra_losses`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.dqn.batches import Batch, decoding_terms
from abstract_play.dqn.losses import penalty, temporal_difference
from abstract_play.skills import losses
from abstract_play.skills.networks import SkillNetwork
from abstract_play.skills.settings import SkillSettings
from abstract_play.support.errors import UserError


class Features:
    """What a loss term is computed from: a batch's vectors, the bound network and the settings."""

    def __init__(self, agent: SkillNetwork, config: SkillSettings, batch: Batch, terms: list[str]) -> None:
        self.agent, self.config, self.batch, self.terms = agent, config, batch, terms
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
        trajectory = losses.trajectory_feature(self.config.trajectory, self.state, self.action, self.next_state)
        return self.agent.skill_head(self.skill), self.agent.trajectory_head(trajectory)

    @cached_property
    def skill_log_ratio(self) -> Array:
        """DIAYN's log q(z | s') - log p(z) [B]."""
        prediction = self.agent.diayn_head(self.next_state)
        return losses.skill_log_ratio(prediction, self.skill, self.config.skills == "discrete")

    @cached_property
    def decoded(self) -> dict[str, Array]:
        """The decoders' losses, Eq. 7-9, by name. They run in one loop, which is compiled once."""
        terms = decoding_terms(self.terms)
        totals = self.agent.decode(terms, self.state, self.action, self.next_state, self.batch)
        means = totals / (self.batch.target_words if self.config.likelihood == "word" else len(self.state))
        return dict(zip(terms, means, strict=True))


Term = Callable[[Features], Array]
TERMS: dict[str, Term] = {}


def term(function: Term) -> Term:
    """Registers a loss term under its function's name."""
    TERMS[function.__name__] = function
    return function


@term
def q(features: Features) -> Array:
    """Eq. 10: the temporal-difference loss, with DIAYN's bonus in the reward if that is on."""
    agent, batch, config = features.agent, features.batch, features.config
    value = agent.value(features.state, features.skill, features.action)
    next_values = agent.values(*lax.stop_gradient((features.next_state, features.commands)), batch.choices)
    reward = batch.reward + features.skill_log_ratio if config.diayn_weight else batch.reward
    error = temporal_difference(value, reward, next_values, batch.choices.valid, config.discount)
    return penalty(error, config.q_error)


@term
def informativeness(features: Features) -> Array:
    """Eq. 4: the cross-correlation of the skills' codes with the trajectories'."""
    return losses.cross_correlation(*features.codes, features.config.redundancy, features.config.normalise)


@term
def distinguishability(features: Features) -> Array:
    """Eq. 5: the uniformity of those codes."""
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
    """Table 3: the InfoNCE loss between skills and trajectories."""
    return losses.info_nce(*features.codes)


@term
def diayn(features: Features) -> Array:
    """Table 3: the loss of DIAYN's discriminator."""
    return -features.skill_log_ratio.mean()


@dataclass(frozen=True)
class Objective:
    """The `losses` of a `dqn.update.Model`. Equal settings give equal objectives, which share compiled programs."""

    config: SkillSettings

    def __call__(self, network: SkillNetwork, batch: Batch, names: list[str]) -> dict[str, Array]:
        """The value of each named term. A stored run's extra losses have no function, and are left out."""
        features = Features(network, self.config, batch, names)
        terms = TERMS | {loss.name: loss.function for loss in self.config.extra_losses}
        values = {name: jax.named_call(terms[name], name=name)(features) for name in names if terms[name] is not None}
        for name, value in values.items():
            if getattr(value, "shape", None) != ():
                raise UserError(f"The loss {name} must return one number, such as a mean, not {value}.")
        return values
