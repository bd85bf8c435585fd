import json
import os
import signal
from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image

from abstract_play import UserError, grid, report, sweep
from abstract_play.cli import main
from abstract_play.hints import Config, methods, train, train_together
from abstract_play.hints.config import Training
from abstract_play.hints.layers import fitting
from abstract_play.hints.ppo import update as learner
from abstract_play.hints.ppo.agent import PpoAgent
from abstract_play.hints.reward_model.shaping import Shaper
from abstract_play.hints.tasks import find_task
from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.runs.run import Run


@pytest.fixture
def config(ppo, tmp_path):
    return Config(**asdict(ppo), method="extlang", steps=256, max_moves=12, workers=0, out=tmp_path / "run")


def history(folder):
    metrics = [line | {"seconds": 0} for line in RunFolder(folder).records("metrics.jsonl")]
    return RunFolder(folder).records("episodes.jsonl"), metrics, saved_agent(RunFolder(folder))["learner"]


def test_a_run_stopped_by_ctrl_c_resumes_exactly_without_the_cache(made_up, config, tmp_path, monkeypatch):
    config = replace(config, method="shuffled")
    whole = train(config)
    episodes = history(config.out)[0]
    assert (whole["env_steps"], whole["episodes"]) == (256, len(episodes)) and len(episodes) >= 16

    def interrupt(run, metrics, log_update=Run.log_update):
        log_update(run, metrics)
        if run.env_steps == 128:
            os.kill(os.getpid(), signal.SIGINT)

    stopped = replace(config, out=tmp_path / "stopped")
    monkeypatch.setattr(Run, "log_update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(stopped)
    assert RunFolder(stopped.out).summary()["env_steps"] == 128
    monkeypatch.delattr(methods, "reward")
    train(replace(stopped, steps=None))
    np.testing.assert_equal(history(stopped.out), history(config.out))

    for change, message in [({"seed": 1}, "its seed is 0"), ({"task": 5}, "is not this goal5")]:
        with pytest.raises(UserError, match=message):
            train(replace(config, **change))


def test_a_run_keeps_its_recipe(made_up, config, ppo, tmp_path):
    unset = dict.fromkeys(["gae_lambda", "advantage_epsilon"])
    whole, parts = (replace(config, recipe="released", out=tmp_path / name, **unset) for name in ("whole", "parts"))
    train(whole)
    train(replace(parts, steps=128))
    assert train(replace(parts, recipe=None))["recipe"] == "released"
    np.testing.assert_equal(history(parts.out)[::2], history(whole.out)[::2])
    assert "potential" in history(parts.out)[1][-1]
    with pytest.raises(UserError, match="its recipe is released"):
        train(replace(parts, recipe="tuned"))


def test_one_command_does_the_whole_job_and_each_stage_finds_it_cached(made_up, ppo, tmp_path, capsys, monkeypatch):
    def run(*arguments):
        main(["hints", *map(str, arguments)])
        return capsys.readouterr().out

    small = [f"--{name.replace('_', '-')}={value}" for name, value in asdict(ppo).items()] + ["--max-moves=12"]
    line = run(
        "train",
        "--task",
        4,
        "--hint",
        1,
        "--method",
        "ssi",
        "--steps",
        64,
        "--ssi-steps",
        100,
        "--out",
        tmp_path / "run",
        *small,
    )
    assert "128 steps of SSI with hints from H, trained on matched frames" in line
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    wanted = {"env_steps": 64, "successes": 0, "success_rate": 0, "ssi_steps": 128, "hint": "walk to the left"}
    assert summary.items() >= wanted.items() and summary["seconds"] > 0

    for stage in ("reward_model.model.fit", "generator.model.fit", "ppo.agent.PpoLearner"):
        monkeypatch.delattr(f"abstract_play.hints.{stage}")
    assert "swapped" in run("reward")
    assert "without it" in run("writer", "--picture", tmp_path / "hints.png", "--states", 2)
    folders = run("ssi", "--steps", 100, *small).partition(":")[0], tmp_path / "run"
    initial, final = (saved_agent(RunFolder(folder))["learner"]["params"] for folder in folders)
    fresh = learner.initial_state(ppo, 0).params
    distances = [np.abs(final["value"]["kernel"] - own["value"]["kernel"]).mean() for own in (initial, fresh)]
    assert 0 < distances[0] < distances[1]
    assert len(run("tasks").splitlines()) == 45
    assert "missed the goal" in run("gif", tmp_path / "run")
    with Image.open(tmp_path / "run/episode.gif") as gif, Image.open(tmp_path / "hints.png") as picture:
        assert gif.n_frames > 1 and len(picture.getcolors()) > 5


def test_runs_that_share_a_program_keep_their_own_folders_and_resume(made_up, config, tmp_path, monkeypatch):
    def pair(name, steps):
        own = {"ppo": 1, "extlang": 2}.items()
        return [replace(config, method=way, seed=seed, steps=steps, out=tmp_path / name / way) for way, seed in own]

    monkeypatch.setattr(Training, "lockstep", lambda config: config.ppo)  # As on an accelerator.
    for name, steps in [("whole", 128), ("parts", 64), ("parts", 128)]:
        assert [summary["env_steps"] for summary in train_together(pair(name, steps))] == [steps] * 2
    whole, parts = ([history(own.out) for own in pair(name, 128)] for name in ("whole", "parts"))
    np.testing.assert_equal([own[::2] for own in whole], [own[::2] for own in parts])
    assert ["related" in metrics[0] for _, metrics, _ in whole] == [False, True]


def test_each_method_reads_the_hints_that_it_should(made_up, config):
    task = find_task(4)
    plain, own, shuffled = (
        methods.task_start(name, task, 4, None, visible=False) for name in ("ppo", "extlang", "shuffled")
    )
    assert plain.shaping is None and own.shaping.choices.shape == (1, 1) and shuffled.shaping.choices.shape == (1, 30)
    assert np.abs(shuffled.shaping.hints - own.shaping.hints).max(axis=1).min() > 0.01
    released = methods.ssi_start(False, None, visible=False)
    np.testing.assert_allclose(released.shaping.hints[released.shaping.choices[5]], own.shaping.hints, atol=1e-5)


def test_shaping_reaches_the_update_but_not_the_score(made_up, config, task_file, tmp_path):
    task_file.write_text(task_file.read_text().replace("y = 192", "y = 248"))
    shaped = replace(config, task=task_file, steps=64, max_moves=1000)
    plain = replace(shaped, method="ppo", out=tmp_path / "plain")
    assert train(shaped)["successes"] == train(plain)["successes"] > 0
    (episodes, metrics, _), (plain_episodes, plain_metrics, _) = history(shaped.out), history(plain.out)
    assert episodes == plain_episodes and metrics[0]["loss_value"] != plain_metrics[0]["loss_value"]


def test_a_lost_life_is_refunded_on_a_task_but_not_in_ssi(made_up, config, ppo, tmp_path, monkeypatch):
    refunds, shape = [], Shaper.shape
    monkeypatch.setattr(Shaper, "shape", lambda *own: refunds.append(own[0].refund) or shape(*own))
    train(replace(config, steps=64, death_refund=0.25))
    train(Training(**asdict(ppo), steps=64, ssi_hints="released", workers=0, out=tmp_path / "ssi"))
    assert refunds == [0.25, 0]


def test_missing_data_or_a_foreign_hint_leaves_no_folder(made_up, config, task_file, monkeypatch, tmp_path, capsys):
    task_file.write_text(task_file.read_text().replace("take the ladder down", "steige hinab"))
    with pytest.raises(UserError, match="knows no word"):
        train(replace(config, task=task_file))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (made_up / "action_labels.txt").unlink()
    with pytest.raises(SystemExit):
        main(["hints", "train", "--method", "extlang", "--out", str(config.out)])
    assert "Save it as action_labels.txt" in capsys.readouterr().err and not config.out.exists()


def test_a_damaged_model_is_trained_again(capsys):
    def model(value):
        return fitting.cached("probe", (), lambda: fitting.Model({"w": np.array([value])}, [], {})).weights["w"]

    assert model(1) == model(2) == 1
    for path in fitting.model_folder("probe", ()).rglob("manifest.ocdbt"):
        path.write_bytes(b"")
    assert model(3) == model(4) == 3 and "damaged" in capsys.readouterr().err


def test_divergence_keeps_the_good_checkpoint(config, task_file, monkeypatch):
    config = replace(config, method="ppo", task=task_file, checkpoint_minutes=1e-9)
    train(replace(config, steps=64))
    rewards = PpoAgent._rewards
    monkeypatch.setattr(PpoAgent, "_rewards", lambda *arguments: (rewards(*arguments)[0] * np.nan, {}))
    with pytest.raises(UserError, match="diverged"):
        train(config)
    assert Checkpoints(config.out).steps() == [64]


def test_a_sweep_trains_hint_runs_and_report_reads_them(config, task_file, tmp_path):
    base = replace(config, method="ppo", task=task_file, steps=128, out=None, progress=False)
    folders, failures = sweep(grid(base, entropy_weight=[0.01, 0.5]), tmp_path / "runs")
    assert not failures and [folder.parts[-4] for folder in folders] == ["ladder"] * 2
    rows = [line for line in report(tmp_path / "runs", tmp_path / "report").splitlines() if line.startswith("| ladder")]
    assert ["entropy_weight=0.5" in row for row in rows] == [False, True] and all("| ppo " in row for row in rows)
