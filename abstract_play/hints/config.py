"""Every setting of a run. Importing this module imports neither JAX nor NumPy."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from abstract_play.errors import UserError
from abstract_play.runs.settings import check_fields

Method = Literal["ppo", "extlang", "ssi", "shuffled"]
# These may change when a run is resumed. Every other setting makes it a different run.
PER_CALL = {"steps", "minutes", "out", "frames", "workers", "checkpoint_minutes", "compile_cache", "progress"}
_MOST_STEPS_IN_A_ROLLOUT = 2**16
_RANGES = {
    "seed": (0, 2**32 - 1),
    "ssi_seed": (0, 2**32 - 1),
    "hint": (1, 3),
    "workers": (0, 256),
    "epochs": (1, 1024),
    "num_envs": (1, 256),
    "memory_size": (1, 4096),
    "discount": (0, 1),
    "gae_lambda": (0, 1),
}


@dataclass(frozen=True)
class Ppo:
    """What decides the update. The defaults follow the authors' code, which has one environment and no GRU."""

    num_envs: int = 8
    """Episodes played at once."""
    rollout_steps: int = 64
    """Steps of each environment between updates."""
    epochs: int = 4
    """Passes over each rollout."""
    minibatches: int = 4
    """Gradient steps in an epoch. Each takes whole rollouts of some of the environments."""
    memory_size: int = 128
    """Size of the policy's GRU."""
    learning_rate: float = 7e-4
    """Adam's step size."""
    clip: float = 0.2
    """How far the probability ratio may move from 1."""
    discount: float = 0.99
    """Gamma."""
    gae_lambda: float = 1.0
    """Lambda of the advantages. At 1 they are returns less values."""
    value_weight: float = 0.5
    """Weight of the squared error of the values."""
    entropy_weight: float = 0.01
    """Weight of the entropy bonus."""
    max_gradient_norm: float = 0.5
    """The gradient is clipped to this norm."""

    def __post_init__(self) -> None:
        check_fields(self, _RANGES)
        if self.num_envs % self.minibatches:
            raise UserError(f"minibatches ({self.minibatches}) must divide num_envs ({self.num_envs})")
        if self.num_envs * self.rollout_steps > _MOST_STEPS_IN_A_ROLLOUT:
            raise UserError(f"num_envs times rollout_steps may be at most {_MOST_STEPS_IN_A_ROLLOUT:,}")

    @property
    def ppo(self) -> "Ppo":
        """These settings without a subclass's, so that runs share compiled programs."""
        return Ppo(**{field.name: getattr(self, field.name) for field in fields(Ppo)})


@dataclass(frozen=True)
class Training(Ppo):
    """What task training and SSI have in common."""

    steps: int | None = None
    """Agent steps over all environments, rounded up to whole rollouts. By default 500,000, or the resumed run's."""
    minutes: float | None = None
    """Save and stop after this much wall time. The same command resumes."""
    seed: int = 0
    """Seeds the weights, the episodes and the exploration."""
    max_moves: int = 1000
    """Steps after which an episode is cut off."""
    shaping_weight: float = 1.0
    """Lambda: the weight of R's reward."""
    ssi_hints: Literal["generated", "released"] = "generated"
    """SSI's hints: written by H, or those that the authors' model wrote."""
    frames: Path | None = None
    """The authors' atari-lang.zip, or its folder, for H. By default the one in $ABSTRACT_PLAY_HINTS, if any."""
    checkpoint_minutes: float = 2.0
    """Wall time between checkpoints."""
    workers: int | None = None
    """Processes that step emulators beside this one: by default one fewer than the usable cores."""
    compile_cache: bool = True
    """Keep compiled programs in the user's cache folder, unless JAX has been given a cache of its own."""
    progress: bool = True
    """Show progress on standard error."""

    def to_json(self) -> dict[str, Any]:
        return {name: str(value) if isinstance(value, Path) else value for name, value in asdict(self).items()}


@dataclass(frozen=True)
class Config(Training):
    """Train a policy on one task."""

    task: int | str = 4
    """A goal from 1 to 15, or the path of a task file."""
    hint: int = 1
    """Which of the goal's three hints."""
    method: Method = "ssi"
    """ppo: no hint. extlang: shaped by the hint. ssi: the same, from SSI's policy. shuffled: by other goals' hints."""
    reading: Literal["released", "intended"] | None = None
    """released: the goals as the authors' code tests them. intended: the jewel is taken, and goal 4 has no shortcut.
    By default intended, or the resumed run's."""
    ssi_steps: int = 500_000
    """Steps of SSI before the task. They are not part of --steps."""
    ssi_seed: int = 0
    """The seed of SSI. Runs that share it share one initial policy."""
    out: Path | None = None
    """The run folder. By default runs/TASK-METHOD-seedN."""

    def idle_settings(self) -> dict[str, str]:
        """The settings that the method leaves without effect, each with the reason."""
        names = [] if self.method == "ssi" else ["ssi_steps", "ssi_seed", "ssi_hints"]
        return dict.fromkeys(names + ["shaping_weight"] * (self.method == "ppo"), f"with method={self.method}")

    def refuse_idle_settings(self) -> None:
        """For a new run. A stored one goes on with whatever it was given."""
        for name, reason in self.idle_settings().items():
            if getattr(self, name) != getattr(Config, name):
                raise UserError(f"{name} has no effect {reason}. Leave it out.")
