"""Turns results into tables. Only runs that differ in nothing but their seed are averaged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from abstract_play.games.catalogue import SUITE
from abstract_play.games.settings import PAPER_STEPS
from abstract_play.studies.formats import Cell, Table
from abstract_play.studies.paper import MAXIMA, Experiment, paper_score
from abstract_play.studies.results import METRICS, Result, common_steps
from abstract_play.studies.statistics import Interval, bootstrap, interquartile_mean

_INTERVALS = "Intervals are 95% bootstrap intervals over seeds"
_TESTS = ("score_test", "score_best_test")


class Comparison(NamedTuple):
    """Runs under one protocol."""

    protocol: dict
    cells: dict[tuple[str, str], list[Result]]  # (game, variant) -> its seeds

    @property
    def results(self) -> list[Result]:
        """Every run in it."""
        return [result for seeds in self.cells.values() for result in seeds]

    @property
    def games(self) -> list[str]:
        """Those with a run."""
        return list(dict.fromkeys(game for game, _ in self.cells))

    @property
    def variants(self) -> list[str]:
        """Those with a run."""
        return sorted({variant for _, variant in self.cells})

    def shared_games(self, variants: Sequence[str]) -> list[str]:
        """Those of the paper's games that all these variants have run."""
        return [game for game in MAXIMA if variants and all((game, name) in self.cells for name in variants)]

    def quoted(self, game: str, variant: str) -> float | None:
        """The paper's score for a cell, if these runs kept to its rules."""
        rules = self.protocol
        is_alike = rules.get("actions") in ("fast", "jericho") and rules["max_moves"] == 100 and not rules["restore"]
        return paper_score(game, variant) if is_alike else None

    def quoted_share(self, games: Sequence[str], variant: str) -> float | None:
        """The paper's mean percentage of the maximum, if it has a score for each of these games."""
        shares = [100 * score / MAXIMA[game] for game in games if (score := self.quoted(game, variant)) is not None]
        return float(np.mean(shares)) if len(shares) == len(games) else None

    @property
    def is_cut(self) -> bool:
        """Whether it shows runs short of their budget."""
        return not all(result.is_finished for result in self.results)

    @property
    def description(self) -> str:
        """The protocol in words, for a title."""
        rules = self.protocol
        taken = sorted({result.summary["env_steps"] if result.overruns else result.steps for result in self.results})
        steps = f"{taken[0]:,}" + f" to {taken[-1]:,}" * (len(taken) > 1) + " steps"
        parts = [steps + " (unfinished)" * self.is_cut]
        if "max_moves" not in rules:
            return parts[0]
        parts.append(f"at most {rules['max_moves']} moves")
        if rules["domain"] == "hints":
            return ", ".join([*parts, "18 actions", *[f"goals as {rules['reading']}"] * bool(rules["reading"])])
        seed = "fixed" if rules["game_seed"] is None else rules["game_seed"]
        returns = {None: [], True: ["returns by state restore"], False: ["returns by replay"]}[rules["restore"]]
        return ", ".join([*parts, f"{rules['actions']} actions", f"emulator seed {seed}", *returns])

    @property
    def note(self) -> str:
        """The metric and the handicaps, for a caption."""
        return f"{METRICS['score_last100'].meaning}. {_INTERVALS}.{self.caveats}"

    @property
    def caveats(self) -> str:
        """The end of a caption: the handicaps, and where the runs fall short."""
        note = ""
        if self.is_cut:
            note += " Some runs are unfinished, so all are shown at the steps that all have reached."
        if any(result.summary.get("interpolated") for result in self.results):
            note += " Some scores are interpolated from a stored curve."
        if (domain := self.protocol["domain"]) != "text":
            return note + " Each episode scores 1 at the goal. SSI's own steps are not counted." * (domain == "hints")
        note += " Handicaps: valid commands, the room's description and the inventory at every step."
        if self.protocol["restore"] is not None:
            note += " Exploration also reads the object tree, and what each valid command would change."
            note += " Its episodes begin with a route from the archive; the greedy one is the network's alone."
        if self.protocol["steps"] < PAPER_STEPS and any(game in MAXIMA for game, _ in self.cells):
            note += f" This is a reduced budget: the paper's scores are after {PAPER_STEPS:,} steps."
        return note


def compare(results: Iterable[Result]) -> list[Comparison]:
    """Groups results by protocol, the longest first. Unfinished runs are also compared at their common steps."""
    results = list(results)
    cut = [result.at(steps) for steps, peers in common_steps(results) for result in peers]
    distinct: dict[tuple, Result] = {}
    for result in (*(result for result in results if result.is_finished), *filter(None, cut)):
        distinct.setdefault(result.identity, result)
    results = sorted(distinct.values(), key=lambda result: (result.game, result.variant))
    files: dict[str, set[str]] = defaultdict(set)
    for result in results:
        files[result.game] |= {result.game_sha256, *([SUITE[result.game].sha256] if result.game in SUITE else [])}
    cells: dict[tuple, dict[tuple[str, str], list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in sorted(results, key=lambda result: -result.steps):
        game, sha256 = result.game, result.game_sha256
        is_plain = len(files[game]) == 1 or (game in SUITE and SUITE[game].sha256 == sha256)
        cells[result.protocol][game if is_plain else f"{game} ({sha256[:8]})", result.variant].append(result)
    return [Comparison(dict(protocol), dict(runs)) for protocol, runs in cells.items()]


def scores(comparison: Comparison) -> Table:
    """A row for each game and variant."""
    rows, tests = [], _tests_in(comparison)
    for (game, variant), seeds in comparison.cells.items():
        best, seconds = _column(seeds, "score_max"), _mean(seeds, "seconds")
        rows.append(
            [
                *(game, variant, len(seeds), *_cells(bootstrap([_column(seeds)]))),
                None if None in best else float(np.max(best)),
                _mean(seeds, "score_greedy"),
                None if seconds is None else round(seconds),
                comparison.quoted(game, variant),
                *(_mean(seeds, test) for test in tests),
            ]
        )
    header = ["Game", "Variant", "Seeds", "Score", "Low", "High", "Best seen", "Greedy", "Seconds", "The paper's"]
    return Table(f"Scores: {comparison.description}", comparison.note, [*header, *tests.values()], rows)


def unfinished(results: Iterable[Result]) -> Iterator[Table]:
    """A table of the runs that have not ended as planned, if there are any, with their latest figures."""
    rows = [
        [
            *(result.game, result.chosen_variant, str(result.settings["seed"]), result.state),
            *(result.summary["env_steps"], result.settings["steps"]),
            *(result.summary["score_last100"], result.summary.get("score_greedy")),
        ]
        for result in sorted(results, key=lambda run: (run.game, run.chosen_variant, run.settings["seed"]))
        if result.state != "finished"
    ]
    if rows:
        header = ["Game", "Variant", "Seed", "State", "Steps", "Budget", "Score", "Greedy"]
        yield Table(
            "Unfinished runs", "Each is at its own latest step here, so these scores do not compare.", header, rows
        )


def folder_notes(notes: Mapping[Path, str]) -> Iterator[Table]:
    """A table of the folders that were left out or found through a link, if there are any."""
    if notes:
        rows = [[str(path), note] for path, note in notes.items()]
        yield Table("Notes on folders", "Runs that are left out, or found through a link.", ["Folder", "Note"], rows)


def aggregates(comparison: Comparison) -> Iterator[Table]:
    """Mean shares of the maximum, over the paper's games that every variant has run, if there are several."""
    variants = list(dict.fromkeys(variant for game, variant in comparison.cells if game in MAXIMA))
    games = comparison.shared_games(variants)
    if len(games) < 2:
        return
    rows = []
    for variant in variants:
        shares = [100 * np.array(_column(comparison.cells[game, variant])) / MAXIMA[game] for game in games]
        ours = *_cells(bootstrap(shares)), *_cells(interquartile_mean(shares))
        rows.append([variant, min(map(len, shares)), *ours, comparison.quoted_share(games, variant)])
    header = ["Variant", "Fewest seeds", "Mean", "Low", "High", "IQM", "IQM low", "IQM high", "The paper's mean"]
    note = f"{comparison.note} IQM is the interquartile mean. Seeds are resampled within each of {', '.join(games)}."
    yield Table(f"Percent of the maximum score: {comparison.description}", note, header, rows)


def bearing_on(experiment: Experiment, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The comparisons with a run of the experiment. Failing that, one that can show it as not run."""
    cells = {(game, arm.variant) for game in experiment.games for arm in experiment.arms}
    possible = [comparison for comparison in comparisons if comparison.protocol["domain"] == "text"]
    return [comparison for comparison in possible if cells & comparison.cells.keys()] or possible[:1]


def beside_the_paper(comparison: Comparison, experiment: Experiment) -> Table:
    """Every cell of one of the paper's experiments, with our score and the paper's."""
    rows, tests = [], _tests_in(comparison)
    for index, game in enumerate(experiment.games):
        for arm in experiment.arms:
            seeds = comparison.cells.get((game, arm.variant), [])
            ours = _cells(bootstrap([_column(seeds)])) if seeds else ["not run", None, None]
            theirs = arm.scores[index] if arm.scores else None
            rows.append([game, arm.label, len(seeds), *ours, theirs, *(_mean(seeds, test) for test in tests)])
    header = ["Game", "Variant", "Seeds", "Ours", "Low", "High", "The paper's", *tests.values()]
    return Table(f"{experiment.title} ({comparison.description})", comparison.note, header, rows)


def _column(seeds: Sequence[Result], name: str = "score_last100") -> list[float]:
    return [seed.summary.get(name) for seed in seeds]  # type: ignore[misc]


def _mean(seeds: Sequence[Result], name: str) -> float | None:
    return None if not seeds or None in (column := _column(seeds, name)) else float(np.mean(column))


def _tests_in(comparison: Comparison) -> dict[str, str]:
    """The keys and names of the test scores, if a run has them."""
    return {key: METRICS[key].name for key in _TESTS if any(key in result.summary for result in comparison.results)}


def _cells(interval: Interval) -> list[Cell]:
    return [None if np.isnan(value) else float(value) for value in interval]
