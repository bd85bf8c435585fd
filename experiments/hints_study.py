"""Compares the hint methods: `python experiments/hints_study.py`. Needs the `experiments` extra.

Repeat the command to resume. It records the finished runs, and draws the three figures of the SSI slides.
"""

import json
from itertools import product
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import tyro
from hints_figures import POINTS, report

from abstract_play.hints.config import Config, Method
from abstract_play.hints.tasks import find_task
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.training import train_together
from abstract_play.support.errors import UserError


def record_of(plan: Config) -> dict[str, Any]:
    """A run's summary, and how many episodes and successes ended in each of `POINTS` equal parts of it."""
    episodes, summary = plan.folder.records("episodes.jsonl"), plan.folder.summary() or {}
    # The hint's words are not ours to pass on. Times and paths say nothing of the method.
    summary = {name: value for name, value in summary.items() if name not in ("hint", "out") and "second" not in name}
    steps, scores = ([episode[name] for episode in episodes] for name in ("env_steps", "score"))
    edges = np.linspace(0, plan.steps or 0, POINTS + 1) + 0.5
    ended, won = np.histogram(steps, edges)[0], np.histogram(steps, edges, weights=scores)[0]
    return {"summary": summary, "episodes": ended.tolist(), "successes": won.astype(int).tolist()}


def main(
    tasks: tuple[str, ...] = ("4", "5", "7"),
    hints: tuple[int, ...] = (1,),
    seeds: tuple[int, ...] = (0, 1),
    methods: tuple[Method, ...] = get_args(Method),
    steps: int = 200_000,
    ssi_steps: int = 500_000,
    reading: Literal["released", "intended"] | None = None,
    runs: Path = Path("runs/hints-study"),
    out: Path = Path("runs/hints-study/results"),
    minutes: float | None = None,
    workers: int | None = None,
    train: bool = True,
) -> None:
    """Writes OUT.json and OUT.png, and prints the tables.

    Args:
        tasks: goals from 1 to 15, or task files.
        hints: which of each goal's hints.
        seeds: each has its own SSI.
        methods: the methods to compare.
        steps: steps of each run.
        ssi_steps: steps of each seed's SSI.
        reading: the goals as the authors' code tests them, or as they were meant. By default the latter, or the
            reading of runs that exist.
        runs: where the run folders go.
        out: where to write, without a suffix.
        minutes: stop training after this long.
        workers: emulator processes beside this one.
        train: without it, only report the runs that have finished.
    """
    shared: dict[str, Any] = dict(steps=steps, reading=reading, minutes=minutes, workers=workers)
    configs = []
    for seed, task, hint, method in product(seeds, tasks, hints, methods):
        folder = runs / f"{find_task(task, hint).name}-{method}-seed{seed}"
        # A run that exists keeps the settings of SSI that it has, also where its method does not read them.
        stored = RunFolder(folder).settings_of(Config.AGENT) if RunFolder(folder).describes_a_run() else vars(Config())
        ssi: dict[str, Any] = {"ssi_steps": ssi_steps, "ssi_seed": seed}
        ssi = ssi if method == "ssi" else {name: stored[name] for name in ssi}
        configs.append(Config(task=task, hint=hint, method=method, seed=seed, out=folder, **ssi, **shared))
    if train:
        train_together(configs)
    plans = [config.plan()[0] for config in configs]
    study = {
        "tasks": list(dict.fromkeys(plan.problem().name for plan in plans)),
        "methods": methods,
        "seeds": seeds,
        "steps": steps,
        "runs": [record_of(plan) for plan in plans if not plan.steps_left()],
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{out}.json").write_text(json.dumps(study) + "\n")
    report(Path(f"{out}.json"))


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except UserError as error:
        raise SystemExit(error) from None
