"""Names what a run's settings are a variant of, by the few in which they differ from the defaults."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

from abstract_play.hints import config as hints
from abstract_play.skills import config as skills

# Scores under different values of these do not compare, so they never share a table.
PROTOCOL = {"skills": ("actions", "max_moves", "game_seed", "restore"), "hints": ("max_moves", "reading")}
_CONFIG: dict[str, Any] = {"skills": skills.Config, "hints": hints.Config}
_FAMILY = {"skills": "preset", "hints": "method"}
_NOT_A_VARIANT = {
    "skills": {*skills.PER_CALL, "seed", "extra_losses"},
    "hints": {*hints.PER_CALL, "seed", "ssi_seed", "task", "hint"},
}


def differences(agent: str, settings: Mapping[str, Any], steps: int) -> dict[str, Any]:
    """The preset or method, then the settings that must be given besides to get these. `steps` is the budget."""
    family, kind = _FAMILY[agent], _CONFIG[agent]
    chosen = {family: settings[family]}

    def implied() -> dict[str, Any]:
        # Only these change the defaults of others. Some of the rest are valid only together.
        config: Any = kind(**{name: chosen[name] for name in (family, "skills", "skill_objective") if name in chosen})
        return vars(config.resolved()) | {"epsilon_steps": steps} if agent == "skills" else vars(config)

    for name in (field.name for field in fields(kind) if field.name not in _NOT_A_VARIANT[agent]):
        if settings.get(name) not in (None, implied()[name]):
            chosen[name] = settings[name]
    return chosen | dict(settings.get("extra_losses", ()))


def idle_settings(agent: str, settings: Mapping[str, Any]) -> Collection[str]:
    """Those without effect on a run. A stored one may have been given them, and they do not make it a variant."""
    known = {field.name: settings[field.name] for field in fields(_CONFIG[agent]) if field.name in settings}
    return _CONFIG[agent](**known).idle_settings()


def name_of(chosen: Mapping[str, Any], without: Collection[str] = (), separator: str = " ") -> str:
    """Such as "paper forward_weight=0"."""
    (_, family), *rest = chosen.items()
    shown = (f"{name}={value}".removesuffix(".0") for name, value in rest if name not in without)
    return separator.join([family, *shown])
