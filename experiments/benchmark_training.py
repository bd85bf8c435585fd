"""Times whole training runs on zork1, each in a fresh process with its own compilation cache."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any


def run_training(cache: Path, *, library: bool = False, **settings: Any) -> dict[str, Any]:
    """Wall time is from the start of the process to its end. Memory is the peak of its largest process."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = {"out": f"{scratch}/run", "log_every": 1} | settings
        if library:
            call = f"from abstract_play import Config, train; train(Config('zork1', progress=False, **{settings!r}))"
            command = [sys.executable, "-c", call]
        else:
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
            command = [sys.executable, "-m", "abstract_play", "train", "zork1", "--no-progress", *flags]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
        started, first_update = time.monotonic(), None
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if first_update is None and any(log.stat().st_size for log in Path(scratch).rglob("metrics.jsonl")):
                first_update = time.monotonic() - started
            time.sleep(0.02 if first_update is None else 0.1)
        seconds, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(ended[1])
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        logs = [list(map(json.loads, log.read_text().splitlines())) for log in Path(scratch).rglob("metrics.jsonl")]
    # The last line waits for the final evaluation, so the steady rate ends one line earlier.
    middle, last = logs[0][(len(logs[0]) - 1) // 2 - 1], logs[0][-2]
    steps = sum(log[-1]["env_steps"] for log in logs)
    return {
        "steps": steps,
        "seconds": seconds,
        "steps_per_s": steps / seconds,
        "second_half_steps_per_s": len(logs)
        * (last["env_steps"] - middle["env_steps"])
        / (last["seconds"] - middle["seconds"]),
        "seconds_to_first_line": first_update,
        "peak_mb": ended[2].ru_maxrss / 1024,
    }


def start_up() -> dict[str, Any]:
    """Seconds from the command to the first finished update."""
    with tempfile.TemporaryDirectory() as empty:
        runs = {"cold": (Path(empty), False), "cached": (Path(empty), False), "cached_library": (Path(empty), True)}
        return {
            f"{name}_s": run_training(folder, library=library, steps=128)["seconds_to_first_line"]
            for name, (folder, library) in runs.items()
        }


TRAINING: dict[str, dict[str, Any]] = {
    "paper": {"steps": 12_000},
    "released": {"steps": 12_000, "preset": "released", "library": True},
    "five_seeds": {"steps": 2_400, "seeds": 5},
    "batch_640": {"steps": 1_200, "batch_size": 640, "log_every": 5},
    "envs_80": {"steps": 16_000, "num_envs": 80, "log_every": 10},
    "replay_100000": {"steps": 64_000, "num_envs": 80, "replay_size": 100_000},
}


def end_to_end(name: str) -> dict[str, Any]:
    """One of the runs above, from a cold start: compilation, checkpoints and evaluation are all in the time."""
    with tempfile.TemporaryDirectory() as empty:
        settings: dict[str, Any] = {"log_every": 25} | TRAINING[name]
        return run_training(Path(empty), **settings)
