"""The named terms of the loss, and the intrinsic rewards.

Each has a `NAME_weight` or `NAME_bonus` in the settings. A user's own come in `extra_losses` and `intrinsic_rewards`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from abstract_play.dqn.batches import DECODER_OF, Batch, decoding_terms
from abstract_play.dqn.losses import penalty, temporal_difference
from abstract_play.skills import losses
from abstract_play.skills.networks import SkillNetwork
from abstract_play.skills.settings import SkillSettings
from abstract_play.support.errors import UserError


class Features:
    """What a loss term or a reward is computed from: a batch's vectors, the bound network and the settings."""

    def __init__(self, agent: SkillNetwork, config: SkillSettings, batch: Batch, terms: list[str]) -> None:
        self.agent, self.config, self.batch, self.terms = agent, config, batch, terms
        states, self.commands = agent.encode(batch.choices.texts)
        self.state, self.next_state = jnp.split(states, 2)  # [B, H] each
        self.action = self.commands[batch.action]  # [B, H]
        self.skill = batch.choices.skill  # [B, Z]
        self.reward = batch.reward  # [B]
        self.figures: dict[str, Array] = {}  # To log, beside the terms.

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

    def measure(self, kind: str, name: str, function: Callable[["Features"], Any], shape: tuple[int, ...]) -> Array:
        """The value of a loss or a reward. If it returns named figures as well, their means are kept."""
        result = jax.named_call(lambda: function(self), name=name)()
        value, figures = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
        if getattr(value, "shape", None) != shape or not isinstance(figures, Mapping):
            wanted = "one number for each transition" if shape else "one number, such as a mean"
            raise UserError(f"The {kind} {name} must return {wanted}, alone or with a dictionary, not {result}.")
        self.figures |= {
            f"{kind}_{name}_{key}": jnp.mean(jnp.asarray(each, jnp.float32)) for key, each in figures.items()
        }
        return value


Term = Callable[[Features], Array]
TERMS: dict[str, Term] = {}


def diayn_bonus(features: Features) -> Array:
    """Table 3: DIAYN's log q(z | s') - log p(z) [B]."""
    return features.skill_log_ratio


def inverse_bonus(features: Features) -> Array:
    """INV-DY (Yao et al., NAACL 2021): each transition's inverse-dynamics loss [B], which is Eq. 7."""
    agent, words, known = features.agent, features.batch.action_words, features.batch.known_words
    assert words is not None
    starts = agent.decoder_start("inverse", features.state, features.action, features.next_state)
    (totals,) = agent.decoders(agent.words.embedding, [DECODER_OF["inverse"]], starts[None], (words,), known, each=True)
    return totals / (words.texts.lengths[:, 0] + 1 if features.config.likelihood == "word" else 1)


BONUSES: dict[str, Term] = {"diayn": diayn_bonus, "inverse": inverse_bonus}


def term(function: Term) -> Term:
    """Registers a loss term under its function's name."""
    TERMS[function.__name__] = function
    return function


@term
def q(features: Features) -> Array:
    """Eq. 10: the temporal-difference loss, with the intrinsic rewards added to the game's."""
    agent, batch, config = features.agent, features.batch, features.config
    value = agent.value(features.state, features.skill, features.action)
    next_values = agent.values(*lax.stop_gradient((features.next_state, features.commands)), batch.choices)
    reward, bonuses = batch.reward, BONUSES | {each.name: each.function for each in config.intrinsic_rewards}
    for name, weight in config.bonuses.items():
        if function := bonuses[name]:  # A stored run's own have none.
            bonus = features.measure("reward", name, function, batch.reward.shape).astype(jnp.float32)
            reward, features.figures[f"reward_{name}"] = reward + weight * bonus, bonus.mean()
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

    def __call__(
        self, network: SkillNetwork, batch: Batch, names: list[str]
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """The value of each named term, and the other figures. A stored run's extra losses are left out."""
        features = Features(network, self.config, batch, names)
        terms = TERMS | {loss.name: loss.function for loss in self.config.extra_losses}
        return {
            name: features.measure("loss", name, terms[name], ()) for name in names if terms[name]
        }, features.figures
