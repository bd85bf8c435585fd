"""The settings of `explore`. Importing this module does not import JAX."""

from dataclasses import dataclass

from abstract_play.dqn.settings import NetworkSettings


@dataclass(frozen=True, kw_only=True)
class ExploreSettings(NetworkSettings):
    """For --preset explore alone. It steps the games on every usable core, unless --workers is given."""

    restore: bool | None = None
    """Return to a cell by restoring its state, a handicap. If False, by replay, whose steps count."""
    imitation_weight: float | None = None
    """Weight of behaviour cloning's cross-entropy."""
