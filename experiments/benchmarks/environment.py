"""Times the environment beside plain Jericho, in turns in one process: steps, restores, and a DRRN-style loop."""

import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import jericho
import tyro
from actions_common import print_table
from machine import machine

from abstract_play import FrotzEnv, TextGame
from abstract_play.games.catalogue import find_story

_STEPS, _ROUNDS = 100, 15


def jericho_step(env: jericho.FrotzEnv, command: str) -> bool:
    """A step with `look` and `inventory`, as DRRN's code takes it."""
    done, state = env.step(command)[2], env.get_state()
    for free in ("look", "inventory"):
        env.step(free)
        env.set_state(state)
    return done


def in_turns(ours: Callable[[], object], theirs: Callable[[], object]) -> list[float]:
    """The median milliseconds of each, for one of `_STEPS` steps."""
    seconds: list[list[float]] = [[], []]
    for _ in range(_ROUNDS):
        for times, function in zip(seconds, (ours, theirs), strict=True):
            started = time.process_time()
            function()
            times.append(time.process_time() - started)
    return [1000 * median(times) / _STEPS for times in seconds]


def drrn_loop(kind: type[jericho.FrotzEnv], path: str, steps: int) -> float:
    """Milliseconds a step of random valid play, from the environment's creation on, with 100 moves an episode."""
    started, env, chance = time.perf_counter(), kind(path), random.Random(0)
    moves, done = 0, True
    for _ in range(steps):
        if done or moves == 100:
            moves, _ = 0, env.reset()
        moves, done = moves + 1, jericho_step(env, chance.choice(sorted(env.get_valid_actions()) or ["wait"]))
    return 1000 * (time.perf_counter() - started) / steps


def measure(name: str, loop_steps: int) -> dict[str, list[float]]:
    path = str(find_story(name).path)
    plain, bare, searching = jericho.FrotzEnv(path), TextGame(name, None, None), TextGame(name, max_moves=None)
    commands, searched = plain.get_walkthrough()[:_STEPS], []
    searching.reset()
    for command in commands:
        searched.append((searching.get_state(), plain.get_state(), command))
        searching.step(command)
        plain.step(command)
    searched = (searched * _STEPS)[:_STEPS]
    rounds = _STEPS / len(commands)
    figures = {
        "step": in_turns(
            lambda: [bare.set_state(searched[0][0]), *map(bare.step, commands)],
            lambda: [plain.set_state(searched[0][1]), *(jericho_step(plain, command) for command in commands)],
        ),
        "set_state": in_turns(
            lambda: [searching.set_state(state) for state, _, _ in searched],
            lambda: [plain.set_state(state) for _, state, _ in searched],
        ),
        "restore_and_step": in_turns(
            lambda: [(bare.set_state(state), bare.step(command)) for state, _, command in searched],
            lambda: [(plain.set_state(state), jericho_step(plain, command)) for _, state, command in searched],
        ),
    }
    figures["step"] = [rounds * value for value in figures["step"]]
    if loop_steps:
        plain.get_valid_actions(use_parallel=False)  # Loads spaCy outside the timing.
        figures["drrn_loop"] = [drrn_loop(kind, path, loop_steps) for kind in (FrotzEnv, jericho.FrotzEnv)]
    return figures


def main(
    games: tuple[str, ...] = ("zork1", "detective", "balances"), loop_steps: int = 500, out: Path | None = None
) -> None:
    """Prints milliseconds for this package and for Jericho.

    Args:
        games: suite games.
        loop_steps: steps of the DRRN-style loop, in which Jericho's search uses every core. 0 leaves it out.
        out: a JSON file in which to record the results.
    """
    results: dict[str, Any] = {name: measure(name, loop_steps) for name in games}
    rows = [
        [name, what, f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}x"]
        for name, figures in results.items()
        for what, (ours, theirs) in figures.items()
    ]
    print_table(["Game", "Measure", "Ours, ms", "Jericho, ms", "Ratio"], rows)
    if out:
        out.write_text(json.dumps(results | {"loop_steps": loop_steps, "machine": machine()}, indent=1) + "\n")


if __name__ == "__main__":
    tyro.cli(main)
