"""Train agents on language games. Names load on first use, so that the environment never imports JAX."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "Agent": "runs.agent",
    "Config": "config",
    "Features": "skills.objective",
    "FrotzEnv": "games.frotz_env",
    "GamePool": "games.pool",
    "GameSettings": "games.settings",
    "GameState": "games.state",
    "Run": "runs.run",
    "Settings": "runs.settings",
    "TextGame": "games.env",
    "UserError": "support.errors",
    "evaluate": "evaluation",
    "grid": "studies.sweep",
    "load_policy": "evaluation",
    "profile_losses": "profiling",
    "report": "studies.report",
    "runs_table": "studies.frames",
    "sweep": "studies.sweep",
    "train": "runs.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
