"""The settings of the skills and of the loss terms. Importing this module does not import JAX."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from abstract_play.dqn.encoder_choice import kind_of
from abstract_play.dqn.settings import QSettings
from abstract_play.skills.extra_losses import checked_losses
from abstract_play.support.errors import UserError

_SKILL_TERMS = {"bottleneck": ("informativeness", "distinguishability"), "infonce": ("infonce",), "diayn": ("diayn",)}
_DECODING_TERMS = ("inverse", "recovery", "forward")
_READ_BY_TERMS = {
    "q": "q_error discount",
    "informativeness": "redundancy normalise",
    "distinguishability": "pairs",
    "informativeness distinguishability infonce": "trajectory",
    "inverse recovery forward": "likelihood",
}


@dataclass(frozen=True, kw_only=True)
class RewardSettings(QSettings):
    """Intrinsic rewards. They enter the Q loss, and never a score. `explore` reads none of these."""

    diayn_bonus: float | None = None
    """Weight of DIAYN's log q(z | s') - log p(z): 1 where its loss is on."""
    inverse_bonus: float | None = None
    """Weight of each transition's inverse-dynamics loss: 1 for inv-dy."""
    intrinsic_rewards: Any = ()
    """Bonuses of your own, each with its weight, as in {surprise: 0.1}. Each is a function of `Features`."""

    RANGES: ClassVar = QSettings.RANGES | dict.fromkeys(("diayn_bonus", "inverse_bonus"), (0, math.inf))

    def __post_init__(self) -> None:
        super().__post_init__()
        rewards = checked_losses(self.intrinsic_rewards, ("diayn", "inverse"), "intrinsic_rewards")
        object.__setattr__(self, "intrinsic_rewards", rewards)

    @property
    def bonuses(self) -> dict[str, float]:
        """The weight of each intrinsic reward that is on, in resolved settings."""
        built_in = {"diayn": self.diayn_bonus, "inverse": self.inverse_bonus}
        users = {reward.name: reward.weight for reward in self.intrinsic_rewards}
        return {name: weight for name, weight in built_in.items() if weight} | users


@dataclass(frozen=True, kw_only=True)
class SkillSettings(RewardSettings):
    """The skills, and the terms of the loss. `explore` reads none of these."""

    skills: Literal["continuous", "discrete", "none"] | None = None
    """Skills are uniform on [-1, 1]^size, one-hot, or absent."""
    skill_size: int = 8
    """Dimensions of a skill."""
    skill_steps: int = 5
    """Moves after which a new skill is drawn."""
    skill_objective: Literal["bottleneck", "infonce", "diayn"] = "bottleneck"
    """Which skill losses have weight 1 by default: Eq. 4 and 5, InfoNCE, or DIAYN."""
    trajectory: Literal["difference", "state-action", "state-action-next", "difference-action"] = "difference"
    """What a skill is compared with: s' - s, [s; a], [s; a; s'] or [s' - s; a]."""
    q_weight: float | None = None
    """Weight of the Q loss (Eq. 10)."""
    informativeness_weight: float | None = None
    """Weight of the cross-correlation loss (Eq. 4)."""
    distinguishability_weight: float | None = None
    """Weight of the uniformity loss (Eq. 5)."""
    inverse_weight: float | None = None
    """Weight of inverse dynamics (Eq. 7)."""
    recovery_weight: float | None = None
    """Weight of the action's self-recovery (Eq. 8)."""
    forward_weight: float | None = None
    """Weight of forward dynamics (Eq. 9)."""
    infonce_weight: float | None = None
    """Weight of the InfoNCE loss between skills and trajectories."""
    diayn_weight: float | None = None
    """Weight of DIAYN's discriminator loss."""
    extra_losses: Any = ()
    """Losses of your own, each with its weight, as in {smoothness: 0.1}. Each is a function of `Features`."""
    redundancy: float = 0.005
    """Lambda in Eq. 4: the weight of the off-diagonal correlations."""
    normalise: Literal["features", "rows"] | None = None
    """In Eq. 4, standardise each feature over the batch, or scale each row to unit length."""
    pairs: Literal["across", "within"] | None = None
    """In Eq. 5, pair skills with trajectories, or pair within each of the two sets."""
    likelihood: Literal["word", "text"] = "word"
    """Average Eq. 7-9 over words, as the authors' code does, or over transitions (whole texts)."""

    AGENT = "skills"
    RANGES: ClassVar = RewardSettings.RANGES | {"skill_size": (1, 8192), "redundancy": (0, math.inf)}

    def __post_init__(self) -> None:
        super().__post_init__()
        built_in = [name.removesuffix("_weight") for name in vars(self) if name.endswith("_weight")]
        object.__setattr__(self, "extra_losses", checked_losses(self.extra_losses, taken=[*built_in, "all"]))

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each loss term that is on, in resolved settings."""
        built_in = {
            name.removesuffix("_weight"): value
            for name, value in vars(self).items()
            if name.endswith("_weight") and value
        }
        return built_in | {loss.name: loss.weight for loss in self.extra_losses}

    def skill_weights(self, has_skills: bool) -> dict[str, float]:
        """The default weights of the skill terms: 1 for those of `skill_objective`. Without skills, none may be on."""
        weights = {
            f"{term}_weight": float(has_skills and objective == self.skill_objective)
            for objective, terms in _SKILL_TERMS.items()
            for term in terms
        }
        for name in () if has_skills else weights:
            if getattr(self, name):
                raise UserError(f"{name} needs skills: set skills to continuous or discrete")
        diayn = weights["diayn_weight"] if self.diayn_weight is None else self.diayn_weight
        return weights | {"diayn_bonus": float(diayn > 0)}

    def idle_settings(self) -> dict[str, str]:
        """The settings that the way of acting, the skills and the active losses leave without effect."""
        rules = [
            (self.acting != "softmax", "with acting=epsilon", "temperature"),
            (self.acting == "softmax", "with acting=softmax", "final_epsilon epsilon_steps"),
            (self.final_epsilon == 1, "with final_epsilon=1", "epsilon_steps"),
            (self.skills == "none", "with skills=none", "skill_size skill_steps skill_objective"),
        ]
        rules += [
            ("q" not in self.weights, "without the q loss", "diayn_bonus inverse_bonus intrinsic_rewards"),
            ("diayn" not in self.weights, "without the diayn loss", "diayn_bonus"),
        ]
        if not (self.extra_losses or self.intrinsic_rewards):  # One of those may read any of these, through `features`.
            rules += [
                (not self.weights.keys() & terms.split(), f"without the {terms.replace(' ', ' or ')} loss", names)
                for terms, names in _READ_BY_TERMS.items()
            ]
            reads_no_words = kind_of(self.encoder) == "frozen" and not self.weights.keys() & _DECODING_TERMS
            rules += [
                (reads_no_words, "with a frozen encoder and no decoder", "embedding_size max_words max_vocabulary")
            ]
        return {name: reason for applies, reason, names in rules if applies for name in names.split()}

    def to_json(self) -> dict[str, Any]:
        """The settings as JSON values, with a label in place of each of the user's functions."""
        names = ("extra_losses", "intrinsic_rewards")
        return super().to_json() | {name: {each.label: each.weight for each in getattr(self, name)} for name in names}
