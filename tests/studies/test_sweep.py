import os
import pickle
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from abstract_play import Config, UserError, grid, report, sweep
from abstract_play.games.catalogue import find_story
from abstract_play.games.settings import stories_of
from abstract_play.runs.folder import RunFolder
from abstract_play.studies.slurm import SlurmRun

TINY = Config(
    preset="drrn", steps=96, num_envs=4, max_moves=6, hidden_size=8, embedding_size=8, batch_size=8, progress=False
)


def test_a_grid_is_every_combination():
    configs = grid(TINY, seed=range(2), discount=[0.5, 0.9])
    assert [(own.seed, own.discount) for own in configs] == [(0, 0.5), (0, 0.9), (1, 0.5), (1, 0.9)]
    for axes in ({"gamma": [1]}, {"preset": "drrn"}, {"seed": 3}):
        with pytest.raises(UserError, match="An axis is"):
            grid(TINY, **axes)


def test_a_sweep_passes_a_failure_and_shares_runs(tmp_path, capsys):
    diverging = replace(TINY, learning_rate=1e30, q_error="squared")
    first = sweep([diverging, TINY, TINY], tmp_path, jobs=1)
    bad, good = first.folders
    assert list(first.failures) == [bad] and "diverged" in first.failures[bad]
    assert RunFolder(good).summary()["env_steps"] == 96
    assert "Training diverged" in (text := report(first.folders)) and "hidden_size=8 batch_size=8 | 1 |" in text
    assert "2 of 2 runs to train, 1 at a time: about 0:00:32" in capsys.readouterr().err

    written = (good / "summary.json").stat().st_mtime_ns
    assert sweep([replace(TINY, skills="none", discount=0.9)], tmp_path) == ([good], {})
    assert (good / "summary.json").stat().st_mtime_ns == written
    assert "| lighthouse | drrn num_envs=4 embedding_size=8 hidden_size=8 batch_size=8 | 1 |" in report(tmp_path)


def test_stories_of_one_name_are_different_runs_in_any_order(tmp_path):
    configs = []
    for number in range(3):
        (story := tmp_path / str(number) / "story.z5").parent.mkdir()
        story.write_bytes(find_story().path.read_bytes() + bytes(number))
        configs.append(replace(TINY, game=story, steps=4))
    (first,), _ = sweep(configs[:1], root := tmp_path / "runs")
    folders, failures = sweep(configs, root)
    assert not failures and folders[0] == first and first.is_relative_to(root / "story")
    assert [stories_of(RunFolder(own))[0].sha256 for own in folders] == [find_story(own.game).sha256 for own in configs]
    assert sweep(configs[::-1], root).folders == folders[::-1] and sweep(configs[2:], root).folders == folders[2:]


def test_a_run_that_fails_before_it_has_a_folder_is_named_in_the_report(tmp_path):
    def mistaken(features):
        return features.no_such_thing

    (folder,), failures = sweep([replace(TINY, extra_losses={mistaken: 1})], tmp_path)
    assert "no_such_thing" in failures[folder]
    text = report([folder, Path(__file__).parents[1] / "stored_runs" / "paper"])
    assert "| lighthouse | released" in text and "it failed: AttributeError" in text


def test_a_sweep_refuses_before_it_trains(tmp_path):
    for config, message in [
        (replace(TINY, out="x"), "names its runs"),
        (replace(TINY, game="zork9"), "Unknown game"),
        (replace(TINY, kernel="padded"), "differ only in kernel"),
        (replace(TINY, final_epsilon=0.5), "final_epsilon has no effect"),
    ]:
        with pytest.raises(UserError, match=message):
            sweep([TINY, config], tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_pre_empted_job_saves_and_its_requeued_copy_goes_on(tmp_path):
    (config,) = replace(TINY, steps=10**6, out=tmp_path, log_every=1).plan()
    job, folder = SlurmRun(), RunFolder(tmp_path)
    thread = threading.Thread(target=job, args=([config],))
    thread.start()
    while thread.is_alive() and not ((tmp_path / "metrics.jsonl").exists() and folder.records("metrics.jsonl")):
        time.sleep(0.05)
    os.kill(job._children[0].process.pid, signal.SIGUSR2)  # Slurm's notice may reach every process of the job
    requeued = pickle.loads(pickle.dumps(job.checkpoint([config])))
    thread.join()
    reached, episodes = folder.summary()["env_steps"], folder.records("episodes.jsonl")
    assert requeued.args == ([config],) and 0 < reached < config.steps
    assert requeued.function([replace(config, steps=reached + 48)]) is None
    assert folder.summary()["env_steps"] == reached + 48
    assert folder.records("episodes.jsonl")[: len(episodes)] == episodes
