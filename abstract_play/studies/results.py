"""One compact row for each run, and the file of such rows from which a report can be rebuilt."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from abstract_play.config import Config
from abstract_play.hints import config as hints
from abstract_play.runs.folder import write_atomically
from abstract_play.support.errors import UserError

CURVE_POINTS = 100
UNUSABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_BUILT_IN: dict[str, Any] = {"skills": Config, "hints": hints.Config}
# Scores under different values of these do not compare, so they never share a table.
_PROTOCOL = {"text": ("actions", "max_moves", "game_seed", "restore"), "hints": ("max_moves", "reading")}
_NOT_A_VARIANT = ("evaluate_every", "log_every", "ssi_seed")


class Metric(NamedTuple):
    """A kind of score."""

    name: str
    meaning: str


_TEST = "test episode, which has one skill throughout and a random command one time in ten"
METRICS = {
    "score_last100": Metric("Training mean", "The score is the mean of the last 100 training episodes"),
    "score_greedy": Metric("Greedy", "The score is that of the last greedy episode"),
    "score_test": Metric("Final test", f"The score is that of the last {_TEST}"),
    "score_best_test": Metric("Best test", f"The score is that of the run's best {_TEST}"),
}


def name_of(variant: Mapping[str, Any], without: Collection[str] = (), separator: str = " ") -> str:
    """A name for `Settings.variant`, such as "paper forward_weight=0"."""
    (_, family), *rest = variant.items()
    shown = (f"{name}={value}".removesuffix(".0") for name, value in rest if name not in without)
    return separator.join([family, *shown])


@dataclass(frozen=True)
class Result:
    """What a report needs of one run."""

    agent: str
    game: str  # or the task
    game_sha256: str
    settings: dict[str, Any]
    versions: dict[str, str]  # with the commit, if it was trained from a git checkout
    summary: dict[str, Any]
    curve: list[list[float]]  # [points, 3] Steps, seconds and the mean of the last 100 episodes.
    earlier: list[dict[str, Any]] = field(default_factory=list)  # Its summary at steps that a slower run has reached.
    given: dict[str, Any] | None = None  # `Settings.variant`, for an agent whose code a report does not have.

    @property
    def is_finished(self) -> bool:
        """Whether the run has reached its budget."""
        return self.summary["env_steps"] >= self.settings["steps"]

    @property
    def state(self) -> str:
        """One of finished, stopped, running, killed, or "failed: CAUSE"."""
        return str(self.summary.get("state", "finished" if self.is_finished else "stopped"))

    @property
    def other_games(self) -> list[str]:
        """The games that the same agent was trained on, beside this one."""
        games = self.settings.get("game")
        return [game for game in games if game != self.game] if isinstance(games, list) else []

    @property
    def overruns(self) -> bool:
        """Whether the agent's steps have no fixed size, so that each seed may pass the budget by another amount."""
        return self.settings.get("preset") == "explore" or self.agent not in _BUILT_IN

    @property
    def steps(self) -> int:
        """The steps taken, or the budget if they only round it up. Tables show by how much a run `overruns`."""
        taken, budget = self.summary["env_steps"], self.settings["steps"]
        at_once = self.settings.get("num_envs", 1) * self.settings.get("rollout_steps", 1)
        return budget if self.is_finished and (self.overruns or taken < budget + at_once) else taken

    @cached_property
    def conditions(self) -> tuple[tuple[str, Any], ...]:
        """The protocol, apart from the steps."""
        domain = "text" if "actions" in self.settings else self.agent
        return ("domain", domain), *((name, self.settings.get(name)) for name in _PROTOCOL.get(domain, ()))

    @property
    def protocol(self) -> tuple[tuple[str, Any], ...]:
        """All that must be equal for two scores to compare."""
        return *self.conditions, ("steps", self.steps)

    @cached_property
    def variant(self) -> str:
        """The name of its settings, as a run of `steps`. One that was cut short differs in its schedule of epsilon."""
        return self._variant_for(self.steps)

    @cached_property
    def chosen_variant(self) -> str:
        """The name of its settings, as a run of its whole budget."""
        return self._variant_for(self.settings["steps"])

    def _variant_for(self, steps: int) -> str:
        shared = {"games": "+".join(self.settings["game"])} if self.other_games else {}
        if (kind := _BUILT_IN.get(self.agent)) is None:
            return name_of((self.given or {"agent": self.agent}) | shared, without=dict(self.conditions))
        known = {setting.name: self.settings[setting.name] for setting in fields(kind) if setting.name in self.settings}
        config = kind.from_json(known | {"steps": steps})
        # A stored run may have been given idle settings, and they do not make it a variant.
        without = (*dict(self.conditions), *_NOT_A_VARIANT, *config.idle_settings())
        return name_of(config.variant() | shared, without)

    @property
    def identity(self) -> tuple:
        """Equal for two copies of one run."""
        return self.protocol, self.game_sha256, self.variant, self.settings["seed"]

    def at(self, steps: int) -> "Result | None":
        """The run as it stood after `steps`, or None if no episode had ended.

        Without an exact summary in `earlier`, the score is read off the curve, and marked as interpolated.
        """
        if steps == self.summary["env_steps"]:
            return self
        summary = next((summary for summary in self.earlier if summary["env_steps"] == steps), None)
        if summary is None and steps >= self.curve[0][0]:
            places, *columns = np.transpose(self.curve)
            seconds, score = (float(np.interp(steps, places, column)) for column in columns)
            summary = {"env_steps": steps, "seconds": seconds, "score_last100": score, "interpolated": True}
        if summary is None or summary["score_last100"] is None:
            return None
        curve = [point for point in self.curve if point[0] < steps]
        return replace(self, summary=summary, curve=[*curve, curve_point(summary)])


def curve_point(record: dict[str, Any]) -> list[float]:
    """A point of `Result.curve`, from a summary or a line of metrics."""
    return [record["env_steps"], record["seconds"] or 0, round(record["score_last100"], 4)]


def common_steps(results: Iterable[Result]) -> Iterator[tuple[int, list[Result]]]:
    """For each game, protocol and budget with an unfinished run: the steps that all have reached, and the runs."""
    groups: dict[tuple, list[Result]] = defaultdict(list)
    for result in results:
        groups[result.conditions, result.settings["steps"], result.game_sha256].append(result)
    for peers in groups.values():
        # Of two copies of a run, such as its folder and an older results.jsonl, the one that got further counts.
        by_steps = sorted(peers, key=lambda peer: peer.summary["env_steps"])
        peers = list({(peer.chosen_variant, peer.settings["seed"]): peer for peer in by_steps}.values())
        if not all(peer.is_finished for peer in peers):
            yield min(peer.summary["env_steps"] for peer in peers), peers


def write_results(results: Iterable[Result], path: Path) -> None:
    """Writes a line of JSON for each result."""
    write_atomically(path, "".join(json.dumps(asdict(result)) + "\n" for result in results).encode())


def results_in(path: Path) -> Iterator[Result]:
    """The results in a file that `write_results` wrote."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    yield checked(Result(**json.loads(line)))
            except UNUSABLE:
                raise UserError(f"Line {number} of {path} is not a run's result.") from None


def checked(result: Result) -> Result:
    """Returns the result, or raises one of `UNUSABLE` if a part that a report reads is not usable."""
    hash((result.identity, result.game.lower(), result.versions.get("commit")))
    numbers = [
        result.settings["seed"] + 0.0,
        result.summary["score_last100"] + 0.0,
        *np.array(result.curve, float)[:, [0, 1, 2]].flat,
    ]
    for summary in (result.summary, *result.earlier):
        optional = summary["score_last100"], summary["seconds"], summary["score_max"], *map(summary.get, METRICS)
        numbers += [summary["env_steps"] + 0.0, *(value + 0.0 for value in optional if value is not None)]
    if not np.isfinite(numbers).all():
        raise ValueError
    return result
