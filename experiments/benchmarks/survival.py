"""Plays every suite game at random from its start, with valid commands and then with dictionary words.

Each game runs in a process of its own, in an empty folder, and must leave no output and no file. Its memory after each
command is compared with plain Jericho's. Jericho also searches a few of the states.
"""

import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import tyro
from actions_common import RESULTS, Yardstick, print_table, record
from valid_actions import compare

from abstract_play import TextGame
from abstract_play.games.catalogue import SUITE
from abstract_play.games.machine.grammar import is_typable

# On these, plain Jericho writes files, runs past the story's end, or crashes.
_UNSAFE = ("save", "pause", "restor", "script", "transc", "record", "replay", "quit", "q ", "die", "undo")
# Jericho's search ends the process on these, as it reads their dictionaries.
_NO_YARDSTICK = ("sherlock", "trinity")


@dataclass(frozen=True)
class Settings:
    games: tuple[str, ...] = tuple(SUITE)
    valid_steps: int = 5_000
    word_steps: int = 2_000
    samples: int = 4
    """States that Jericho searches."""
    out: Path = RESULTS / "survival.jsonl"
    """Games that this file has are not measured again."""
    alone: bool = False
    """Play the one game in this process, and write its counts to `out`."""


def play(settings: Settings, name: str) -> Counter[str]:
    chance, totals = random.Random(0), Counter[str]()
    env, yardstick = TextGame(name), Yardstick(name)
    words = [word for word in yardstick.game.story.words if is_typable(word)]
    has_search = bool(yardstick.game.bindings)
    if has_search and settings.samples:
        yardstick.env._identify_interactive_objects()  # loads spaCy outside the timing
    sampled = chance.sample(range(settings.valid_steps), settings.samples * (has_search and name not in _NO_YARDSTICK))
    over = True
    for step in range(settings.valid_steps + settings.word_steps):
        is_valid = step < settings.valid_steps
        if over:
            _, info = env.reset()
        if step in sampled:
            with TemporaryDirectory() as elsewhere, chdir(elsewhere):  # Jericho's search saves the game in some.
                compare(yardstick, env.get_state(), info["valid_actions"], totals)
        command = (
            chance.choice(info["valid_actions"])
            if is_valid
            else " ".join(chance.choices(words, k=chance.randint(1, 4)))
        )
        before, start = env.get_state(), process_time()
        _, _, terminated, truncated, info = env.step(command)
        totals["valid_microseconds"] += round(1e6 * (process_time() - start)) * is_valid
        totals["halts"] += info["halted"]
        over = terminated or truncated
        if not (over or before.view.snapshot.wants_key or any(f" {word}" in f" {command} " for word in _UNSAFE)):
            with TemporaryDirectory() as elsewhere, chdir(elsewhere):  # A random word may be a synonym of `save`.
                yardstick.outcome(before, command)
            totals.update(
                compared=1, differences=yardstick.env._get_ram().tobytes() != env.get_state().view.snapshot.ram
            )
    return totals


def measure(settings: Settings, name: str) -> dict[str, Any]:
    with TemporaryDirectory() as folder, TemporaryDirectory() as elsewhere:
        counts = Path(elsewhere, "counts.json")
        sizes = {key: getattr(settings, key) for key in ("valid_steps", "word_steps")}
        flags = [
            f"--{key}={value}"
            for key, value in {**sizes, "samples": settings.samples, "games": name, "out": counts}.items()
        ]
        run = subprocess.run(
            [sys.executable, "-W", "ignore", __file__, "--alone", *flags], cwd=folder, capture_output=True
        )
        # Only Jericho's own search prints this, from C, while it serves as the yardstick.
        output = re.sub(rb"Emulator halted on action: .*\n", b"", run.stdout) + run.stderr
        sys.stderr.buffer.write(output)
        strays = {
            "exit_status": run.returncode,
            "output_bytes": len(output),
            "files": len(os.listdir(folder)),
        }
        return {**sizes, **strays, **(json.loads(counts.read_text()) if run.returncode == 0 else {})}


def describe(row: dict[str, Any]) -> list[str]:
    if row["exit_status"]:
        return [row["game"], *[""] * 5, f"exit status {row['exit_status']}"]
    ours = row["valid_microseconds"] / row["valid_steps"]
    ratio = f"{row['jericho_microseconds'] / row['samples'] / ours:.0f}x" if row.get("samples") else "not run"
    recall = f"{row['effects_found']} of {row['effects']}" if row.get("samples") else "not run"
    faults = [f"{row[key]} {key}" for key in ("output_bytes", "files", "differences") if row[key]]
    return [
        row["game"],
        row["valid_steps"],
        f"{1e6 / ours:,.0f}",
        ratio,
        recall,
        row["halts"],
        ", ".join(faults) or "none",
    ]


if __name__ == "__main__":
    settings = tyro.cli(Settings, description=__doc__)
    if settings.alone:
        settings.out.write_text(json.dumps(play(settings, *settings.games)))
    else:
        rows = record(settings.out, settings.games, partial(measure, settings))
        print_table(
            ["Game", "Valid steps", "Steps/s", "Over Jericho", "Recall", "Halts", "Faults"], [*map(describe, rows)]
        )
