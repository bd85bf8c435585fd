"""Records a run's learning curve beside random play: `python experiments/learning_curve.py RUN OUT`."""

import json
from dataclasses import replace
from pathlib import Path

import tyro
from matplotlib.figure import Figure
from workloads import random_play

from abstract_play.runs.folder import RunFolder
from abstract_play.skills.plan import stored_config


def main(run: Path, out: Path, /, random_steps: int = 10_400) -> None:
    """Writes OUT.json and OUT.png.

    Args:
        run: a run folder.
        out: where to write, without a suffix.
        random_steps: steps of random play under the run's protocol. Its last 100 episodes count.
    """
    folder = RunFolder(run)
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    random = random_play(replace(stored_config(folder), game=str(folder.story().path)), random_steps).statistics()
    curves = {
        name: [[line["env_steps"], line[name]] for line in lines if line.get(name) is not None]
        for name in ("score_last100", "score_max", "score_greedy")
    }
    record = {
        "run": folder.description(),
        "summary": folder.summary(),
        "random": {name: random[name] for name in ("episodes", "score_last100", "score_max")},
        "curves": curves,
    }
    Path(f"{out}.json").write_text(json.dumps(record) + "\n")

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*curves["score_last100"], strict=True), label="mean of the last 100 training episodes")
    axes.plot(*zip(*curves["score_max"], strict=True), drawstyle="steps-post", linewidth=1, label="best score seen")
    axes.plot(*zip(*curves["score_greedy"], strict=True), "o", markersize=4, label="one greedy episode")
    axes.axhline(random["score_last100"], color="grey", linestyle="--", linewidth=1, label="random play")
    axes.set(xlabel="environment steps", ylabel="score")
    settings = folder.description()["settings"]
    axes.set_title(f"{settings['game']}, {settings['preset']} preset, seed {settings['seed']}", parse_math=False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(f"{out}.png", dpi=110)


if __name__ == "__main__":
    tyro.cli(main)
