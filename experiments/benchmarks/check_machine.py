"""Checks that this machine trains correctly, and how fast: `python experiments/benchmarks/check_machine.py`.

It plays the bundled game, needs no network, and runs from the source tree. Without PyTorch it skips the benchmarks.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # A GPU is shared with PyTorch.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import jax
import numpy as np
import tyro
from benchmark_update import against_pytorch
from machine import machine
from workloads import random_play

from abstract_play import Config, UserError, train
from abstract_play.dqn.actor import Actor
from abstract_play.dqn.learner import make_learner
from abstract_play.dqn.update import initial_state
from abstract_play.nn.kernel_choice import choose_kernel
from abstract_play.runs.allocator import reuse_freed_memory
from abstract_play.runs.compile_cache import compile_cache
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.skills.agent import SkillAgent

# The paper's agent with every loss, made quicker to learn. One configuration throughout keeps the compilations few.
CONFIG = Config(learning_rate=1e-3, epsilon_steps=3000, progress=False)
LEARNING_STEPS, RESUMED_STEPS, RANDOM_STEPS = 6000, 320, 2000
TOLERANCE = 1e-4  # float32 is well inside this, and TF32 is outside.
LEAST_GAIN = 10  # Points over random play.

type Figures = dict[str, Any]
type Arrays = dict[str, np.ndarray]


def first_update(kernel: str, actor: Actor | None = None) -> Arrays:
    """The metrics of one update, and by module Adam's first moment, which is a tenth of the clipped gradient."""
    actor = actor or random_play(replace(CONFIG, workers=0), RANDOM_STEPS)
    model, memory = SkillAgent.model_for(CONFIG.resolved()), actor.memory
    learner = make_learner(kernel, model, [0], [initial_state(model, 0, len(memory.store.word_ids))])
    rows = actor.replay.sample(np.random.default_rng(0), CONFIG.batch_size)
    metrics = learner.update([memory], [actor.replay.table], rows[None, None])()[0, 0]
    return dict(zip(model.metric_names, metrics, strict=True)) | by_module(learner.host_state().mean)


def on_the_cpu(is_under_test: bool) -> Arrays:
    """The reference, in a process of its own. If the CPU itself is under test, that is its other kernel."""
    jax.config.update("jax_platforms", "cpu")
    with compile_cache():
        return first_update("padded" if is_under_test else choose_kernel("auto"))


def by_module(params: dict[str, Any]) -> Arrays:
    return {name: np.concatenate(list(map(np.ravel, jax.tree.leaves(part)))) for name, part in params.items()}


def differences(found: Arrays, expected: Arrays) -> dict[str, float]:
    return {
        name: float(np.linalg.norm(found[name] - value) / np.linalg.norm(value)) for name, value in expected.items()
    }


def agreement(kernel: str, actor: Actor, reference: Future[Arrays]) -> Figures:
    errors = differences(first_update(kernel, actor), reference.result())
    return {"passed": all(error < TOLERANCE for error in errors.values()), "relative_errors": errors}


def resuming(folder: Path) -> Figures:
    """A GPU adds some gradients in no fixed order, so there the two runs need only be close."""
    for name, steps in (("whole", RESUMED_STEPS), ("parts", RESUMED_STEPS // 2), ("parts", RESUMED_STEPS)):
        train(replace(CONFIG, steps=steps, out=folder / name))
    whole, parts = (saved_agent(RunFolder(folder / name))["learner"]["state"]["params"] for name in ("whole", "parts"))
    error = max(differences(by_module(parts), by_module(whole)).values())
    return {"passed": error <= 1e-3 * (jax.default_backend() == "gpu"), "relative_error": error}


def learning(folder: Path) -> Figures:
    summary = train(replace(CONFIG, steps=LEARNING_STEPS, out=folder / "parts"))
    scores = [episode["score"] for episode in RunFolder(folder / "parts").records("episodes.jsonl")]
    first, last = float(np.mean(scores[:40])), float(np.mean(scores[-40:]))
    figures = {name: summary[name] for name in ("env_steps", "steps_per_second", "kernel", "dtype")}
    return {"passed": last > first + LEAST_GAIN, "first_40_episodes": first, "last_40_episodes": last} | figures


def checks(folder: Path, reference: Future[Arrays]) -> dict[str, Callable[[], Figures]]:
    """In order: the default kernel, and then on a GPU the other."""
    actor, kernel = random_play(replace(CONFIG, workers=0), RANDOM_STEPS), choose_kernel("auto")
    table: dict[str, Any] = {f"agreement/{kernel}": partial(agreement, kernel, actor, reference)}
    table |= {"resuming": partial(resuming, folder), "learning": partial(learning, folder)}
    table[f"speed/{kernel}"] = partial(speed, kernel, actor)
    if jax.default_backend() == "gpu":
        with suppress(UserError):
            other = choose_kernel("pallas" if kernel == "padded" else "padded")
            table[f"agreement/{other}"] = partial(agreement, other, actor, reference)
            table[f"speed/{other}"] = partial(speed, other, actor)
    return table


def speed(kernel: str, actor: Actor) -> Figures:
    return against_pytorch(actor, kernel) if find_spec("torch") else {"not_run": "PyTorch is not installed"}


def main(out: Path = Path("machine.json")) -> None:
    """Runs every check, and ends with an error if one failed.

    Args:
        out: the record, which is written again after each check.
    """
    started, packages = time.monotonic(), ["jax", *["torch"] * bool(find_spec("torch"))]
    record: Figures = {"machine": {"device": jax.devices()[0].device_kind} | machine(*packages)}
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        tempfile.TemporaryDirectory() as folder,
        compile_cache(),
    ):
        for name, check in checks(Path(folder), pool.submit(on_the_cpu, jax.default_backend() == "cpu")).items():
            try:
                record[name] = check()
            except Exception as error:
                traceback.print_exc()
                record[name] = {"passed": False, "error": f"{type(error).__name__}: {error}"[:500]}
            record[name]["seconds_so_far"] = round(time.monotonic() - started)
            print(name, json.dumps(record[name]), flush=True)
            out.write_text(json.dumps(record, indent=1) + "\n")
    if failed := [name for name, figures in record.items() if figures.get("passed") is False]:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    with reuse_freed_memory():  # Before JAX starts its threads, as in training.
        tyro.cli(main)
