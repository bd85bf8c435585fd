"""Learning curves."""

from typing import Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from abstract_play.studies.formats import shown
from abstract_play.studies.results import CURVE_POINTS
from abstract_play.studies.statistics import bootstrap
from abstract_play.studies.tables import Comparison


def learning_curves(comparison: Comparison, by: Literal["steps", "time"] = "steps") -> Figure:
    """A panel for each game and a line for each variant: the mean over seeds, from when all of them have a score.

    A seed that finishes before the others keeps its last score, so a line ends at the tables' figure.
    """
    games, variants = (list(dict.fromkeys(names)) for names in zip(*comparison.cells, strict=True))
    columns = min(len(games), 3 if len(games) < 10 else 5)
    rows = -(-len(games) // columns)
    figure = Figure(figsize=(max(7, 3.2 * columns), 1 + 2.6 * rows + 0.2 * len(variants)), layout="constrained")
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
        colour, dashes = colormaps["tab10"](number % 10), ("-", "--", ":", "-.")[number // 10 % 4]
        (lines[variant],) = panels[game].plot(places, mean, dashes, color=colour, marker="o" if first == last else "")
        panels[game].fill_between(places, low, high, color=colour, alpha=0.15, linewidth=0)
    for game, panel in panels.items():
        panel.set_title(shown(game), parse_math=False, fontsize="medium")
        panel.set(
            xlabel="environment steps" if by == "steps" else "minutes", ylabel="last 100 episodes", xlim=(0, None)
        )
        if by == "steps":
            panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    seeds_note = "Bands: 95% intervals over seeds" if max(map(len, comparison.cells.values())) > 1 else "One seed"
    figure.suptitle(f"{shown(comparison.description)}\n{seeds_note}", fontsize="medium", parse_math=False)
    legend = figure.legend(lines.values(), map(shown, lines), loc="outside lower center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
