"""The settings of PPO. Importing this module does not import JAX."""

from dataclasses import dataclass, fields
from typing import ClassVar

from abstract_play.support.errors import UserError
from abstract_play.support.validation import check_fields

_MOST_STEPS_IN_A_ROLLOUT = 2**16


@dataclass(frozen=True, kw_only=True)
class Ppo:
    """PPO's update. The defaults are the authors', but for the environments, the GRU and the advantages."""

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
    gae_lambda: float = 0.95
    """Lambda of the advantages. At 1 they are returns less values."""
    advantage_epsilon: float = 0.1
    """Advantages are divided by their deviation plus this. Near 0, a rollout without reward teaches its noise."""
    value_weight: float = 0.5
    """Weight of the squared error of the values."""
    entropy_weight: float = 0.01
    """Weight of the entropy bonus."""
    max_gradient_norm: float = 0.5
    """The gradient is clipped to this norm."""

    RANGES: ClassVar[dict[str, tuple[float, float]]] = {"discount": (0, 1), "gae_lambda": (0, 1)}
    RANGES |= {"epochs": (1, 1024), "num_envs": (1, 256), "memory_size": (1, 4096)}

    def __post_init__(self) -> None:
        check_fields(self, self.RANGES)
        if self.num_envs % self.minibatches:
            raise UserError(f"minibatches ({self.minibatches}) must divide num_envs ({self.num_envs})")
        if self.num_envs * self.rollout_steps > _MOST_STEPS_IN_A_ROLLOUT:
            raise UserError(f"num_envs times rollout_steps may be at most {_MOST_STEPS_IN_A_ROLLOUT:,}")

    @property
    def ppo(self) -> "Ppo":
        """These settings without a subclass's, so that runs share compiled programs."""
        return Ppo(**{field.name: getattr(self, field.name) for field in fields(Ppo)})
