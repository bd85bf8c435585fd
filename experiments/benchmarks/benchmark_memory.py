"""Shows whether a run's memory levels off. It takes a game and a preset, as in: zork1 --preset explore."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import tyro

from abstract_play.runs.folder import RunFolder

_PARTS = 5


def megabytes(process: psutil.Process) -> float:
    """Resident in a process and its workers."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            total += member.memory_info().rss
    return total / 2**20


def main(
    game: str, /, preset: str = "explore", minutes: float = 20, steps: int = 800_000, out: Path | None = None
) -> None:
    """Trains with the default settings, and prints the median memory in each fifth of the time, and the peak.

    Args:
        game: a suite name or a story file.
        preset: the agent.
        minutes: how long to train.
        steps: the budget, if that ends sooner.
        out: a JSON Lines file to which the result is added.
    """
    with TemporaryDirectory() as scratch:
        flags = [
            f"--preset={preset}",
            f"--minutes={minutes}",
            f"--steps={steps}",
            f"--out={scratch}/run",
            "--no-progress",
        ]
        samples = []
        with psutil.Popen([sys.executable, "-m", "abstract_play", "train", game, *flags], stdout=sys.stderr) as run:
            while run.poll() is None:
                samples.append(megabytes(run))
                time.sleep(1)
        if run.returncode:
            raise subprocess.CalledProcessError(run.returncode, run.args)
        summary = RunFolder(f"{scratch}/run").summary() or {}
    parts = [samples[part * len(samples) // _PARTS : (part + 1) * len(samples) // _PARTS] for part in range(_PARTS)]
    result = {name: summary[name] for name in ("game", "preset", "env_steps", "seconds", "score_max", "score_greedy")}
    result |= {"median_mb": [round(statistics.median(part)) for part in parts], "peak_mb": round(max(samples))}
    print(line := json.dumps(result))
    if out:
        with out.open("a") as file:
            print(line, file=file)


if __name__ == "__main__":
    tyro.cli(main)
