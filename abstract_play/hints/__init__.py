"""ExtLang (Goyal et al., IJCAI 2019) and SSI (Fu and Wang, NAACL 2021) on Montezuma's Revenge.

Names load on first use, so that the environment never imports JAX.

Dimension letters: T steps of a rollout, N environments, S runs trained together, M minibatches, B examples in a batch,
A actions, H the size of a GRU, W words in a padded text.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Config": "hints.config",
    "Goal": "hints.goals",
    "HintTask": "hints.env",
    "Task": "hints.goals",
    "TaskPool": "hints.pool",
    "find_task": "hints.tasks",
    "train": "runs.training",
    "train_together": "runs.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"abstract_play.{_HOMES[name]}"), name)
