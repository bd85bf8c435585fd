"""A sweep's jobs on accelerators, with a CPU in their place."""

import os
from dataclasses import dataclass, replace

import pytest

from abstract_play import Config, Settings, UserError, grid, sweep
from abstract_play.runs import devices
from abstract_play.runs.agent import Agent
from abstract_play.runs.devices import Devices, find_devices
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.scheduler import seeds_together
from abstract_play.support.workers import usable_cores


def witnesses():
    """Classes that a function defines travel to a job whole."""

    class Witness(Agent):
        def __init__(self, run):
            self.run = run

        def init(self):
            pass

        def step(self):
            self.run.env_steps += 1

        def state_dict(self):
            return {"nothing": 0}

        def summary(self):
            seen = {name: value for name, value in os.environ.items() if "VISIBLE" in name or "TPU_PROCESS" in name}
            return {"process": os.getpid(), "cores": usable_cores(), "seen": seen}

    @dataclass(frozen=True, kw_only=True)
    class Witnessing(Settings):
        size: int = 1
        stacks_seeds = True

        def agent(self, run):
            return Witness(run)

    return grid(Witnessing(steps=1, progress=False), size=[1, 2], seed=range(2))


def summaries(monkeypatch, tmp_path, platform):
    monkeypatch.setattr("abstract_play.studies.sweep.find_devices", lambda: Devices(platform, 2))
    folders, failures = sweep(witnesses(), tmp_path)
    assert not failures
    return [RunFolder(folder).summary() for folder in folders]


def test_each_job_has_one_of_the_visible_gpus_and_a_share_of_the_cores(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    found = summaries(monkeypatch, tmp_path, "gpu")
    assert [summary["seen"]["CUDA_VISIBLE_DEVICES"] for summary in found] == ["3", "3", "5", "5"]
    assert found[0]["process"] == found[1]["process"] != found[2]["process"] == found[3]["process"]
    assert {summary["cores"] for summary in found} == {max(1, usable_cores() // 2)}


def test_each_job_has_a_tpu_chip_and_a_port_of_its_own(monkeypatch, tmp_path):
    first, _, second, _ = (summary["seen"] for summary in summaries(monkeypatch, tmp_path, "tpu"))
    assert (first["TPU_VISIBLE_CHIPS"], second["TPU_VISIBLE_CHIPS"]) == ("0", "1")
    assert first["TPU_PROCESS_PORT"] != second["TPU_PROCESS_PORT"] and first["TPU_PROCESS_BOUNDS"] == "1,1,1"
    with pytest.raises(UserError, match="at most 2 here"):
        sweep(witnesses(), tmp_path / "more", jobs=3)


def test_seeds_share_a_job_unless_a_device_would_be_idle_or_the_agent_cannot_stack_them():
    def sizes(config, seeds, least_jobs=1):
        planned = [replace(config, seed=seed, out=str(seed)) for seed in range(seeds)]
        return sorted(map(len, seeds_together(planned, least_jobs)))

    assert (sizes(Config(), 5), sizes(Config(), 5, least_jobs=2), sizes(Config(), 40)) == ([5], [2, 3], [13, 13, 14])
    assert sizes(Config(preset="explore"), 2) == sizes(Config(), 2, least_jobs=8) == [1, 1]


def test_a_sweeps_seeds_share_one_program(monkeypatch, tmp_path, capfd):
    monkeypatch.setattr("abstract_play.studies.sweep.find_devices", lambda: Devices("gpu", 1))
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    tiny = Config(preset="drrn", steps=64, hidden_size=8, embedding_size=8, batch_size=8, progress=False)
    folders, failures = sweep(grid(replace(tiny, kernel="padded"), seed=range(3)), tmp_path)
    assert not failures and len({RunFolder(folder).records("metrics.jsonl")[0]["loss_q"] for folder in folders}) == 3
    programs = [line for line in capfd.readouterr().err.splitlines() if "Compiling jit" in line]
    assert len(programs) == 2 and all("float32[3," in line for line in programs)  # One acts, and one updates.


def test_a_child_finds_the_devices_or_says_why_it_cannot(monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    monkeypatch.setenv("JAX_PLATFORMS", "")
    assert find_devices() == Devices()
    monkeypatch.setenv("JAX_PLATFORMS", "abacus")
    with pytest.raises(UserError, match=r"cannot start JAX.*abacus"):
        find_devices()
