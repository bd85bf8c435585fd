"""Learning curves."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from abstract_play.games.settings import PAPER_STEPS
from abstract_play.studies.figures import COLOURS
from abstract_play.studies.formats import shown
from abstract_play.studies.labels import labels_for
from abstract_play.studies.paper import WHOLE_AGENT
from abstract_play.studies.results import CURVE_POINTS
from abstract_play.studies.statistics import bootstrap
from abstract_play.studies.tables import Comparison

_LETTERS_AN_INCH = 15
_DASHES = ("-", "--", "-.")
_QUOTED = f"quoted: paper's test at {PAPER_STEPS // 1000}k"


def learning_curves(
    comparison: Comparison, by: Literal["steps", "time"] = "steps", names: Mapping[str, str] | None = None
) -> Figure:
    """A panel for each game and a line for each variant: the mean over seeds, from when all of them have a score.

    A seed that finishes before the others keeps its last score, so a line ends at the tables' figure.
    `names` has labels for the legend, by variant.
    """
    games, variants = comparison.games, comparison.variants
    columns = min(len(games), 3 if len(games) < 10 else 5)
    rows = -(-len(games) // columns)
    labels, width = labels_for(variants, names or {}), max(7, 3.2 * columns)
    across = max(1, int(width * _LETTERS_AN_INCH) // (8 + max(map(len, [*labels.values(), _QUOTED]))))
    figure = Figure(figsize=(width, 1.3 + 2.4 * rows + 0.22 * (1 + len(labels) // across)), layout="constrained")
    panels = {game: figure.add_subplot(rows, columns, index + 1) for index, game in enumerate(games)}
    lines = {}
    for (game, variant), seeds in comparison.cells.items():
        curves = [
            np.array(seed.curve)[:, [0 if by == "steps" else 1, 2]] / [1 if by == "steps" else 60, 1] for seed in seeds
        ]
        first, last = max(curve[0, 0] for curve in curves), max(curve[-1, 0] for curve in curves)
        places = np.linspace(first, last, CURVE_POINTS)
        mean, low, high = bootstrap([[np.interp(places, *curve.T) for curve in curves]])
        number = variants.index(variant)
        colour, dashes = COLOURS[number % len(COLOURS)], _DASHES[number // len(COLOURS) % len(_DASHES)]
        (lines[variant],) = panels[game].plot(places, mean, dashes, color=colour, marker="o" if first == last else "")
        panels[game].fill_between(places, low, high, color=colour, alpha=0.15, linewidth=0)
    entries = [(lines[variant], label) for variant, label in labels.items()]
    quotes = [
        panel.axhline(score, color="black", linestyle=":", linewidth=1)
        for game, panel in panels.items()
        if (score := comparison.quoted(game, WHOLE_AGENT)) is not None
    ]
    entries += [(line, _QUOTED) for line in quotes[:1]]
    for game, panel in panels.items():
        panel.set_title(shown(game), parse_math=False, fontsize="medium")
        panel.set(xlabel="environment steps" if by == "steps" else "minutes", xlim=(0, None))
        panel.set_ylabel("mean score, last 100 episodes", fontsize="small")
        panel.spines[["top", "right"]].set_visible(False)
        if by == "steps":
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    seeds_note = "Bands: 95% intervals over seeds" if max(map(len, comparison.cells.values())) > 1 else "One seed"
    figure.suptitle(f"{shown(comparison.description)}\n{seeds_note}", fontsize="medium", parse_math=False)
    handles, texts = zip(*entries, strict=True)
    legend = figure.legend(handles, map(shown, texts), loc="outside lower center", ncols=across, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
