"""Compares the hint methods: `python experiments/hints_study.py`. Repeat the command to resume.

It records the finished runs, prints the tables, and draws the curves of the SSI slides.
"""

import json
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro
from hints_figures import POINTS, TUNING_GOALS, report

from abstract_play.hints.config import STEPS, Config, Method
from abstract_play.hints.goals import GOALS
from abstract_play.runs.folder import RunFolder
from abstract_play.studies.sweep import plan_runs, sweep
from abstract_play.support.errors import UserError


@dataclass(frozen=True)
class Settings:
    """Trains extlang and ssi on every task, and ppo and shuffled on some. `--hints 1 2 3` gives all 45 tasks."""

    tasks: tuple[str, ...] = tuple(map(str, GOALS))
    """Goals from 1 to 15, or task files."""
    hints: tuple[int, ...] = (1,)
    """Which of each goal's hints."""
    seeds: tuple[int, ...] = (0,)
    """Seeds for every task. Each has its own SSI."""
    tuning_seeds: tuple[int, ...] = (1, 2)
    """Further seeds for goals 5 and 7, on which the defaults were chosen."""
    controls: tuple[str, ...] = ("2", "5", "7", "10", "13")
    """The tasks on which ppo and shuffled run too."""
    methods: tuple[Method, ...] = ("ppo", "extlang", "ssi", "shuffled")
    """The methods to compare."""
    steps: int = STEPS
    """Steps of each run."""
    ssi_steps: int = STEPS
    """Steps of each seed's SSI."""
    reading: Literal["released", "intended"] | None = None
    """The goals as the authors' code tests them, or as they were meant, which is the default."""
    recipe: Literal["tuned", "released"] = "tuned"
    """Our shaping and advantages, or those of the authors' code."""
    runs: Path = Path("runs/hints-study")
    """Where the runs are kept."""
    out: Path = Path("runs/hints-study/results")
    """Writes OUT.json, OUT.png and OUT.pdf."""
    train: bool = True
    """Without it, only report the runs that have finished."""
    jobs: int | None = None
    """Jobs at once: by default one for each core or accelerator, or all of them on Slurm."""
    slurm: bool = False
    """Submit the runs to Slurm and wait for them."""
    sbatch: dict[str, str] = field(default_factory=dict)
    """Options for those jobs, in pairs, such as: partition gpu gres gpu:1 time 60."""


def planned(settings: Settings) -> list[Config]:
    """Seed by seed, so that every task has a result before any has two."""
    configs, shared = [], {name: getattr(settings, name) for name in ("steps", "reading", "recipe")}
    seeds = dict.fromkeys(settings.seeds + settings.tuning_seeds)
    for seed, task, hint, method in product(seeds, settings.tasks, settings.hints, settings.methods):
        has_seed = seed in settings.seeds or task in map(str, TUNING_GOALS)
        has_method = method in ("extlang", "ssi") or task in settings.controls
        if has_seed and has_method:
            ssi: Any = {"ssi_steps": settings.ssi_steps, "ssi_seed": seed} if method == "ssi" else {}
            configs.append(Config(task=task, hint=hint, method=method, seed=seed, **shared, **ssi))
    return configs


def record_of(config: Config, folder: RunFolder) -> dict[str, Any]:
    """A finished run's summary, and how many episodes and successes ended in each of `POINTS` equal parts of it."""
    record: dict[str, Any] = {"task": config.problem().name, "method": config.method, "seed": config.seed}
    summary, budget = folder.summary(), config.steps or STEPS
    if not summary or summary["env_steps"] < budget:
        return record
    # The hint's words are not ours to pass on. Times say nothing of the method.
    summary = {name: value for name, value in summary.items() if name != "hint" and "second" not in name}
    steps, scores = ([episode[name] for episode in folder.records("episodes.jsonl")] for name in ("env_steps", "score"))
    edges = np.linspace(0, budget, POINTS + 1) + 0.5
    ended, won = np.histogram(steps, edges)[0], np.histogram(steps, edges, weights=scores)[0]
    return record | {"summary": summary, "episodes": ended.tolist(), "successes": won.astype(int).tolist()}


def main(settings: Settings) -> None:
    if settings.sbatch and not settings.slurm:
        raise UserError("--sbatch needs --slurm.")
    configs = list(dict.fromkeys(planned(settings)))
    if not configs:
        raise UserError("No run is left. ppo and shuffled run only on the tasks that --controls names.")
    folders, failures = plan_runs(configs, settings.runs.expanduser()), {}
    if settings.train:
        failures = sweep(configs, settings.runs, settings.jobs, settings.slurm and settings.sbatch).failures
    records = [record_of(config, RunFolder(folder)) for config, folder in zip(configs, folders, strict=True)]
    settings.out.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{settings.out}.json").write_text(json.dumps({"steps": settings.steps, "runs": records}) + "\n")
    report(Path(f"{settings.out}.json"))
    if failures:
        raise UserError(f"{len(failures)} of {len(configs)} runs failed.")


if __name__ == "__main__":
    try:
        main(tyro.cli(Settings))
    except UserError as error:
        raise SystemExit(error) from None
