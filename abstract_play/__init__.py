"""Train agents on language games. Names load on first use, so that the environment never imports JAX."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "Config": "abstract_play.skills.config",
    "Features": "abstract_play.skills.objective",
    "GamePool": "abstract_play.games.pool",
    "GameState": "abstract_play.games.state",
    "TextGame": "abstract_play.games.env",
    "UserError": "abstract_play.errors",
    "evaluate": "abstract_play.skills.evaluation",
    "grid": "abstract_play.studies.sweep",
    "load_policy": "abstract_play.skills.evaluation",
    "profile_losses": "abstract_play.skills.profiling",
    "report": "abstract_play.studies.report",
    "sweep": "abstract_play.studies.sweep",
    "train": "abstract_play.skills.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
