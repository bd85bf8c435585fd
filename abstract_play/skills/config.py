"""Every setting of a run. Importing this module does not import JAX."""

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from abstract_play.errors import UserError
from abstract_play.runs.settings import check_fields
from abstract_play.skills.extra_losses import checked_losses

_PAPER = {
    "actions": "fast",
    "max_moves": 100,
    "learning_rate": 1e-4,
    "q_weight": 1.0,
    "imitation_weight": 0.0,
    "skills": "continuous",
    "acting": "epsilon",
    "q_error": "squared",
    "normalise": "features",
    "pairs": "across",
    "inverse_weight": 1.0,
    "recovery_weight": 1.0,
    "forward_weight": 1.0,
}
_RELEASED = _PAPER | {
    "acting": "softmax",
    "q_error": "huber",
    "normalise": "rows",
    "pairs": "within",
    "recovery_weight": 0.0,
    "forward_weight": 0.0,
}
_DRRN = _RELEASED | {"skills": "none", "inverse_weight": 0.0}
_EXPLORE = _DRRN | {
    "actions": "extended",
    "max_moves": 2000,
    "learning_rate": 2e-3,
    "q_weight": 0.0,
    "imitation_weight": 1.0,
    "restore": True,
}
PRESETS = {"paper": _PAPER, "released": _RELEASED, "drrn": _DRRN, "explore": _EXPLORE}
_SKILL_TERMS = {"bottleneck": ("informativeness", "distinguishability"), "infonce": ("infonce",), "diayn": ("diayn",)}
_READ_BY_TERMS = {
    "q": "q_error discount",
    "informativeness": "redundancy normalise",
    "distinguishability": "pairs",
    "informativeness distinguishability infonce": "trajectory",
    "inverse recovery forward": "likelihood",
}
PAPER_STEPS, BUNDLED_STEPS = 800_000, 20_000

# These may change when a run is resumed. Every other setting makes it a different run.
PER_CALL = frozenset(
    {"game", "steps", "minutes", "seeds", "out", "workers", "kernel", "checkpoint_minutes", "compile_cache"}
    | {"progress", "tensorboard", "wandb", "trace"}
)
_ONLY_EXPLORE_READS = {"restore", "imitation_weight"}
_EXPLORE_READS = (
    (PER_CALL - {"trace"} | _ONLY_EXPLORE_READS)
    | {"preset", "seed", "actions", "num_envs", "max_moves", "game_seed", "embedding_size", "hidden_size", "dtype"}
    | {"max_words", "max_vocabulary", "learning_rate", "max_gradient_norm", "batch_size", "log_every"}
)


@dataclass(frozen=True)
class Config:
    """Train the skill agent. A setting left at None takes its value from the preset."""

    game: str | None = None
    """A suite name such as zork1, or the path of a story file. Without one, the bundled game."""
    preset: Literal["paper", "released", "drrn", "explore"] = "paper"
    """paper: as the paper states it. released: the defaults of the authors' code. drrn: the Q loss alone.
    explore: an archive finds routes and the network learns the best, for the highest scores."""
    steps: int | None = None
    """Environment steps over all environments. By default 800,000, or 20,000 on the bundled game."""
    minutes: float | None = None
    """Save and stop after this much wall time. The same command resumes."""
    seed: int = 0
    """Seeds the weights, the skills, the exploration and the replay."""
    seeds: int = 1
    """Train this many independent agents, from --seed upward, each in its own folder OUT/seed-N."""
    out: Path | None = None
    """The run folder. By default runs/GAME-PRESET-seedN, or runs/GAME-PRESET for several seeds."""

    actions: Literal["fast", "extended", "jericho"] | None = None
    """How valid commands are found: fast, or extended for explore."""
    num_envs: int = 8
    """Games played at once. There is one update for each step of all of them."""
    max_moves: int | None = None
    """Moves after which an episode is cut off: 100. For explore, the most that its limit can grow to: 2,000."""
    game_seed: int | Literal["random"] | None = None
    """The emulator's seed: by default the game's fixed one; random gives each episode its own."""
    restore: bool | None = None
    """For explore: return to a situation by restoring its state, a handicap. If False, by replay, whose steps count."""

    embedding_size: int = 128
    """Size of a word's embedding."""
    hidden_size: int = 128
    """Size of the GRUs and of the state and action vectors."""
    max_words: int = 1024
    """Longer texts are cut to this many words, and counted in texts_cut."""
    max_vocabulary: int = 16_384
    """Once this many words are known, new ones are read as one unknown word, and counted in unknown_words."""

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
    """Weight of DIAYN's discriminator loss. Above 0, DIAYN's bonus is also added to the reward."""
    imitation_weight: float | None = None
    """For explore: weight of the cross-entropy of its routes' commands."""
    extra_losses: Any = ()
    """Losses of your own, each with its weight, as in {smoothness: 0.1}. Each is a function of `Features`."""
    q_error: Literal["squared", "huber"] | None = None
    """How the temporal-difference error is penalised."""
    redundancy: float = 0.005
    """Lambda in Eq. 4: the weight of the off-diagonal correlations."""
    normalise: Literal["features", "rows"] | None = None
    """In Eq. 4, standardise each feature over the batch, or scale each row to unit length."""
    pairs: Literal["across", "within"] | None = None
    """In Eq. 5, pair skills with trajectories, or pair within each of the two sets."""
    likelihood: Literal["word", "text"] = "word"
    """Average Eq. 7-9 over words, as the authors' code does, or over transitions (whole texts)."""

    acting: Literal["epsilon", "softmax"] | None = None
    """Explore epsilon-greedily, or sample from the softmax of Q."""
    final_epsilon: float = 0.05
    """Epsilon falls exponentially from 1 to this."""
    epsilon_steps: int | None = None
    """Steps over which epsilon falls. By default, the --steps with which the run began."""
    temperature: float = 1.0
    """Temperature of the softmax of Q."""

    learning_rate: float | None = None
    """Adam's step size: 0.0001, or 0.002 for explore."""
    max_gradient_norm: float = 5.0
    """The gradient is clipped to this norm."""
    discount: float = 0.9
    """Gamma."""
    batch_size: int = 64
    """Transitions in an update."""
    replay_size: int = 10_000
    """Transitions that the replay holds."""
    best_share: float = 0.4
    """Share of the replay, and of each batch, kept for episodes that equal the best score so far."""
    updates_per_dispatch: int = 1
    """Take this many steps with the same weights, then as many updates, which an accelerator gets in one call."""
    dtype: Literal["float32", "bfloat16"] = "float32"
    """Precision of the padded kernel's matrix products. Weights, sums and Adam stay float32."""

    evaluate_every: int = 1000
    """Updates between greedy evaluations."""
    log_every: int = 100
    """Updates between lines of metrics.jsonl. For explore, steps of all the environments."""
    checkpoint_minutes: float = 2.0
    """Wall time between checkpoints."""
    workers: int | None = None
    """Processes that step the games: by default one fewer than the usable cores, or all of them for explore.
    0 steps them in this process."""
    kernel: Literal["auto", "packed", "padded"] = "auto"
    """How text is batched. auto is packed on a CPU, if that kernel passes its checks there. A GPU or TPU always pads.
    The mathematics is the same."""
    compile_cache: bool = True
    """Keep compiled programs in the user's cache folder, unless JAX has been given a cache of its own."""
    progress: bool = True
    """Show progress on standard error."""
    tensorboard: bool = False
    """Also write metrics for TensorBoard, to OUT/tensorboard. Needs the tensorboard extra."""
    wandb: str | None = None
    """Also send metrics to this Weights & Biases project. Needs the wandb extra."""
    trace: bool = False
    """Write a JAX profiler trace of ten updates to OUT/trace."""

    def __post_init__(self) -> None:
        check_fields(self, _RANGES)
        built_in = [name.removesuffix("_weight") for name in vars(self) if name.endswith("_weight")]
        object.__setattr__(self, "extra_losses", checked_losses(self.extra_losses, taken=[*built_in, "all"]))
        if self.replay_size - self.best_size < self.batch_size:
            raise UserError("replay_size is too small: outside its best_share it must hold at least batch_size")

    @property
    def explores(self) -> bool:
        return self.preset == "explore"

    @property
    def best_size(self) -> int:
        return 0 if self.explores else round(self.replay_size * self.best_share)

    @property
    def skill_width(self) -> int:
        return 0 if self.resolved().skills == "none" else self.skill_size

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each loss term that is on."""
        return _weights(self.resolved())

    def resolved(self) -> "Config":
        """This configuration with the preset's values filled in."""
        defaults = self._defaults()
        self._refuse_unread(defaults)
        missing = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        config = replace(self, **missing) if missing else self
        if not _weights(config):
            raise UserError("every loss has weight 0, so there is nothing to learn")
        return config

    def idle_settings(self) -> dict[str, str]:
        """The settings that the others leave without effect, each with the reason."""
        config = self.resolved()
        weights, is_softmax = _weights(config), config.acting == "softmax"
        rules = [
            (not is_softmax, "with acting=epsilon", "temperature"),
            (is_softmax, "with acting=softmax", "final_epsilon epsilon_steps"),
            (config.final_epsilon == 1, "with final_epsilon=1", "epsilon_steps"),
            (config.skills == "none", "with skills=none", "skill_size skill_steps skill_objective"),
        ]
        if not config.extra_losses:  # One of those may read any of these, through `features`.
            rules += [
                (not weights.keys() & terms.split(), f"without the {terms.replace(' ', ' or ')} loss", names)
                for terms, names in _READ_BY_TERMS.items()
            ]
        return {name: reason for applies, reason, names in rules if applies for name in names.split()}

    def refuse_idle_settings(self) -> None:
        """For a new run, with its `steps`. A stored one goes on with whatever it was given."""
        defaults = self._defaults() | {"epsilon_steps": self.steps}
        for name, reason in self.idle_settings().items():
            if self._is_given(name, defaults):
                raise UserError(f"{name} has no effect {reason}. Leave it out.")

    def _defaults(self) -> dict[str, Any]:
        defaults: dict[str, Any] = dict(PRESETS[self.preset])
        has_skills = (self.skills or defaults["skills"]) != "none"
        for objective, terms in _SKILL_TERMS.items():
            for term in terms:
                defaults[f"{term}_weight"] = float(has_skills and objective == self.skill_objective)
                if not has_skills and getattr(self, f"{term}_weight"):
                    raise UserError(f"{term}_weight needs skills: set skills to continuous or discrete")
        return defaults

    def _is_given(self, name: str, defaults: dict[str, Any]) -> bool:
        return getattr(self, name) not in (None, defaults.get(name, getattr(Config, name)))

    def _refuse_unread(self, defaults: dict[str, Any]) -> None:
        names = {field.name for field in fields(Config)}
        for name in sorted(names - _EXPLORE_READS if self.explores else _ONLY_EXPLORE_READS):
            if self._is_given(name, defaults):
                raise UserError(f"{name} has no effect with the {self.preset} preset")

    def to_json(self) -> dict[str, Any]:
        losses = {loss.label: loss.weight for loss in self.extra_losses}
        return vars(self) | {"out": None if self.out is None else str(self.out), "extra_losses": losses}

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> "Config":
        if unknown := settings.keys() - {field.name for field in fields(cls)}:
            raise UserError(f"this version of abstract-play has no setting {min(unknown)!r}")
        return cls(**settings)


def _weights(config: Config) -> dict[str, float]:
    return {
        name.removesuffix("_weight"): value
        for name, value in vars(config).items()
        if name.endswith("_weight") and value
    } | {loss.name: loss.weight for loss in config.extra_losses}


# Numbers are positive and finite unless they are weights or are listed here, as (least, greatest).
_RANGES = {
    "seed": (0, 2**32 - 1),
    "game_seed": (0, 2**31 - 1),
    "seeds": (1, 4096),
    "workers": (0, 4096),
    "num_envs": (1, 4096),
    "embedding_size": (1, 8192),
    "hidden_size": (1, 8192),
    "skill_size": (1, 8192),
    "batch_size": (2, 2**16),
    "replay_size": (1, 10**8),
    "updates_per_dispatch": (1, 4096),
    "max_vocabulary": (16, math.inf),
    "redundancy": (0, math.inf),
    "final_epsilon": (0, 1),
    "discount": (0, 1),
    "best_share": (0, 1),
}
