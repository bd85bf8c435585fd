"""Whole runs on the bundled game, through the library."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock

import chex
import jax
import jericho
import numpy as np
import pytest

from abstract_play import Config, TextGame, UserError, evaluate, load_policy, profile_losses, report, runs_table, train
from abstract_play.dqn import actor
from abstract_play.games.catalogue import find_story
from abstract_play.profiling import angle
from abstract_play.runs.checkpoints import Checkpoints
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.skills.agent import SkillAgent, stored_replay
from abstract_play.skills.inspection import decodings, representations, skill_influence

QUICK = Config(
    steps=240,
    epsilon_steps=240,
    num_envs=4,
    max_moves=12,
    hidden_size=16,
    embedding_size=16,
    batch_size=16,
    replay_size=200,
    log_every=10,
    evaluate_every=25,
    workers=0,
    progress=False,
)
LIGHT = replace(QUICK, preset="drrn", epsilon_steps=None)


def lines(folder, log):
    records = map(json.loads, (folder / f"{log}.jsonl").read_text().splitlines())
    return [{name: value for name, value in record.items() if name != "seconds"} for record in records]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "finished"
    train(replace(QUICK, out=folder))
    return folder


def test_a_run_folder_holds_what_is_documented_and_names_no_outside_path(finished):
    summary, episodes = json.loads((finished / "summary.json").read_text()), lines(finished, "episodes")
    assert [summary[key] for key in ("game", "preset", "seed", "env_steps", "updates")] == [
        "lighthouse",
        "paper",
        0,
        240,
        56,
    ]
    assert summary["score_last100"] == pytest.approx(sum(episode["score"] for episode in episodes) / len(episodes))
    assert summary["score_max"] >= max(episode["score"] for episode in episodes)
    metrics = lines(finished, "metrics")
    assert [line["updates"] for line in metrics] == [10, 20, 25, 30, 40, 50, 56]
    assert [line["updates"] for line in metrics if "score_greedy" in line] == [25, 50, 56]
    assert metrics[0].keys() >= {"texts_cut", "halted_episodes", *SkillAgent.model_for(QUICK.resolved()).metric_names}
    assert "/" not in (finished / "config.json").read_text() + (finished / "summary.json").read_text()


def test_a_report_has_the_final_and_the_best_test(finished):
    tests = {line["updates"]: line["score_test"] for line in lines(finished, "metrics") if "score_test" in line}
    assert [*tests] == [25, 50, 56]
    (row,) = runs_table(finished).itertuples()
    assert (row.score_test, row.score_best_test) == (tests[56], max(tests.values()))
    assert "| The paper's | Final test | Best test |" in report(finished)


def test_an_episode_takes_any_command_with_probability_epsilon(finished, monkeypatch):
    policy, env, best = load_policy(finished), TextGame(max_moves=None), []
    values = policy.values

    def noting(views):
        (found,) = values(views)
        best.append((views[0][1]["valid_actions"][found.argmax()], len(found)))
        return [found]

    monkeypatch.setattr(policy, "values", noting)
    policy.move_limit = 20
    played = [command for seed in range(30) for command in policy.play([env], seed, 0.5)[0]["commands"]]
    strays = sum(command != wanted for command, (wanted, _) in zip(played, best, strict=True))
    assert strays == pytest.approx(sum(0.5 * (1 - 1 / count) for _, count in best), rel=0.3)


def test_a_resumed_run_equals_an_uninterrupted_one(finished, tmp_path):
    for steps in (12, 92, 132):
        train(replace(QUICK, out=tmp_path / "first", steps=steps))
    # As after a crash: the logs have run ahead of the last checkpoint. The folder has moved, too.
    folder = shutil.move(tmp_path / "first", tmp_path / "moved")
    shutil.rmtree(folder / "checkpoints" / "132")
    train(replace(QUICK, out=folder, workers=1))
    assert lines(folder, "episodes") == lines(finished, "episodes")
    assert lines(folder, "metrics") == lines(finished, "metrics")


def test_repeating_a_finished_run_changes_nothing(finished):
    before = contents(finished)
    assert train(replace(QUICK, out=finished, steps=None, epsilon_steps=None))["env_steps"] == 240
    assert contents(finished) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "its seed is 0, not 1"),
        ({"preset": "drrn"}, "its preset is paper"),
        ({"seeds": 2}, "something else"),
    ],
)
def test_a_folder_with_a_different_run_is_left_alone(finished, change, message):
    before = contents(finished)
    with pytest.raises(UserError, match=message):
        train(replace(QUICK, out=finished, **change))
    assert contents(finished) == before


def test_a_second_process_is_refused(finished):
    before = contents(finished)
    with RunFolder(finished).locked(), pytest.raises(UserError, match="Another process"):
        train(replace(QUICK, out=finished, steps=400))
    assert contents(finished) == before


def test_divergence_stops_the_run_and_keeps_the_good_checkpoint(tmp_path):
    config = replace(LIGHT, out=tmp_path, learning_rate=1e38)
    train(replace(config, steps=12))
    with pytest.raises(UserError, match="diverged"):
        train(replace(config, checkpoint_minutes=1000))
    assert Checkpoints(tmp_path).steps() == [12]


def test_minutes_end_the_call_with_a_checkpoint(tmp_path):
    summary = train(replace(LIGHT, out=tmp_path, steps=10**9, minutes=0.05))
    assert 0 < summary["env_steps"] == Checkpoints(tmp_path).steps()[0]


def test_evaluation_replays_on_plain_jericho(finished):
    result = evaluate(finished, episodes=3, game_seed="random")
    assert len({episode["game_seed"] for episode in result["episodes"]}) == 3
    for episode in result["episodes"]:
        with pytest.warns(jericho.UnsupportedGameWarning):
            plain = jericho.FrotzEnv(str(find_story().path), seed=episode["game_seed"])
        plain.reset()
        replies = [plain.step(command)[0] for command in [*episode["commands"], "score"]]
        assert f"scored {episode['score']} out of" in replies[-2] + replies[-1]  # An ending prints the score itself.
    assert evaluate(finished, episodes=1)["mean"] == RunFolder(finished).summary()["score_greedy"]


def test_a_run_on_a_story_file_outlives_that_file(tmp_path):
    story = shutil.copy(find_story().path, tmp_path / "mine.z5")
    train(replace(LIGHT, game=story, out=tmp_path / "run", steps=20))
    story.unlink()
    assert evaluate(tmp_path / "run", episodes=1)["game"] == "mine"


@pytest.mark.parametrize("kernel", ["packed", "padded"])
def test_each_of_several_seeds_is_the_run_that_it_would_be_alone(tmp_path, kernel):
    config = replace(LIGHT, kernel=kernel, steps=96, updates_per_dispatch=2)
    result = train(replace(config, out=tmp_path / "both", seed=4, seeds=2))
    assert [(own["seed"], own["env_steps"], own["updates"]) for own in result["runs"]] == [(4, 96, 20), (5, 96, 20)]
    train(replace(config, out=tmp_path / "alone", seed=5, kernel="packed"))
    fourth, fifth = (lines(tmp_path / "both" / name, "episodes") for name in ("seed-4", "seed-5"))
    assert fourth != fifth == lines(tmp_path / "alone", "episodes")
    losses = [[line["loss_q"] for line in lines(tmp_path / name, "metrics")] for name in ("both/seed-5", "alone")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_trackers_and_the_trace(tmp_path, monkeypatch):
    pytest.importorskip("tensorboardX")
    wandb = MagicMock(__spec__=MagicMock())
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    train(replace(LIGHT, out=tmp_path, tensorboard=True, wandb="project", trace=True))
    assert b"loss_q" in next((tmp_path / "tensorboard").iterdir()).read_bytes()
    logged = [call.args[0]["loss_q"] for call in wandb.init.return_value.log.call_args_list]
    assert logged == [line["loss_q"] for line in lines(tmp_path, "metrics")]
    trace = next((tmp_path / "trace").rglob("*.xplane.pb")).read_bytes()
    assert b"dispatch_update" in trace and b"optimiser" in trace


def test_the_profile_gives_each_terms_cost_and_pull(tmp_path):
    train(replace(LIGHT, out=tmp_path, recovery_weight=2, steps=12))
    profile = profile_losses(tmp_path, repeats=1)
    q, recovery, both = (profile[name] for name in ("q", "recovery", "all"))
    assert both["loss"] == pytest.approx(q["loss"] + recovery["loss"])
    assert q["gradient_norms"]["decoders"] == recovery["gradient_norms"]["q"] == 0
    assert both["gradient_norms"]["decoders"] == pytest.approx(recovery["gradient_norms"]["decoders"])
    assert 0 < q["flops"] < both["flops"] < q["flops"] + recovery["flops"]
    assert all(own["seconds"] > 0 and own["gradient_norm"] > 0 for own in profile.values())
    assert q["angles"]["q"] == pytest.approx(0, abs=1e-3) and q["angles"]["recovery"] == recovery["angles"]["q"] > 0


def test_angles_leave_out_weights_that_one_term_does_not_reach():
    left, right = [np.array([1.0, 0.0]), np.array([9.0])], [np.array([-2.0, 2.0]), np.array([0.0])]
    assert angle(left, right) == pytest.approx(135)


def test_a_trained_decoder_writes_the_command_back(tmp_path):
    train(replace(LIGHT, out=tmp_path, steps=800, recovery_weight=1, learning_rate=0.02))
    rows = decodings(tmp_path, count=40)
    assert rows[0].keys() == {"command", "reply", "recovery"}
    assert sum(row["recovery"] == row["command"] for row in rows) >= 30
    assert skill_influence(tmp_path) == pytest.approx({"disagreement": 0, "share_of_variance": 0}, abs=1e-9)


def test_skills_change_an_untrained_agents_choices(finished):
    assert all(0 < value < 1 for value in skill_influence(finished).values())


def test_representations_are_of_the_replays_transitions():
    run = Path(__file__).parents[1] / "stored_runs" / "paper"
    replay = stored_replay(Config.stored_in(RunFolder(run)), saved_agent(RunFolder(run)))
    vectors = representations(run)
    table = replay.table.take(slice(min(replay.recent_added, replay.recent_size)))
    assert len(vectors["skill"]) == len(table.skill)
    assert {tuple(row) for row in vectors["skill"]} == {tuple(row) for row in table.skill}
    assert len(np.unique(vectors["state"], axis=0)) == len(np.unique(table.state, axis=0))
    assert np.count_nonzero(~vectors["difference"].any(axis=1)) == (table.state == table.next_state).all(axis=1).sum()


def test_an_accelerator_reads_the_same_representations_without_the_compiled_kernels(monkeypatch):
    run = Path(__file__).parents[1] / "stored_runs" / "paper"
    expected = representations(run)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.delattr("abstract_play.nn.cpu.foreign.call")
    chex.assert_trees_all_close(representations(run), expected, atol=1e-5)


@pytest.mark.parametrize("also_removed", [None, "summary.json", ".checkpointed"])
def test_a_run_whose_checkpoints_were_removed_keeps_its_logs(finished, tmp_path, also_removed):
    """Without a summary it is as after a kill, and without the mark as version 0.1 left it."""
    folder = shutil.copytree(finished, tmp_path / "run", ignore=lambda *_: ["checkpoints", also_removed])
    before = contents(folder)
    for attempt in (lambda: train(replace(QUICK, out=folder, steps=400)), lambda: evaluate(folder)):
        with pytest.raises(UserError, match=r"checkpoints of .* have been removed"):
            attempt()
    assert contents(folder) == before


def test_a_run_that_died_before_its_first_checkpoint_starts_again(finished, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Checkpoints, "save", MagicMock(side_effect=MemoryError))
        train(replace(QUICK, out=tmp_path))
    assert lines(tmp_path, "episodes") and RunFolder(tmp_path).failure() == "out of memory"
    train(replace(QUICK, out=tmp_path))
    assert lines(tmp_path, "episodes") == lines(finished, "episodes") and RunFolder(tmp_path).failure() is None


def test_a_lack_of_memory_while_resuming_touches_nothing(finished, monkeypatch):
    before = contents(finished)
    monkeypatch.setattr("orbax.checkpoint.v1.load", MagicMock(side_effect=MemoryError))
    with pytest.raises(UserError, match="out of memory"):
        train(replace(QUICK, out=finished, steps=400))
    assert contents(finished) == before


@pytest.mark.parametrize("kernel", ["packed", "padded"])
def test_pruning_the_texts_changes_no_episode_and_survives_resuming(tmp_path, monkeypatch, kernel):
    config = replace(LIGHT, kernel=kernel, replay_size=40, log_every=1)
    train(replace(config, out=tmp_path / "unpruned"))
    monkeypatch.setattr(actor, "_LEAST_STEPS_BETWEEN_PRUNINGS", 1)
    train(replace(config, out=tmp_path / "whole"))
    for steps in (100, 240):
        train(replace(config, out=tmp_path / "parts", steps=steps))
    unpruned, whole, parts = (lines(tmp_path / name, "metrics") for name in ("unpruned", "whole", "parts"))
    assert whole == parts and lines(tmp_path / "whole", "episodes") == lines(tmp_path / "unpruned", "episodes")
    assert [line["loss_q"] for line in whole] == pytest.approx([line["loss_q"] for line in unpruned], rel=1e-3)
    kept, every = (saved_agent(RunFolder(tmp_path / name))["actor"]["memory"] for name in ("whole", "unpruned"))
    assert len(kept["texts"]["offsets"]) < len(every["texts"]["offsets"])


def test_bfloat16_is_refused_where_it_would_be_float32(tmp_path):
    with pytest.raises(UserError, match="dtype has no effect"):
        train(replace(LIGHT, dtype="bfloat16", out=tmp_path / "run"))
    with pytest.raises(UserError, match="dtype has no effect"):
        train(replace(LIGHT, dtype="tf32", kernel="padded", out=tmp_path / "run"))
    assert not (tmp_path / "run").exists()
