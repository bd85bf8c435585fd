"""Trains many runs: skips the finished, resumes the rest, and goes on when one fails."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from abstract_play.children import usable_cores
from abstract_play.errors import UserError
from abstract_play.games.catalogue import StoryFile, find_story
from abstract_play.printing import say
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.progress import Report, progress
from abstract_play.runs.stopping import deferred_signals
from abstract_play.skills.config import PER_CALL, Config
from abstract_play.skills.plan import default_steps, folder_of, plan_runs, steps_left
from abstract_play.skills.processes import TrainingProcess, stop
from abstract_play.studies.variants import differences, name_of

# For the estimate, until a sweep has runs of its own to go by: the `paper` preset on one core of a recent CPU.
_USUAL_STEPS_A_SECOND, _SECONDS_TO_START = 100, 15
_LONGEST_NAME = 120


class Outcome(NamedTuple):
    folders: list[Path]  # of every run, in the order given
    failures: dict[Path, str]


def grid(base: Config, **axes: Sequence[Any]) -> list[Config]:
    """Every combination, as in `grid(Config("zork1"), preset=["paper", "drrn"], seed=range(3))`."""
    for name, values in axes.items():
        if name not in vars(base) or isinstance(values, str) or not isinstance(values, Iterable):
            raise UserError(f"An axis is the name of a setting with a list of values, not {name}={values!r}.")
    return [replace(base, **dict(zip(axes, values, strict=True))) for values in product(*axes.values())]


def sweep(
    configs: Iterable[Config],
    out: str | os.PathLike[str] = "runs",
    jobs: int | None = None,
    slurm: bool | Mapping[str, Any] = False,
) -> Outcome:
    """Trains each configuration in a folder under `out` that its settings name, so sweeps share their common runs.

    Args:
        jobs: runs at once. By default one for each core, or all of them on Slurm.
        slurm: True, or submitit's Slurm parameters such as {"partition": "gpu"}, to submit the runs and wait for them.
    """
    if jobs is not None and jobs < 1:
        raise UserError(f"jobs must be at least 1, not {jobs}")
    root, on_slurm = Path(out).expanduser().resolve(), slurm is not False
    planned = _plan(list(configs), root)
    waiting = [config for config in planned.values() if steps_left(config)]
    jobs = min(jobs or (len(waiting) if on_slurm else usable_cores()), len(waiting))
    say(_estimate(list(planned.values()), waiting, jobs))
    failures: dict[Path, str] = {}
    if waiting:
        total, visible = sum(config.steps or 0 for config in waiting), waiting[0].progress
        with deferred_signals() as signalled, progress("sweep", total, float("inf"), visible) as report:
            if on_slurm:
                from abstract_play.studies.slurm import train_on_slurm

                ended = train_on_slurm(waiting, jobs, slurm if isinstance(slurm, Mapping) else {}, root, signalled)
            else:
                ended = _train_here(waiting, jobs, signalled, report)
            for config, failure in ended:
                say(f"{config.out}: {failure or ('stopped' if steps_left(config) else 'finished')}")
                if failure:
                    failures[(folder := folder_of(config)).path] = failure
                    if not folder.is_training():  # Then the run is another process's, and has not failed.
                        folder.note_failure(failure)
    return Outcome(list(planned), failures)


def _plan(configs: Sequence[Config], root: Path) -> dict[Path, Config]:
    """Each run by its folder. Configurations share one only if they are the same run."""
    stories = {game: find_story(game) for game in dict.fromkeys(config.game for config in configs)}
    namesakes = _namesakes(stories.values(), root)
    planned: dict[Path, Config] = {}
    for config in configs:
        story = stories[config.game]
        for run in _placed(config, story, root, is_ambiguous=len(namesakes[story.name.casefold()]) > 1):
            first = planned.setdefault(folder_of(run).path, run)
            if differing := [
                name for name in sorted(PER_CALL - {"game"}) if getattr(first, name) != getattr(run, name)
            ]:
                raise UserError(f"Two configurations differ only in {differing[0]}, so they are one run: {run.out}.")
    return planned


def _namesakes(stories: Iterable[StoryFile], root: Path) -> dict[str, set[str]]:
    """The checksums of the story files that go by each name, in this sweep or in earlier ones under `root`."""
    checksums: dict[str, set[str]] = defaultdict(set)
    for story in stories:
        checksums[story.name.casefold()].add(story.sha256)
        for description in (root / story.name).glob("*/*/*/config.json"):
            with suppress(UserError):  # A damaged run is refused if this sweep needs it.
                checksums[story.name.casefold()].add(RunFolder(description.parent).description()["game_sha256"])
    return checksums


def _placed(config: Config, story: StoryFile, root: Path, is_ambiguous: bool) -> Iterator[Config]:
    """A run for each seed. An ambiguous name gets its story's checksum, but a run that exists stays where it is."""
    if config.out is not None:
        raise UserError("A sweep names its runs' folders: leave each Config's out at None.")
    steps = config.steps or default_steps(story)
    name = name_of(differences("skills", config.resolved().to_json(), steps), separator=",")
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    for seed in range(config.seed, config.seed + config.seeds):
        plain, marked = (
            RunFolder(root / game / name / f"{steps}-steps" / f"seed-{seed}")
            for game in (story.name, f"{story.name}-{story.sha256[:8]}")
        )
        is_there = plain.describes_a_run() and plain.description()["game_sha256"] == story.sha256
        folder = marked if not is_there and (is_ambiguous or marked.describes_a_run()) else plain
        yield from plan_runs(replace(config, steps=steps, seed=seed, seeds=1, out=folder.path), story)


def _estimate(planned: Sequence[Config], waiting: Sequence[Config], jobs: int) -> str:
    if not waiting:
        return f"All {len(planned)} runs are finished."
    summaries = [summary for config in planned if (summary := folder_of(config).summary())]
    steps, seconds = (sum(summary[name] for summary in summaries) for name in ("env_steps", "seconds"))
    speed = steps / seconds if seconds > 300 else _USUAL_STEPS_A_SECOND  # a short run is mostly start-up
    lanes = [0.0] * jobs
    for config in waiting:
        lanes[lanes.index(min(lanes))] += _SECONDS_TO_START + steps_left(config) / speed
    return (
        f"{len(waiting)} of {len(planned)} runs to train, {jobs} at a time: "
        f"about {timedelta(seconds=round(max(lanes)))} at {speed:.0f} steps a second each."
    )


def _train_here(
    configs: Sequence[Config], jobs: int, signalled: Callable[[], bool], report: Report
) -> Iterator[tuple[Config, str | None]]:
    """Yields each run as it ends, with the cause if it failed."""
    workers = max(0, usable_cores() // jobs - 1)
    waiting, running, done = list(configs), list[TrainingProcess](), 0
    try:
        while (waiting or running) and not signalled():
            while waiting and len(running) < jobs:
                config = waiting.pop(0)
                running.append(
                    TrainingProcess(config if config.workers is not None else replace(config, workers=workers))
                )
            time.sleep(0.1)
            for child in [child for child in running if not child.is_running]:
                running.remove(child)
                done += child.config.steps or 0
                yield child.config, child.failure
            report(done + sum(child.latest["steps"] for child in running), None)
    finally:
        stop(running)
