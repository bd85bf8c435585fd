"""Trains many runs: skips the finished, resumes the rest, and goes on when one fails."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from abstract_play.runs.devices import Devices, find_devices
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.progress import progress
from abstract_play.runs.scheduler import Job, seeds_together, train_in_processes
from abstract_play.runs.settings import Problem, Settings
from abstract_play.runs.stopping import deferred_signals
from abstract_play.studies.results import name_of
from abstract_play.support.errors import UserError
from abstract_play.support.printing import say
from abstract_play.support.workers import usable_cores

# For the estimate, until a sweep has runs of its own to go by: the `paper` preset on one core of a recent CPU.
_USUAL_STEPS_A_SECOND, _SECONDS_TO_START = 100, 15
_LONGEST_NAME = 120


class Outcome(NamedTuple):
    """The folders of a sweep's runs, and the cause for each that failed."""

    folders: list[Path]  # of every run, in the order given
    failures: dict[Path, str]


def grid[S: Settings](base: S, **axes: Sequence[Any]) -> list[S]:
    """Every combination, as in `grid(Config("zork1"), preset=["paper", "drrn"], seed=range(3))`."""
    for name, values in axes.items():
        if name not in vars(base) or isinstance(values, str) or not isinstance(values, Iterable):
            raise UserError(f"An axis is the name of a setting with a list of values, not {name}={values!r}.")
    return [replace(base, **dict(zip(axes, values, strict=True))) for values in product(*axes.values())]


def sweep(
    configs: Iterable[Settings],
    out: str | os.PathLike[str] = "runs",
    jobs: int | None = None,
    slurm: bool | Mapping[str, Any] = False,
) -> Outcome:
    """Trains each configuration in a folder under `out` that its settings name, so sweeps share their common runs.

    Args:
        jobs: jobs at once. By default one for each core, or for each accelerator, or all of them on Slurm. A job is
            one run, or on an accelerator those that differ only in their seed.
        slurm: True, or submitit's Slurm parameters such as {"partition": "gpu"}, to submit the runs and wait for them.
    """
    if jobs is not None and jobs < 1:
        raise UserError(f"jobs must be at least 1, not {jobs}")
    root, on_slurm = Path(out).expanduser().resolve(), slurm is not False
    planned = plan_runs(list(configs), root)
    waiting = [config for config in planned.values() if config.steps_left()]
    options = slurm if isinstance(slurm, Mapping) else {}
    devices = find_devices() if waiting and not on_slurm else Devices()
    if devices.platform == "tpu" and (jobs or 0) > devices.number:
        raise UserError(f"A TPU chip admits one process, so jobs may be at most {devices.number} here, not {jobs}.")
    queue: list[Job] = [[config] for config in waiting]
    if devices.number or _asks_for_a_gpu(options):
        queue = seeds_together(waiting, least_jobs=1 if on_slurm else jobs or devices.number)
    jobs = min(jobs or (len(queue) if on_slurm else devices.number or usable_cores()), len(queue))
    say(_estimate(list(planned.values()), queue, jobs))
    failures: dict[Path, str] = {}
    if waiting:
        total, visible = sum(config.steps or 0 for config in waiting), waiting[0].progress
        with deferred_signals() as signalled, progress("sweep", total, float("inf"), visible) as report:
            if on_slurm:
                from abstract_play.studies.slurm import train_on_slurm

                ended = train_on_slurm(queue, jobs, options, root, signalled)
            else:
                ended = train_in_processes(queue, jobs, signalled, report, devices)
            for config, failure in ended:
                say(f"{config.out}: {failure or ('stopped' if config.steps_left() else 'finished')}")
                if failure:
                    failures[config.folder.path] = failure
                    if not config.folder.is_training():  # Then the run is another process's, and has not failed.
                        config.folder.note_failure(failure)
    return Outcome(list(planned), failures)


def _asks_for_a_gpu(options: Mapping[str, Any]) -> bool:
    """Whether Slurm's options have `gres` with a GPU, or one of `gpus`, `gpus-per-node` and their like."""
    return any(
        _asks_for_a_gpu(value)
        if isinstance(value, Mapping)
        else re.match(r"\W*(gpus|gres .*gpu)", f"{name} {value}", re.I)
        for name, value in options.items()
    )


def plan_runs(configs: Sequence[Settings], root: Path) -> dict[Path, Settings]:
    """Each run by its folder. Configurations share one only if they are the same run."""
    problems = [config.problem() for config in configs]
    namesakes = _namesakes(set(problems), root)
    planned: dict[Path, Settings] = {}
    for config, problem in zip(configs, problems, strict=True):
        for run in _placed(config, problem, root, is_ambiguous=len(namesakes[problem.name.casefold()]) > 1):
            first = planned.setdefault(run.folder.path, run)
            for name, value in vars(run).items():
                if name not in ("game", "task") and getattr(first, name) != value:
                    raise UserError(f"Two configurations differ only in {name}, so they are one run: {run.out}.")
    return planned


def _namesakes(problems: Iterable[Problem], root: Path) -> dict[str, set[str]]:
    """The checksums of the games or tasks that go by each name, in this sweep or in earlier ones under `root`."""
    checksums: dict[str, set[str]] = defaultdict(set)
    for name, sha256, _ in problems:
        checksums[name.casefold()].add(sha256)
        for description in (root / name).glob("*/*/*/config.json"):
            with suppress(UserError):  # A damaged run is refused if this sweep needs it.
                checksums[name.casefold()].add(RunFolder(description.parent).description()["game_sha256"])
    return checksums


def _placed(config: Settings, problem: Problem, root: Path, is_ambiguous: bool) -> Iterator[Settings]:
    """A run for each seed. An ambiguous name gets its checksum, but a run that exists stays where it is."""
    if config.out is not None:
        raise UserError("A sweep names its runs' folders: leave each Config's out at None.")
    config = replace(config, steps=config.steps or problem.default_steps).resolved()
    name = name_of(config.variant(), separator=",").replace("%", "%25").replace("/", "%2F")
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    for seed in range(config.seed, config.seed + config.seeds):
        plain, marked = (
            RunFolder(root / game / name / f"{config.steps}-steps" / f"seed-{seed}")
            for game in (problem.name, f"{problem.name}-{problem.sha256[:8]}")
        )
        is_there = plain.describes_a_run() and plain.description()["game_sha256"] == problem.sha256
        folder = marked if not is_there and (is_ambiguous or marked.describes_a_run()) else plain
        yield from replace(config, seed=seed, seeds=1, out=folder.path).plan()


def _estimate(planned: Sequence[Settings], queue: Sequence[Job], jobs: int) -> str:
    if not queue:
        return f"All {len(planned)} runs are finished."
    summaries = [summary for config in planned if (summary := config.folder.summary())]
    steps, seconds = (sum(summary[name] for summary in summaries) for name in ("env_steps", "seconds"))
    speed = steps / seconds if seconds > 300 else _USUAL_STEPS_A_SECOND  # a short run is mostly start-up
    lanes, runs = [0.0] * jobs, sum(map(len, queue))
    for job in queue:
        lanes[lanes.index(min(lanes))] += _SECONDS_TO_START + max(config.steps_left() for config in job) / speed
    return (
        f"{runs} of {len(planned)} runs to train{f' in {len(queue)} jobs' * (len(queue) < runs)}, {jobs} at a time: "
        f"about {timedelta(seconds=round(max(lanes)))} at {speed:.0f} steps a second each."
    )
