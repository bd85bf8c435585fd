"""Tables for a paper: a row for each game and a column for each method."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from abstract_play.studies.formats import Cell, Spread, Table
from abstract_play.studies.labels import labels_for
from abstract_play.studies.paper import MAXIMA, WHOLE_AGENT
from abstract_play.studies.results import METRICS
from abstract_play.studies.tables import Comparison

_LAYOUT = "Cells show the mean and standard deviation over seeds, with the best of ours in bold."


def methods_tables(comparison: Comparison, names: Mapping[str, str]) -> Iterator[tuple[str, Table]]:
    """A table for each metric that every run has, after the metric's key."""
    for metric in METRICS:
        if all(result.summary.get(metric) is not None for result in comparison.results):
            yield metric, _table(comparison, metric, labels_for(comparison.variants, names))


def _table(comparison: Comparison, metric: str, labels: Mapping[str, str]) -> Table:
    games, variants = comparison.games, comparison.variants
    scores = {cell: np.array([seed.summary[metric] for seed in seeds]) for cell, seeds in comparison.cells.items()}
    quoted = [
        variant
        for variant in sorted({WHOLE_AGENT, *variants})
        if any(comparison.quoted(game, variant) for game in games)
    ]
    rows: list[list[Cell]] = [
        [
            game,
            *_with_best([_spread([scores[game, name]]) if (game, name) in scores else None for name in variants]),
            *(comparison.quoted(game, variant) for variant in quoted),
        ]
        for game in games
    ]
    shared, footer = comparison.shared_games(variants), []
    counts = sorted(set(map(len, scores.values())))
    seeds = f"{counts[0]}" + f" to {counts[-1]}" * (len(counts) > 1) + (" seeds" if counts[-1] > 1 else " seed")
    note = f"{METRICS[metric].meaning}. {_LAYOUT} A cell has {seeds}.{comparison.caveats}"
    if len(shared) > 1:
        ours = [_spread([100 * scores[game, variant] / MAXIMA[game] for game in shared]) for variant in variants]
        theirs = [comparison.quoted_share(shared, variant) for variant in quoted]
        footer = [["Mean share of the maximum (%)", *_with_best(ours), *theirs]]
        note += f" The mean share is over {', '.join(shared)}." * (len(shared) < len(games))
    note += " Quoted columns are the test scores of Zhu et al. (2023), not ours." * bool(quoted)
    header = ["Game", *labels.values(), *(f"{labels.get(variant, variant)} (quoted)" for variant in quoted)]
    return Table(f"{METRICS[metric].name}: {comparison.description}", note, header, rows, footer)


def _spread(games: Sequence[np.ndarray]) -> Spread:
    """Of the mean over games, from each one's scores [seeds]. Seeds are taken to be independent between games."""
    mean = float(np.mean([seeds.mean() for seeds in games]))
    if min(map(len, games)) < 2:
        return Spread(mean)
    return Spread(mean, float(np.sqrt(sum(seeds.var(ddof=1) for seeds in games)) / len(games)))


def _with_best(cells: Sequence[Spread | None]) -> list[Cell]:
    means = [cell.mean for cell in cells if cell]
    return [
        cell._replace(is_best=len(means) > 1 and bool(np.isclose(cell.mean, max(means)))) if cell else "not run"
        for cell in cells
    ]
