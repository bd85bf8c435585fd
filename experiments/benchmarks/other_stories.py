"""Plays stories from outside the suite: any folder at random, and TextWorld's games along their walkthroughs."""

import json
import random
from pathlib import Path
from typing import Any

import tyro
from actions_common import print_table

from abstract_play import TextGame, UserError


def at_random(path: Path, steps: int) -> dict[str, Any]:
    """Counts the worlds that it reaches, up to three, of those in which it takes commands."""
    try:
        env = TextGame(path, require_score=False)
    except UserError as refusal:
        return {"refused": str(refusal).replace(str(path), "it")}
    (_, info), chance, worlds = env.reset(), random.Random(0), set()
    for _ in range(steps):
        worlds |= {env.get_state().key} if env.get_state().view.takes_commands else set()
        if len(worlds) > 2:
            break
        *_, terminated, truncated, info = env.step(chance.choice(info["valid_actions"]))
        info = env.reset()[1] if terminated or truncated else info
    return {"worlds": len(worlds), "has_score": info["score"] is not None}


def along_walkthrough(path: Path) -> dict[str, Any]:
    """A step is on offer if an offered command leads to the same world and texts. An offer is idle if waiting does."""
    env, trial = TextGame(path, max_moves=None), TextGame(path, None, max_moves=None)
    walkthrough = json.loads(path.with_suffix(".json").read_bytes())["metadata"]["walkthrough"]

    def outcome(command: str) -> object:
        trial.set_state(env.get_state())
        observation = trial.step(command)[0]
        return trial.get_state().key, observation["look"], observation["inventory"]

    (_, info), missed, offers, idle = env.reset(), 0, 0, 0
    for command in walkthrough:
        outcomes, waiting = list(map(outcome, info["valid_actions"])), outcome("wait")
        missed += outcome(command) not in (waiting, *outcomes)
        offers, idle = offers + len(outcomes), idle + outcomes.count(waiting)
        info = env.step(command)[4]
    return {"won": info["won"], "steps": len(walkthrough), "missed": missed, "offers": offers, "idle": idle}


def main(folder: Path, /, steps: int = 100, out: Path | None = None) -> None:
    """Prints a row for each story.

    Args:
        folder: story files. One with a .json beside it, as `tw-make` writes them, is played along its walkthrough.
        steps: the most random steps for any other.
        out: a JSON file in which to record the results.
    """
    results = {
        path.name: along_walkthrough(path) if path.with_suffix(".json").exists() else at_random(path, steps)
        for path in sorted(folder.glob("*.z*"))
    }
    columns = list(dict.fromkeys(key for result in results.values() for key in result))
    print_table(["Story", *columns], [[name, *(row.get(key, "") for key in columns)] for name, row in results.items()])
    if out:
        out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    tyro.cli(main)
