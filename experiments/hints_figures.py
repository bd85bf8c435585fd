"""Tables and figures from a recorded study: `python experiments/hints_figures.py STUDY.json`."""

import json
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from abstract_play.studies.figures import save
from abstract_play.studies.statistics import Interval, bootstrap

POINTS, RECENT = 50, 10  # Parts of a run, and how many of them make the recent success rate.
COLOURS = {"ppo": "#666666", "extlang": "#0072b2", "ssi": "#d55e00", "shuffled": "#009e73"}
Curve = Callable[[dict[str, Any]], np.ndarray]


def accumulated(run: dict[str, Any]) -> np.ndarray:
    return np.cumsum(run["successes"])


def overall_rate(run: dict[str, Any]) -> np.ndarray:
    return accumulated(run) / np.maximum(np.cumsum(run["episodes"]), 1)


def recent_rate(run: dict[str, Any]) -> np.ndarray:
    won, ended = (np.convolve(run[name], np.ones(RECENT))[:POINTS] for name in ("successes", "episodes"))
    return won / np.maximum(ended, 1)


MEASURES = {
    "success rate, last fifth": (recent_rate, ".1%"),
    "success rate, whole run": (overall_rate, ".1%"),
    "successes": (accumulated, ",.0f"),
}


class Study:
    def __init__(self, record: dict[str, Any]) -> None:
        self.tasks, self.methods, self.seeds, self.steps = (
            record[key] for key in ("tasks", "methods", "seeds", "steps")
        )
        self.runs = {tuple(run["summary"][key] for key in ("method", "task", "seed")): run for run in record["runs"]}
        self.points = np.arange(1, POINTS + 1) * self.steps / POINTS

    def curves(self, curve: Curve, method: str, tasks: list[str]) -> np.ndarray | None:
        """[tasks, seeds, points], or None unless all of them were run."""
        if not all((method, task, seed) in self.runs for task in tasks for seed in self.seeds):
            return None
        return np.array([[curve(self.runs[method, task, seed]) for seed in self.seeds] for task in tasks])

    def table(self, name: str) -> str:
        curve, style = MEASURES[name]
        rows = [[name, *self.tasks, "mean (95% interval)"]]
        for method in self.methods:
            found = [[self.runs.get((method, task, seed)) for seed in self.seeds] for task in self.tasks]
            cells = [
                " / ".join(format(curve(run)[-1], style) if run else "not run" for run in seeds) for seeds in found
            ]
            curves = self.curves(curve, method, self.tasks)
            rows.append(
                [method, *cells, "not run" if curves is None else _text(bootstrap(list(curves[..., -1])), style)]
            )
        return _markdown(rows)

    def differences(self) -> str:
        """Runs are paired by task and seed."""
        rows = [["difference (95% interval)", *MEASURES]]
        for base, method in combinations(self.methods, 2):
            rows.append([f"{method} less {base}"])
            for curve, style in MEASURES.values():
                ours, other = (self.curves(curve, name, self.tasks) for name in (method, base))
                missing = ours is None or other is None
                rows[-1].append("not run" if missing else _text(bootstrap(list((ours - other)[..., -1])), f"+{style}"))  # type: ignore[operator]
        return _markdown(rows)

    def claims(self) -> str:
        """SSI over ExtLang, in the slides' two measures."""
        rates, counts = (
            [self.curves(curve, method, self.tasks) for method in ("ssi", "extlang")]
            for curve in (recent_rate, accumulated)
        )
        if rates[0] is None or rates[1] is None or counts[0] is None or counts[1] is None:
            return "SSI over ExtLang: not run."
        pairs = np.stack([rates[0][..., -1], rates[1][..., -1]], axis=-1)
        gain = bootstrap(list(pairs), lambda means: means[0] / means[1] - 1 if means[1] else np.nan)
        wanted = counts[1].mean((0, 1))[-1]
        reached = self.points[counts[0].mean((0, 1)) >= wanted]
        own_steps = max(run["summary"]["ssi_steps"] for run in self.runs.values())
        speed = f"after {reached[0]:,.0f} steps" if len(reached) else f"not within {self.steps:,} steps"
        return (
            f"SSI's relative gain in final success rate over ExtLang: {_text(gain, '+.0%')}. It matches ExtLang's "
            f"{wanted:,.0f} successes {speed}, on top of {own_steps:,} steps of its own for each seed."
        )

    def plot(self, axes: Axes, curve: Curve, tasks: list[str], title: str) -> None:
        missing = []
        for method in self.methods:
            if (curves := self.curves(curve, method, tasks)) is None:
                missing.append(method)
                axes.plot([], color=COLOURS[method], label=method)
                continue
            mean, low, high = bootstrap(list(curves))
            axes.plot(self.points, mean, color=COLOURS[method], label=method)
            axes.fill_between(self.points, low, high, color=COLOURS[method], alpha=0.12, linewidth=0)
        axes.set_title(title + (f"\nnot run: {', '.join(missing)}" if missing else ""), fontsize=10, parse_math=False)
        axes.set(xlim=(0, self.steps), ylim=(0, None), xlabel="steps on the task")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if curve is not accumulated:
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    def figure(self) -> Figure:
        rows = 1 + -(-len(self.tasks) // 3)
        figure = Figure(figsize=(11, 0.6 + 3 * rows), layout="constrained")
        panels = [(curve, self.tasks, f"All tasks: {name}") for name, (curve, _) in MEASURES.items()]
        panels += [(recent_rate, [task], f"{task}: success rate, last fifth") for task in self.tasks]
        for index, panel in enumerate(panels):
            self.plot(figure.add_subplot(rows, 3, index + 1), *panel)
        note = f"Means and 95% intervals of {len(self.seeds)} seeds. SSI's own steps come before step 0."
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, title=note, frameon=False
        )
        return figure


def _text(interval: Interval, style: str) -> str:
    if np.isnan(interval.estimate):
        return "undefined"
    bounds = "no interval" if np.isnan(interval.low) else f"{interval.low:{style}} to {interval.high:{style}}"
    return f"{interval.estimate:{style}} ({bounds})"


def _markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def report(record: Path, /) -> None:
    """Prints the tables, and draws the figure beside `record`."""
    study = Study(json.loads(record.read_text()))
    print(*map(study.table, MEASURES), study.differences(), study.claims(), sep="\n\n")
    save(study.figure(), record.with_suffix(".png"))


if __name__ == "__main__":
    tyro.cli(report)
