"""Every speed benchmark of the agent: `python experiments/benchmarks/benchmark.py`. Needs the `experiments` extra."""

import fnmatch
import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # A GPU is shared with PyTorch and with child runs.

import jax
import tyro
from benchmark_training import TRAINING, end_to_end, start_up
from benchmark_update import against_pytorch, on_one_core
from machine import machine
from workloads import random_play

from abstract_play.config import Config
from abstract_play.dqn.actor import Actor
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.support.workers import usable_cores

REPLAY_STEPS = {"zork1": 10_000, "spellbrkr": 1_200, "anchor": 1_200, "yomomma": 320}


@cache
def workload(game: str) -> Actor:
    return random_play(Config(game, workers=min(8, usable_cores())), REPLAY_STEPS[game])


def benchmarks() -> dict[str, Callable[[], dict[str, Any]]]:
    table: dict[str, Any] = {
        f"update/{game}": lambda game=game: against_pytorch(workload(game)) for game in REPLAY_STEPS
    }
    if jax.default_backend() == "cpu":
        table |= {f"one_core/{game}": lambda game=game: on_one_core(workload(game)) for game in REPLAY_STEPS}
    return (
        table | {"start_up": start_up} | {f"training/{name}": lambda name=name: end_to_end(name) for name in TRAINING}
    )


def hardware() -> dict[str, Any]:
    return {"device": jax.devices()[0].device_kind} | machine("jax", "torch")


def main(only: tuple[str, ...] = ("*",), out: Path | None = None) -> None:
    """Runs the benchmarks and prints each result.

    Args:
        only: patterns of the names to run, such as 'update/*', '*/zork1' or 'start_up'.
        out: a JSON file in which to record the results, beside any others that it holds.
    """
    table = benchmarks()
    names = [name for name in table if any(fnmatch.fnmatch(name, pattern) for pattern in only)]
    if not names:
        raise SystemExit(f"No benchmark matches. The names are: {', '.join(table)}")
    results = json.loads(out.read_text()) if out and out.exists() else {}
    for name in names:
        figures = {key: round(value, 3) for key, value in table[name]().items()}
        print(name, json.dumps(figures), flush=True)
        results[name] = figures | {"machine": hardware()}
        if out:
            out.write_text(json.dumps(dict(sorted(results.items())), indent=1) + "\n")


if __name__ == "__main__":
    with reuse_freed_memory():  # Before JAX starts its threads, as in training.
        tyro.cli(main)
