"""The settings of `explore`. Importing this module does not import JAX."""

from dataclasses import dataclass
from typing import Literal

from abstract_play.dqn.settings import NetworkSettings


@dataclass(frozen=True, kw_only=True)
class ExploreSettings(NetworkSettings):
    """For --preset explore alone. It steps the games on every usable core, unless --workers is given."""

    protocol: Literal["paper"] | None = None
    """paper: only what the paper's agent has. That is the three texts, the score and the fast commands, in episodes of
    100 moves from the start. Without it, the agent also reads the game's memory and previews commands."""
    restore: bool | None = None
    """Return to a cell by restoring its state, a handicap. If False, by replay, whose steps count."""
    imitation_weight: float | None = None
    """Weight of behaviour cloning's cross-entropy."""
