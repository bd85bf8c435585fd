"""One compact row for each run, read from run folders or from a file of such rows."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from abstract_play.errors import UserError
from abstract_play.runs.folder import RunFolder
from abstract_play.studies.variants import PROTOCOL, differences, name_of

CURVE_POINTS = 100
_SUMMARY = ("env_steps", "seconds", "episodes", "score_last100", "score_max", "score_greedy", "device")
_UNUSABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_ONLY_FOR_WATCHING = ("evaluate_every", "log_every")


@dataclass(frozen=True)
class Result:
    agent: str
    game: str  # or the task
    game_sha256: str
    settings: dict[str, Any]
    versions: dict[str, str]  # with the commit, if it was trained from a git checkout
    summary: dict[str, Any]
    curve: list[list[float]]  # [points, 3] Steps, seconds and the mean of the last 100 episodes.

    @property
    def steps(self) -> int:
        """The budget, or as much of it as an unfinished run has used."""
        return min(self.settings["steps"], self.summary["env_steps"])

    @cached_property
    def protocol(self) -> tuple[tuple[str, Any], ...]:
        own = ((name, self.settings.get(name)) for name in PROTOCOL[self.agent])
        return ("agent", self.agent), ("steps", self.steps), *own

    @cached_property
    def variant(self) -> str:
        chosen = differences(self.agent, self.settings, self.steps)
        return name_of(chosen, without=(*PROTOCOL[self.agent], *_ONLY_FOR_WATCHING))

    @property
    def identity(self) -> tuple:
        return self.protocol, self.game_sha256, self.variant, self.settings["seed"]


def read_results(paths: Iterable[str | os.PathLike[str]]) -> list[Result]:
    """From run folders, folders with runs anywhere below them, and files written by `write_results`."""
    found: dict[tuple, tuple[Result, Path]] = {}
    for path in (Path(own).expanduser() for own in paths):
        results = list(_from_file(path) if path.is_file() else _from_folders(path))
        if not results:
            raise UserError(f"{path} holds no run with a finished episode." if path.exists() else f"{path} not found.")
        for result, source in results:
            earlier, its_source = found.setdefault(result.identity, (result, source))
            # Two runs of one seed are not two samples.
            if earlier.summary["score_last100"] != result.summary["score_last100"]:
                raise UserError(f"{its_source} and {source} hold the same settings and seed, but not the same score.")
    return sorted((result for result, _ in found.values()), key=lambda own: (own.game, own.variant, repr(own.identity)))


def write_results(results: Iterable[Result], path: Path) -> None:
    path.write_text("".join(json.dumps(asdict(result)) + "\n" for result in results))


def _from_file(path: Path) -> Iterator[tuple[Result, Path]]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    yield _checked(Result(**json.loads(line))), path
            except _UNUSABLE:
                raise UserError(f"Line {number} of {path} is not a run's result.") from None


def _from_folders(path: Path) -> Iterator[tuple[Result, Path]]:
    for folder in (RunFolder(own.parent) for own in sorted(path.rglob("summary.json"))):
        summary = folder.summary() or {}
        # SSI's own run has no task to score.
        if not folder.describes_a_run() or summary.get("method") == "initialisation":
            continue
        description = folder.description()
        try:
            lines = [line for line in folder.records("metrics.jsonl") if line["env_steps"] < summary["env_steps"]]
            points = [[own[name] for name in ("env_steps", "seconds", "score_last100")] for own in (*lines, summary)]
            points = [[steps, seconds, round(score, 4)] for steps, seconds, score in points if score is not None]
            kept = np.unique(np.linspace(0, len(points) - 1, min(len(points), CURVE_POINTS)).round().astype(int))
            result = Result(
                description["agent"],
                summary.get("task", description["game"]),
                description["game_sha256"],
                # A path of this machine is of no use elsewhere.
                {name: value for name, value in description["settings"].items() if name not in ("frames", "task")},
                description["versions"],
                {name: summary.get(name) for name in _SUMMARY},
                [points[index] for index in kept],
            )
            if summary["score_last100"] is not None:
                yield _checked(result), folder.path
        except _UNUSABLE:
            raise UserError(f"{folder.path} is damaged: its summary, settings and metrics do not fit.") from None


def _checked(result: Result) -> Result:
    """Raises one of Python's own errors unless the parts that a report reads are usable."""
    hash((result.identity, result.game.lower(), result.versions.get("commit")))
    numbers = [result.summary[name] + 0.0 for name in ("score_last100", "score_max", "seconds")]
    greedy = result.summary.get("score_greedy")
    if not np.isfinite([*numbers, 0.0 if greedy is None else greedy + 0.0, *np.array(result.curve, float)[:, 2]]).all():
        raise ValueError
    return result
