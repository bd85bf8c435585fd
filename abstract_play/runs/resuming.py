"""Opens a run's latest checkpoint, in today's format whichever it was written in."""

from typing import Any

import numpy as np

from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.runs.folder import CHECKPOINTED, RunFolder
from abstract_play.support.errors import UserError


def has_checkpoint(folder: RunFolder) -> bool:
    """Whether the run has begun. One whose checkpoints were removed is refused: a new start would erase its logs."""
    if Checkpoints(folder.path).steps():
        return True
    if (folder.path / CHECKPOINTED).exists() or (folder.summary() or {}).get("env_steps"):
        raise UserError(
            f"The checkpoints of {folder.path} have been removed, so it cannot go on or play. Its logs are kept for "
            "`report`. Put checkpoints/ back, or train in another --out."
        )
    return False


def load_run(folder: RunFolder) -> dict[str, Any] | None:
    """The latest checkpoint, if any: the states of the `agent` and the `run`, `log_sizes`, and the fixed `settings`."""
    if not (has_checkpoint(folder) and (saved := Checkpoints(folder.path).load())):
        return None
    described = folder.description()["settings"]
    for name, value in saved.get("settings", {}).items():
        if described.get(name) != value:
            raise UserError(f"{folder.path / 'config.json'} has been changed: the run's {name} was {value}.")
    saved = saved if "agent" in saved else _from_format_1(saved)
    if {"archive", "trajectories"} <= saved["agent"].get("actor", {}).keys():
        _explorer_from_format_2(saved["agent"])
    return saved


def saved_agent(folder: RunFolder) -> dict[str, Any]:
    """The agent's `state_dict` in the latest checkpoint."""
    if saved := load_run(folder):
        return saved["agent"]
    raise UserError(f"{folder.path} has no checkpoint yet.")


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """It mixed the run's counters into the agent's state, and held demonstrations as transitions."""
    actor = saved.get("actor", saved)
    if "archive" in actor:
        table, count = actor["replay"]["table"], actor["replay"]["recent_added"]
        columns = {"state": "state", "action": "action", "actions": "next_actions"}
        actor["demonstrations"] = {name: table[old][:count] for name, old in columns.items()}
        actor |= {"env_steps": sum(actor["steps"].values()), "trajectories": actor["routes"], "map": actor["atlas"]}
        saved["score_greedy"] = saved["score_greedy"] if saved["updates"] else None
    if shaper := saved.get("shaper"):
        shaper["parameters"] = {"weights": shaper["guide"].pop("judge")} | shaper["guide"]
    return {"agent": saved, "run": saved | actor, "log_sizes": saved["log_sizes"]}


def _explorer_from_format_2(agent: dict[str, Any]) -> None:
    """Its trajectories were commands alone. The explorer replays them, the best first, to fill its archive again."""
    actor, old = agent["actor"], agent["actor"].pop("trajectories")
    commands = np.split(np.array(old["commands"], object)[old["steps"]], np.cumsum(old["lengths"]))[:-1]
    ranked = sorted(zip(old["score"], old["game_seed"], map(tuple, commands), strict=True))
    begun = {(seed, script[:moves]) for _, seed, script in ranked for moves in range(len(script))}
    scripts = dict.fromkeys((seed, script) for _, seed, script in ranked if (seed, script) not in begun)
    explorer = {
        "inherited": ["list", *(["tuple", seed, ["tuple", *script]] for seed, script in scripts)],
        "steps": ["dict", *(["tuple", *pair] for pair in actor["steps"].items())],
        "dropped": actor["dropped"],
    }
    titles = ["dict", *(["tuple", *pair] for pair in actor["map"]["rooms"])]
    actor |= {"explorer": explorer, "model": {"titles": titles}, "faults": actor["pool"]["faults"], "tree": []}
    actor |= {"archive": {}, "table": {}, "preconditions": {}}
    agent["learner"]["steps_at_fit"] = sum(actor["steps"].values())
