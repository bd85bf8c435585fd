"""Whatever happens to a run's process or disk, the same command finishes it as if nothing had."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count

import numpy as np
import psutil
import pytest

from abstract_play.cli import main
from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent

TEXT = "--hidden-size 16 --embedding-size 16 --batch-size 16 --log-every 5"
HINTS = "hints train --rollout-steps 8 --minibatches 2 --epochs 2 --memory-size 32 --max-moves 12 --steps 2048"
COMMANDS = {
    "paper": f"train {TEXT} --steps 1600 --max-moves 12 --evaluate-every 80",
    "explore": f"train {TEXT} --steps 5000 --preset explore --learning-rate 0.01",
    "hints": f"{HINTS} --method ppo --task TASK",
    # Only with --kills.
    "seeds": f"train {TEXT} --steps 3200 --max-moves 12 --preset drrn --seeds 2",
    "extlang": f"{HINTS} --method extlang",
}


def history(out):
    def of(folder):
        metrics = [line | {"seconds": 0} for line in folder.records("metrics.jsonl")]
        return folder.records("episodes.jsonl"), metrics, saved_agent(folder)["learner"]

    return [of(RunFolder(path.parent)) for path in sorted(out.rglob("summary.json"))]


def logged_bytes(out):
    logs = [out / "episodes.jsonl", *out.glob("seed-*/episodes.jsonl")]
    return sum(log.stat().st_size for log in logs if log.exists())


def checkpoint_names(out):
    return [path.name for pattern in ("checkpoints/*", "seed-*/checkpoints/*") for path in out.glob(pattern)]


def is_saving(out):
    return any("tmp" in name for name in checkpoint_names(out))


def reaches(process, condition):
    """False if the process ends first."""
    deadline = time.monotonic() + 600
    while not condition():
        if process.poll() is not None:
            return False
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return True


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Drill:
    def __init__(self, command, whole):
        self.command = [*command.split(), "--workers", "1", "--no-progress"]
        main([*self.command, "--out", str(whole)])
        self.expected, self.size = history(whole), logged_bytes(whole)
        assert all(len(episodes) > 20 and len(metrics) > 2 for episodes, metrics, _ in self.expected)

    @contextmanager
    def running(self, out, minutes=0.005):
        flags = [*self.command, "--out", str(out), "--checkpoint-minutes", str(minutes)]
        with psutil.Popen(
            [sys.executable, "-m", "abstract_play", *flags], stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def has_passed(self, out, share):
        return lambda: logged_bytes(out) > share * self.size

    def finish(self, out):
        main([*self.command, "--out", str(out)])
        np.testing.assert_equal(history(out), self.expected)


@pytest.fixture(scope="module", params=COMMANDS)
def drill(request, tmp_path_factory):
    if request.param in ("seeds", "extlang") and not request.config.getoption("kills"):
        pytest.skip("needs --kills")
    if COMMANDS[request.param].startswith("hints"):
        request.getfixturevalue("atari")
    if request.param == "extlang" and not os.environ.get("ABSTRACT_PLAY_HINTS"):
        pytest.skip("needs the authors' files in the folder that $ABSTRACT_PLAY_HINTS names")
    folder = tmp_path_factory.mktemp(request.param)
    (task := folder / "task.toml").write_text('hint = "go"\nstart = "new game"\ngoal = {room = 1, x = 77, y = 225}')
    return Drill(COMMANDS[request.param].replace("TASK", str(task)), folder / "whole")


def test_a_killed_run_resumes_exactly_and_leaves_no_worker(drill, tmp_path, request):
    kills, chance, folders = request.config.getoption("kills") or 2, random.Random(0), map(str, count())
    out, landed = tmp_path / next(folders), []
    while len(landed) < kills:
        moment = ("saving", "training", "training", "saving", "starting")[len(landed) % 5]
        with drill.running(out) as process:
            if moment != "starting":
                reaches(process, drill.has_passed(out, logged_bytes(out) / drill.size + chance.random() / kills))
            if moment == "saving":
                reaches(process, lambda out=out: is_saving(out))
            time.sleep(chance.random() * {"saving": 0.02, "training": 0.3, "starting": 4}[moment])
            workers = []
            with suppress(psutil.NoSuchProcess):
                workers = process.children(recursive=True)
                process.kill()
            status = process.wait()
            deadline = time.monotonic() + 30
            while any(map(is_alive, workers)):
                assert time.monotonic() < deadline
                time.sleep(0.02)
            assert status in (0, -signal.SIGKILL), process.stderr.read()
        if status:
            landed.append((moment, round(logged_bytes(out) / drill.size, 2), is_saving(out), len(workers)))
        else:  # It finished first.
            drill.finish(out)
            out = tmp_path / next(folders)
    print("Moment, share of the episodes, unfinished checkpoint, workers:", landed)
    drill.finish(out)


def test_a_run_outlasts_a_second_process_a_killed_worker_signals_and_a_damaged_checkpoint(drill, tmp_path, capsys):
    for number, status, share in [(signal.SIGTERM, -signal.SIGTERM, 0.1), (signal.SIGINT, 130, 0.4)]:
        with drill.running(tmp_path, minutes=100) as process:
            assert reaches(process, drill.has_passed(tmp_path, max(share, 1.01 * logged_bytes(tmp_path) / drill.size)))
            family = [process, *process.children(recursive=True)]
            for member in family:
                member.suspend()
            with pytest.raises(SystemExit):
                main([*drill.command, "--out", str(tmp_path)])
            assert "Another process is training" in capsys.readouterr().err
            family[-1].kill()
            for member in filter(is_alive, family):
                member.resume()
            reaches(process, drill.has_passed(tmp_path, 1.05 * logged_bytes(tmp_path) / drill.size))
            process.send_signal(number)
            assert process.wait(300) == status
        for summary in tmp_path.rglob("summary.json"):
            assert Checkpoints(summary.parent).steps()[0] == RunFolder(summary.parent).summary()["env_steps"]

    run = min(tmp_path.rglob("summary.json")).parent
    latest, earlier = Checkpoints(run).steps()
    shutil.rmtree(run / "checkpoints" / str(latest) / "state" / "ocdbt.process_0" / "d")
    main([*drill.command, "--out", str(tmp_path)])
    said = "".join(capsys.readouterr())
    assert run != tmp_path or f"step {latest} is damaged. Using the one at step {earlier}" in said
    # The count of replaced workers is the one trace that is left.
    for (episodes, metrics, learner), expected in zip(history(tmp_path), drill.expected, strict=True):
        lines = [line | {"replaced_workers": 0} if "replaced_workers" in line else line for line in metrics]
        np.testing.assert_equal((episodes, lines, learner), expected)


def test_a_disk_that_takes_no_more_stops_the_run_with_one_line(drill, tmp_path):
    with drill.running(tmp_path) as process:
        assert reaches(process, lambda: any(map(str.isdecimal, checkpoint_names(tmp_path))))
        for member in [process, *process.children(recursive=True)]:
            if "_serve_calls" not in " ".join(member.cmdline()):  # Those write only to the temporary folder.
                resource.prlimit(member.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        said = process.communicate(timeout=300)[1]
    assert process.returncode == 1 and said.count("\n") == 1, said
    assert f"Could not write {tmp_path}" in said and "File too large" in said
    drill.finish(tmp_path)
