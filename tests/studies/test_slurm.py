"""Submission through submitit, with scripts in the place of Slurm's commands."""

import os
from types import SimpleNamespace

import pytest

from abstract_play import Config, UserError, sweep
from abstract_play.studies.slurm import _left_the_queue


@pytest.fixture
def command(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    install("srun", "")
    return install


@pytest.fixture
def submitted(command, tmp_path):
    """The lines of the script that sbatch gets."""
    command("sbatch", f'cp "$1" {tmp_path}/script; exit 1')

    def lines(options, seeds=1):
        with pytest.raises(UserError, match="did not take"):
            sweep([Config(progress=False, seeds=seeds)], tmp_path / "runs", slurm=options)
        return (tmp_path / "script").read_text().replace("#SBATCH ", "").splitlines()

    return lines


@pytest.mark.parametrize(
    ("options", "wanted", "default"),
    [
        ({"mem-per-cpu": "2G"}, "--mem-per-cpu=2G", "--mem=4G"),
        ({"mem_per_gpu": "2G"}, "--mem-per-gpu=2G", "--mem=4G"),
        ({"additional_parameters": {"mem-per-cpu": "2G"}}, "--mem-per-cpu=2G", "--mem=4G"),
        ({"cpus-per-gpu": "4", "gpus-per-task": "1"}, "--cpus-per-gpu=4", "--cpus-per-task=2"),
        ({"time": "60"}, "--time=60", "--time=240"),
    ],
)
def test_an_option_replaces_the_default_that_it_excludes(submitted, options, wanted, default):
    assert default in submitted({})
    assert wanted in (lines := submitted(options)) and default not in lines


@pytest.mark.parametrize("options", [{"gres": "GPU:h100:1"}, {"additional_parameters": {"--gpus-per-node": 1}}])
def test_seeds_share_a_job_that_has_a_gpu(submitted, options):
    assert {"--cpus-per-task=4", "--mem=6G"} <= set(submitted(options, seeds=3))
    assert {"--cpus-per-task=2", "--array=0-2%3"} <= set(submitted({"partition": "gpus"}, seeds=3))


def test_text_from_a_command_line_gets_submitits_types(submitted):
    options = {"setup": "module load cuda", "teardown": ["a", "b"], "exclusive": "true", "account": "007"}
    lines = submitted(options | {"srun-args": "--cpu-bind none"})
    assert {"module load cuda", "a", "b", "--exclusive", "--account=007"} <= set(lines)
    assert any(line.startswith("srun") and " --cpu-bind none " in line for line in lines)


@pytest.mark.parametrize(
    ("script", "options", "cause"),
    [
        ("echo 'error: no such partition' >&2; echo failed >&2; exit 1", {}, "no such partition failed"),
        ("exit 1", {}, "gave no reason"),
        ("echo 'Queued for review'", {}, "Queued for review"),
        ("", {"colour": "red"}, "colour"),
        ("", {"time": "1:00:00"}, "whole number of minutes"),
    ],
)
def test_a_refusal_is_one_line(command, tmp_path, capfd, script, options, cause):
    command("sbatch", script)
    with pytest.raises(UserError, match=cause) as refusal:
        sweep([Config(progress=False)], tmp_path / "runs", slurm=options)
    assert "\n" not in str(refusal.value) and cause[:7] not in capfd.readouterr().err


def test_a_job_in_a_hidden_partition_is_still_in_the_queue(command, monkeypatch):
    command("squeue", 'case " $* " in *" --all "*) [ -n "$SQUEUE_PARTITION" ] || echo 7_0;; esac')
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    queued, gone = SimpleNamespace(job_id="7_0"), SimpleNamespace(job_id="7_1")
    assert _left_the_queue([queued, gone]) == [gone]
