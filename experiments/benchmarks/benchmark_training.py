"""Times whole training runs on zork1, each in a fresh process with its own compilation cache."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

# A process inherits its parent's peak memory, so a small one starts the run and reads the run's own.
_PRINT_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def run_training(cache: Path, *, library: bool = False, first_use: bool = False, **settings: Any) -> dict[str, Any]:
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
        if first_use:
            environment |= {"NUMBA_CACHE_DIR": f"{scratch}/numba", "XDG_CACHE_HOME": f"{scratch}/cache"}
        started, first_update = time.monotonic(), None
        process = subprocess.Popen(
            [sys.executable, "-c", _PRINT_PEAK, *command], env=environment, stdout=subprocess.PIPE
        )
        while process.poll() is None:
            if first_update is None and any(log.stat().st_size for log in Path(scratch).rglob("metrics.jsonl")):
                first_update = time.monotonic() - started
            time.sleep(0.02 if first_update is None else 0.1)
        seconds = time.monotonic() - started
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
        "peak_mb": int(process.communicate()[0]) / 1024,
    }


def start_up() -> dict[str, Any]:
    """Seconds from the command to the first finished update."""

    def wait(cache: str, **options: bool) -> float:
        return run_training(Path(cache), steps=128, **options)["seconds_to_first_line"]

    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as later:
        return {
            "first_use_s": wait(first, first_use=True),
            "cold_s": wait(later),
            "cached_s": wait(later),
            "cached_library_s": wait(later, library=True),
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
