"""Scores of the `explore` preset: the trained network's greedy episode, confirmed by replay on plain Jericho.

Each run starts cold, in a process of its own and with no compiled programs.
"""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import tyro
from actions_common import PAPER_GAMES, RESULTS, print_table
from jericho import FrotzEnv

from abstract_play import evaluate
from abstract_play.games.catalogue import find_story
from abstract_play.runs.folder import RunFolder
from abstract_play.studies.paper import paper_score
from abstract_play.support.workers import usable_cores


@dataclass(frozen=True)
class Settings:
    games: tuple[str, ...] = PAPER_GAMES
    seeds: tuple[int, ...] = (0,)
    flags: str = "--minutes 5"
    """For `abstract-play train GAME --preset explore`. Write --flags="..."."""
    other_seeds: int = 3
    """Greedy episodes on emulator seeds that training never saw."""
    runs: Path = Path("runs/explore")
    out: Path = RESULTS / "explore.jsonl"
    """Runs that this file has are not made again."""


def replayed(game: str, episode: dict[str, Any]) -> list[int]:
    """The score on plain Jericho at the start and after each command."""
    plain = FrotzEnv(str(find_story(game).path), episode["game_seed"])
    scores = [plain.reset()[1]["score"], *(plain.step(command)[3]["score"] for command in episode["commands"])]
    if scores[-1] != episode["score"]:
        raise SystemExit(f"{game}: plain Jericho gives {scores[-1]}, not {episode['score']}.")
    return scores


def measure(settings: Settings, game: str, seed: int) -> dict[str, Any]:
    flags = settings.flags.split()
    folder = RunFolder(settings.runs / "_".join([game, *(flag.lstrip("-") for flag in flags), f"seed{seed}"]))
    folder.check_unused()  # a resumed run would have had more time
    command = ["train", game, "--preset=explore", f"--seed={seed}", f"--out={folder.path}", "--no-compile-cache"]
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "abstract_play", *command, "--no-progress", *flags], check=True)
    seconds, summary = time.monotonic() - started, folder.summary() or {}
    greedy = evaluate(folder.path, 1)["episodes"][0]
    others = evaluate(folder.path, settings.other_seeds, "random")["episodes"] if settings.other_seeds else []
    scores = replayed(game, greedy)
    kept = ("env_steps", "score_last100", "score_max", "rooms", "updates", "routes_dropped", "actions", "restore")
    return {
        "game": game,
        "seed": seed,
        "flags": settings.flags,
        "cores": usable_cores(),
        "commit": folder.description()["versions"].get("commit"),
        "seconds": round(seconds),
        "maximum": FrotzEnv(str(find_story(game).path)).get_max_score(),
        "score": scores[-1],
        "moves": len(scores) - 1,
        "score_in_100": scores[:101][-1],
        "other_seeds": [replayed(game, episode)[-1] for episode in others],
        **{name: summary[name] for name in (*kept, "steps_exploring")},
    }


def report(rows: list[dict[str, Any]]) -> None:
    def columns(row: dict[str, Any]) -> list[float]:
        others = mean(row["other_seeds"]) if row["other_seeds"] else float("nan")
        return [row["score"], row["score_in_100"], row["score_last100"], others]

    table = [
        [
            f"{row['game']} ({row['maximum']})",
            row["seed"],
            *(f"{value:.1f}".removesuffix(".0") for value in columns(row)),
            row["moves"],
            f"{row['env_steps']:,}",
            paper_score(row["game"], "paper") or "",
        ]
        for row in rows
    ]
    shares = zip(*([value / row["maximum"] for value in columns(row)] for row in rows), strict=True)
    table.append(["**Mean share**", "", *(f"{mean(column):.1%}" for column in shares), "", "", ""])
    scores = ["Score", "Within 100 moves", "Last 100 in training", "Other emulator seeds"]
    print_table(["Game (maximum)", "Seed", *scores, "Moves", "Steps", "The paper's"], table)


def recorded(settings: Settings) -> dict[tuple[str, int], dict[str, Any]]:
    rows = map(json.loads, settings.out.read_text().splitlines() if settings.out.exists() else [])
    return {(row["game"], row["seed"]): row for row in rows if row["flags"] == settings.flags}


if __name__ == "__main__":
    settings = tyro.cli(Settings, description=__doc__)
    wanted = [(game, seed) for game in settings.games for seed in settings.seeds]
    for run in wanted:
        if run not in recorded(settings):
            line = json.dumps(measure(settings, *run))
            with settings.out.open("a") as file:
                print(line, file=file)
    report([recorded(settings)[run] for run in wanted])
