"""Tables and figures from a recorded study: `python experiments/hints_figures.py STUDY.json`."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from abstract_play.studies.figures import COLOURS, save
from abstract_play.studies.statistics import Interval, bootstrap

POINTS, RECENT = 50, 10  # Parts of a run, and how many of them make the recent success rate.
TUNING_GOALS = (5, 7)
METHODS = dict(zip(("extlang", "ssi", "shuffled", "ppo"), COLOURS, strict=False))
PAIRS = ("extlang", "ppo"), ("extlang", "shuffled"), ("ssi", "extlang")
Curve = Callable[[dict[str, Any]], np.ndarray]


def accumulated(run: dict[str, Any]) -> np.ndarray:
    return np.cumsum(run["successes"])


def recent_rate(run: dict[str, Any]) -> np.ndarray:
    won, ended = (np.convolve(run[name], np.ones(RECENT))[:POINTS] for name in ("successes", "episodes"))
    return won / np.maximum(ended, 1)


MEASURES = {"success rate, last fifth": (recent_rate, ".0%"), "successes": (accumulated, ",.0f")}


class Study:
    def __init__(self, record: dict[str, Any]) -> None:
        self.steps, self.points = record["steps"], np.arange(1, POINTS + 1) * record["steps"] / POINTS
        self.runs: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)  # A run that is not over is empty.
        for run in record["runs"]:
            self.runs[run["method"], run["task"]].append(run if "summary" in run else {})
        self.tasks = list(dict.fromkeys(task for _, task in self.runs))
        self.tuning = [task for task in self.tasks if task.startswith(tuple(f"goal{goal}-" for goal in TUNING_GOALS))]
        others = [task for task in self.tasks if task not in self.tuning]
        groups = {"goals 5 and 7": self.tuning, "other goals": others, "all": self.tasks * bool(self.tuning and others)}
        self.groups = {name: tasks for name, tasks in groups.items() if tasks}

    def finished(self, methods: Sequence[str], tasks: Sequence[str]) -> list[str]:
        """Those of the tasks on which every seed of these methods is over."""
        return [task for task in tasks if all(all(self.runs.get((method, task), [{}])) for method in methods)]

    def samples(self, curve: Curve, methods: Sequence[str], tasks: Sequence[str]) -> list[np.ndarray]:
        """For `bootstrap`: each task's [seeds, methods, points]. If some have one seed, tasks are resampled instead."""
        found = [np.array([[*map(curve, self.runs[name, task])] for name in methods]).swapaxes(0, 1) for task in tasks]
        return found if min(map(len, found)) > 1 else [np.array([seeds.mean(0) for seeds in found])]

    def table(self) -> str:
        def cell(method: str, task: str) -> str:
            runs = self.runs.get((method, task), [{}])
            rates = " / ".join(f"{recent_rate(run)[-1]:.0%}" if run else "not run" for run in runs)
            return f"{rates} ({np.mean([accumulated(run)[-1] for run in runs]):,.0f})" if all(runs) else rates

        rows = [[task, *(cell(method, task) for method in METHODS)] for task in self.tasks]
        return _markdown([["success rate, last fifth (successes)", *METHODS], *rows])

    def differences(self) -> str:
        """Runs are paired by task and seed."""
        rows = [["paired difference (95% interval)", "tasks", *MEASURES]]
        for pair in PAIRS:
            for group, tasks in self.groups.items():
                done = self.finished(pair, tasks)
                rows.append([f"{' less '.join(pair)}, {group}", str(len(done))])
                for curve, style in MEASURES.values():
                    gap = done and bootstrap(self.samples(curve, pair, done), lambda means: means[0, -1] - means[1, -1])
                    rows[-1].append(_text(gap, f"+{style}") if gap else "not run")
        return _markdown(rows)

    def claims(self) -> str:
        """SSI over ExtLang, in the slides' two measures."""
        rows, pair = (
            [["ssi over extlang", "tasks", "final success rates", "relative gain", "steps to extlang's successes"]],
            PAIRS[-1],
        )
        for group, tasks in self.groups.items():
            if not (done := self.finished(pair, tasks)):
                rows.append([group, "0", *["not run"] * 3])
                continue
            rates, counts = (self.samples(curve, pair, done) for curve in (recent_rate, accumulated))
            final = "{:.1%} against {:.1%}".format(*bootstrap(rates).estimate[:, -1])
            gain = bootstrap(rates, lambda means: means[0, -1] / means[1, -1] - 1 if means[1, -1] else np.nan)
            ours, theirs = bootstrap(counts).estimate
            reached = self.points[ours >= theirs[-1]]
            speed = f"{reached[0]:,.0f}" if len(reached) else f"over {self.steps:,}"
            rows.append([group, str(len(done)), final, _text(gain, "+.0%"), speed if theirs[-1] else "undefined"])
        return _markdown(rows)

    def plot(self, axes: Axes, measure: str, title: str, tasks: list[str]) -> None:
        """The methods that have run all the tasks that extlang and ssi have."""
        curve, tasks = MEASURES[measure][0], self.finished(PAIRS[-1], tasks) or tasks
        for method, colour in METHODS.items():
            if self.finished([method], tasks) != tasks:
                axes.plot([], color=colour, label=method)
                continue
            mean, low, high = (own[0] for own in bootstrap(self.samples(curve, [method], tasks)))
            axes.plot(self.points, mean, color=colour, label=method)
            axes.fill_between(self.points, low, high, color=colour, alpha=0.12, linewidth=0)
        axes.set_title(title + f" ({len(tasks)} tasks)" * (len(tasks) > 1), fontsize=10, parse_math=False)
        axes.set(xlim=(0, self.steps), ylim=(0, None), xlabel="steps on the task", ylabel=measure)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if curve is recent_rate:
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    def figure(self) -> Figure:
        columns = {name: tasks for name, tasks in self.groups.items() if tasks is not self.tuning}
        for goal in TUNING_GOALS:
            if tasks := [task for task in self.tuning if task.startswith(f"goal{goal}-")]:
                columns[f"goal {goal}"] = tasks
        figure = Figure(figsize=(max(7, 3.2 * len(columns)), 6), layout="constrained")
        for measure, row in zip(MEASURES, figure.subplots(2, len(columns), squeeze=False), strict=True):
            for axes, column in zip(row, columns.items(), strict=True):
                self.plot(axes, measure, *column)
        note = "Means, with 95% intervals over seeds, or over tasks if some have one seed."
        note += "\nSSI's steps come before step 0."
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
    print(study.table(), study.differences(), study.claims(), sep="\n\n")
    save(study.figure(), record.with_suffix(".png"))


if __name__ == "__main__":
    tyro.cli(report)
