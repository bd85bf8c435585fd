"""Scores of the `explore` preset: the trained network's greedy episode, confirmed by replay on plain Jericho.

A run ends at its steps, at its minutes, or once its network has the game's maximum. Several copies of this script can
run side by side, as each skips the runs that another has begun.
"""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any, Literal

import tyro
from actions_common import PAPER_GAMES, RESULTS, print_table
from jericho import FrotzEnv

from abstract_play import evaluate
from abstract_play.games.catalogue import find_story
from abstract_play.runs.folder import RunFolder
from abstract_play.studies.paper import paper_score
from abstract_play.support.workers import usable_cores

HELD_OUT = ("detective", "dragon", "enchanter", "omniquest", "ztuu")  # Never tune on these.
_FLAGS = {"paper": ["--protocol=paper"], "fixed": [], "random": ["--game-seed=random"]}
_RANDOM_EPISODES = 10
_KEPT = ("env_steps", "seconds", "score_last100", "score_max", "rooms", "updates", "routes_dropped")


@dataclass(frozen=True)
class Settings:
    arm: Literal["paper", "fixed", "random"] = "fixed"
    """paper: its protocol. fixed: every handicap. random: the same, trained and scored on random emulator seeds."""
    games: tuple[str, ...] = PAPER_GAMES + HELD_OUT
    seeds: tuple[int, ...] = (0,)
    steps: int = 400_000
    minutes: float | None = None
    runs: Path = Path("runs/explore")
    out: Path = RESULTS / "explore.jsonl"
    """Runs that this file has are not made again."""

    @property
    def budget(self) -> dict[str, Any]:
        return {"arm": self.arm, "steps": self.steps, "minutes": self.minutes}


def replayed(game: str, episode: dict[str, Any]) -> int:
    plain = FrotzEnv(str(find_story(game).path), episode["game_seed"])
    scores = [plain.reset()[1]["score"], *(plain.step(command)[3]["score"] for command in episode["commands"])]
    if scores[-1] != episode["score"]:  # In some games Jericho reads a copy of the score, which lags at a key prompt.
        scores.append(plain.step("")[3]["score"])
    if scores[-1] != episode["score"]:
        raise SystemExit(f"{game}: plain Jericho gives {scores[-1]}, not {episode['score']}.")
    return scores[-1]


def train(settings: Settings, game: str, seed: int, folder: RunFolder, maximum: int) -> None:
    command = ["train", game, "--preset=explore", f"--seed={seed}", f"--out={folder.path}", f"--steps={settings.steps}"]
    command += [*_FLAGS[settings.arm], *[f"--minutes={settings.minutes}"] * bool(settings.minutes), "--no-progress"]
    with subprocess.Popen([sys.executable, "-m", "abstract_play", *command]) as process:
        while process.poll() is None:
            if any(line.get("score_greedy", 0) >= maximum for line in folder.records("metrics.jsonl")):
                process.terminate()  # It saves first.
                return
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
    if process.returncode:
        raise SystemExit(f"{game}: training failed.")


def measure(settings: Settings, game: str, seed: int, folder: RunFolder, maximum: int) -> dict[str, Any]:
    # Training drew its emulator seeds from other streams, so these are unseen.
    episodes = evaluate(folder.path, _RANDOM_EPISODES if settings.arm == "random" else 1)["episodes"]
    summary, bar = folder.summary() or {}, paper_score(game, "paper")
    passes = (line["env_steps"] for line in folder.records("episodes.jsonl") if bar and line["score"] >= bar)
    return {
        "game": game,
        "seed": seed,
        **settings.budget,
        "cores": usable_cores(),
        "commit": folder.description()["versions"].get("commit"),
        "maximum": maximum,
        "scores": [replayed(game, episode) for episode in episodes],
        "moves": max(len(episode["commands"]) for episode in episodes),
        "steps_to_paper": next(passes, None),
        **{name: summary[name] for name in _KEPT},
    }


def report(rows: list[dict[str, Any]]) -> None:
    def scores(row: dict[str, Any]) -> list[float]:
        return [mean(row["scores"]), row["score_max"], row["score_last100"] or 0]

    table = [
        [
            f"{row['game']} ({row['maximum']})",
            row["seed"],
            *(f"{value:.1f}".removesuffix(".0") for value in scores(row)),
            paper_score(row["game"], "paper") or "",
            (row["steps_to_paper"] and f"{row['steps_to_paper']:,}") or "",
            row["moves"],
            f"{row['env_steps']:,}",
            round(row["seconds"]),
        ]
        for row in rows
    ]
    for name, games in (("the paper's games", PAPER_GAMES), ("held out", HELD_OUT)):
        by_game = [[row for row in rows if row["game"] == game] for game in games]
        if all(by_game):
            shares = [
                [mean(min(1, scores(row)[at] / row["maximum"]) for row in own) for own in by_game] for at in range(3)
            ]
            table.append([f"**Mean share, {name}**", "", *(f"{mean(column):.1%}" for column in shares), *[""] * 5])
    columns = ["Greedy", "Best found", "Last 100 in training", "The paper's", "Reached it at step", "Moves", "Steps"]
    print_table(["Game (maximum)", "Seed", *columns, "Seconds"], table)


def recorded(settings: Settings) -> dict[tuple[str, int], dict[str, Any]]:
    rows = map(json.loads, settings.out.read_text().splitlines() if settings.out.exists() else [])
    return {(row["game"], row["seed"]): row for row in rows if settings.budget.items() <= row.items()}


if __name__ == "__main__":
    settings = tyro.cli(Settings, description=__doc__)
    for game, seed in ((game, seed) for game in settings.games for seed in settings.seeds):
        folder = RunFolder(settings.runs / "_".join(map(str, [game, *settings.budget.values(), f"seed{seed}"])))
        if (game, seed) not in recorded(settings) and not folder.path.exists():
            folder.path.mkdir(parents=True)
            maximum = FrotzEnv(str(find_story(game).path)).get_max_score()
            train(settings, game, seed, folder, maximum)
            line = json.dumps(measure(settings, game, seed, folder, maximum))
            with settings.out.open("a") as file:
                print(line, file=file)
    report([row for run, row in sorted(recorded(settings).items()) if run[0] in settings.games])
