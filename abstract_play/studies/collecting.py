"""Finds the runs that a report covers, and reads a result from each, whether or not it has finished."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abstract_play.runs.folder import RunFolder
from abstract_play.studies import results
from abstract_play.studies.results import CURVE_POINTS, UNUSABLE, Result, curve_point
from abstract_play.support.errors import UserError, cause_of, one_line

Paths = str | os.PathLike[str]
_SUMMARY = ("env_steps", "seconds", "episodes", "score_last100", "score_max", "score_greedy", "device")


class _Collected(NamedTuple):
    results: list[Result]
    folders: list[Path]  # that gave a result
    notes: dict[Path, str]  # on the folders that gave none, or that lie behind a symbolic link


class _OneGame(RunFolder):
    """A run on several games, read as if it were on one of them. Its steps are still those of all."""

    def __init__(self, path: Path, game: str) -> None:
        super().__init__(path)
        self._game = game

    def description(self) -> dict[str, Any]:
        found = super().description()
        return found | {"game": self._game, "game_sha256": found["games"][self._game]}

    def summary(self) -> dict[str, Any] | None:
        return (found := super().summary()) and self._narrowed(found)

    def records(self, log: str) -> list[dict[str, Any]]:
        if log == "episodes.jsonl":
            return [episode for episode in super().records(log) if episode["game"] == self._game]
        return list(map(self._narrowed, super().records(log)))

    def _narrowed(self, record: dict[str, Any]) -> dict[str, Any]:
        scores = record["games"][self._game]
        return record | scores | {"score_max": scores["score_max"] or 0}


def collect(runs: Paths | Iterable[Paths]) -> _Collected:
    """Reads the results in run folders, in folders above them and in results.jsonl files."""
    if not (paths := [runs] if isinstance(runs, str | os.PathLike) else list(runs)):
        raise UserError("Name at least one run folder.")
    found: list[tuple[Result, Path]] = []
    notes: dict[Path, str] = {}
    visited: set[Path] = set()
    for path in (Path(given).expanduser() for given in paths):
        if not path.exists():
            raise UserError(f"{path} not found.")
        entries, real = len(found) + len(notes), path.resolve()
        if path.is_file():
            found += [(result, path) for result in results.results_in(path)]
        else:
            found += _results_below(path, visited, notes)
        # It also adds nothing if an earlier path has led to its runs.
        places = (place.resolve() for place in (*notes, *(source for _, source in found)))
        if len(found) + len(notes) == entries and not any(place.is_relative_to(real) for place in places):
            notes[path] = "Left out: it holds no run."
    if not found:
        path, note = next(iter(notes.items()))
        raise UserError(f"There is nothing to report. {path}: {note.removeprefix('Left out: ')}")

    distinct: dict[tuple, tuple[Result, Path]] = {}
    for result, source in sorted(found, key=lambda pair: pair[1].is_file()):  # A folder has more to tell than a row.
        earlier, its_source = distinct.setdefault(result.identity, (result, source))
        # Two runs of one seed are not two samples.
        if earlier.summary["score_last100"] != result.summary["score_last100"]:
            raise UserError(f"{its_source} and {source} hold the same settings and seed, but not the same score.")
    for steps, peers in results.common_steps(result for result, _ in distinct.values()):
        for result, source in (distinct[peer.identity] for peer in peers):
            if source.is_dir() and result.summary["env_steps"] > steps:
                folder = _OneGame(source, result.game) if result.other_games else RunFolder(source)
                result.earlier.append(_summary_from_logs(folder, steps))
    ordered = sorted(distinct.values(), key=lambda pair: (pair[0].game, pair[0].variant, repr(pair[0].identity)))
    return _Collected([result for result, _ in ordered], [*{path: None for _, path in ordered if path.is_dir()}], notes)


def _results_below(root: Path, visited: set[Path], notes: dict[Path, str]) -> Iterator[tuple[Result, Path]]:
    for folder in (part for whole in _run_folders(root, visited, notes) for part in _by_game(whole)):
        try:
            result = _result_of(folder)
        except (UserError, OSError) as error:
            notes[folder.path] = f"Left out: {one_line(error)}"
            continue
        if result:
            if folder.path.resolve() != root.resolve() / folder.path.relative_to(root):
                notes[folder.path] = "Included, through a symbolic link."
            yield result, folder.path


def _by_game(folder: RunFolder) -> list[RunFolder]:
    with suppress(UserError, OSError):  # `_result_of` meets the same error, and reports it.
        if isinstance(games := folder.description().get("games"), dict):
            return [_OneGame(folder.path, game) for game in games]
    return [folder]


def _run_folders(root: Path, visited: set[Path], notes: dict[Path, str]) -> Iterator[RunFolder]:
    """Follows symbolic links, but none that leads back up, and visits no folder twice."""

    def unreadable(error: OSError) -> None:
        notes[Path(error.filename)] = f"Left out: {cause_of(error)}."

    top = root.resolve()
    for path, children, files in root.walk(on_error=unreadable, follow_symlinks=True):
        if (real := path.resolve()) in visited or real in top.parents:
            children.clear()
            continue
        visited.add(real)
        children.sort(key=lambda name: ((path / name).is_symlink(), name))
        if (folder := RunFolder(path)).is_ours():
            children[:] = [name for name in children if name not in ("checkpoints", "wandb")]
            yield folder
        else:
            for link in (path / name for name in sorted(files) if not (path / name).exists()):
                notes[link] = "Left out: a symbolic link that leads nowhere."


def _result_of(folder: RunFolder) -> Result | None:
    """None for SSI's own run, which has no task to score."""
    failure = folder.failure()
    state = "running" if folder.is_training() else failure and f"failed: {failure}"
    if not folder.describes_a_run():
        raise UserError(f"it {state}")
    description, summary = folder.description(), None
    agent, settings = description["agent"], description["settings"]
    if agent == "hints" and "method" not in settings:
        return None
    with suppress(UserError, *UNUSABLE):  # Someone else's file of that name. The logs say as much.
        summary = folder.summary()
    try:
        lines = folder.records("metrics.jsonl")
        if summary is None or (lines and lines[-1]["env_steps"] > summary["env_steps"]):
            is_scored = lines and lines[-1]["score_last100"] is not None
            last = lines[-1:] if is_scored else folder.records("episodes.jsonl")[-1:]
            summary, state = _summary_from_logs(folder, last[0]["env_steps"] if last else 0), state or "killed"
        elif summary["env_steps"] >= settings["steps"]:
            state = None
        if summary["score_last100"] is None:
            raise UserError("it has no finished episode" + f" ({state})" * bool(state))
        earlier = [line for line in lines if line["env_steps"] < summary["env_steps"]]
        points = [curve_point(record) for record in (*earlier, summary) if record["score_last100"] is not None]
        kept = np.unique(np.linspace(0, len(points) - 1, min(len(points), CURVE_POINTS)).round().astype(int))
        if agent == "hints" and not str(settings["task"]).strip().isdecimal():
            settings = settings | {"reading": None}  # A task file has its own goal.
        result = Result(
            agent,
            description["task"]["name"] if agent == "hints" else description["game"],
            description["game_sha256"],
            # A path of this machine is of no use elsewhere.
            {name: value for name, value in settings.items() if name not in ("frames", "task")},
            description["versions"],
            {name: summary.get(name) for name in _SUMMARY}
            | _tests([*lines, summary])
            | ({"state": state} if state else {}),
            [points[index] for index in kept],
            given=None if agent in ("skills", "hints") else description["variant"],
        )
        return results.checked(result)
    except UserError:
        raise
    except UNUSABLE:
        raise UserError("it is damaged: its summary, settings and metrics do not fit.") from None


def _tests(records: Iterable[dict[str, Any]]) -> dict[str, float]:
    """The last and the best test episode's scores, if these lines of metrics have any."""
    scores = [record["score_test"] for record in records if record.get("score_test") is not None]
    return {"score_test": scores[-1], "score_best_test": max(scores)} if scores else {}


def _summary_from_logs(folder: RunFolder, steps: int) -> dict[str, Any]:
    """A run's figures as they stood after `steps`."""
    try:
        scores = [episode["score"] for episode in folder.records("episodes.jsonl") if episode["env_steps"] <= steps]
        lines = folder.records("metrics.jsonl")
        clock = np.transpose([(0, 0), *((line["env_steps"], line["seconds"]) for line in lines)])
        lines = [line for line in lines if line["env_steps"] <= steps]
        return {
            "env_steps": steps,
            "seconds": round(float(np.interp(steps, *clock)), 2) if steps <= clock[0, -1] else None,
            "episodes": len(scores),
            "score_last100": sum(scores[-100:]) / len(scores[-100:]) if scores else None,
            "score_max": max([*scores, *(line["score_max"] for line in lines)], default=None),
            "score_greedy": next((line["score_greedy"] for line in reversed(lines) if "score_greedy" in line), None),
        } | _tests(lines)
    except UNUSABLE:
        raise UserError(f"The logs in {folder.path} are damaged.") from None
