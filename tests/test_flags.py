"""Every setting of `train` changes something. Most of those that may differ between calls are tested elsewhere."""

from dataclasses import fields, replace

import jax
import numpy as np
import pytest

from abstract_play import Config, train
from abstract_play.dqn import update as learner
from abstract_play.dqn.batches import example_batch
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.support.downloads import user_cache

TINY = Config(steps=96, num_envs=4, max_moves=6, hidden_size=8, embedding_size=8, batch_size=8, workers=0)
Q_ONLY = replace(TINY, preset="drrn", skills="continuous", informativeness_weight=0, distinguishability_weight=0)
WEIGHTS = [field.name for field in fields(Config) if field.name.endswith("_weight")]
IN_THE_UPDATE = dict.fromkeys(WEIGHTS, 0.5) | {
    "preset": "released",
    "embedding_size": 4,
    "hidden_size": 4,
    "skills": "none",
    "skill_size": 4,
    "skill_objective": "infonce",
    "trajectory": "state-action",
    "q_error": "huber",
    "redundancy": 0.5,
    "normalise": "rows",
    "pairs": "within",
    "likelihood": "text",
    "learning_rate": 0.5,
    "max_gradient_norm": 0.5,
    "discount": 0.5,
    "dtype": "bfloat16",
    "encoder": "transformer",
    "inverse_bonus": 0.5,
}
ON_THE_HOST = {
    "seed": 1,
    "actions": "extended",
    "num_envs": 2,
    "max_moves": 5,
    "game_seed": 7,
    "max_words": 3,
    "max_vocabulary": 16,
    "skill_steps": 2,
    "acting": "epsilon",
    "final_epsilon": 0.9,
    "epsilon_steps": 8,
    "temperature": 0.001,
    "batch_size": 4,
    "replay_size": 20,
    "best_share": 0.0,
    "updates_per_dispatch": 2,
    "evaluate_every": 15,
    "log_every": 5,
}
ELSEWHERE = dict.fromkeys(("diayn_bonus", "intrinsic_rewards", "init_from"), "skills/test_seams.py")
ELSEWHERE |= {"extra_losses": "skills/test_extra_losses.py", "restore": "explore/test_search.py"}
ELSEWHERE |= {"protocol": "explore/test_paper_protocol.py"}


def test_no_setting_is_left_out():
    assert {field.name for field in fields(Config)} == {*IN_THE_UPDATE, *ON_THE_HOST, *ELSEWHERE, *Config.PER_CALL}


def update_program(config):
    model = config.agent_class().model_for(config.resolved())

    def update(state):
        batch = example_batch(model.examples, model.layout, model.network.skill_size, 1)
        return learner.update(model, state, jax.device_put(batch))

    return jax.jit(update).lower(learner.initial_state(model, 0)).as_text()


@pytest.fixture(scope="module")
def usual_programs():
    programs = {preset: update_program(replace(TINY, preset=preset)) for preset in ("paper", "explore")}
    assert programs["paper"] == update_program(replace(TINY, seed=1))
    return programs


@pytest.mark.parametrize("name", IN_THE_UPDATE)
def test_a_setting_changes_the_update(name, usual_programs):
    preset = "explore" if name == "imitation_weight" else "paper"
    assert update_program(replace(TINY, **{"preset": preset, name: IN_THE_UPDATE[name]})) != usual_programs[preset]


def outcome(trainer, config, out):
    trainer(replace(config, out=out))
    folder, weights = RunFolder(out), jax.tree.leaves(saved_agent(RunFolder(out))["learner"])
    lines = len(folder.records("metrics.jsonl"))
    return folder.records("episodes.jsonl"), lines, [np.asarray(leaf).tobytes() for leaf in weights]


@pytest.fixture(scope="module")
def usual_outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("usual")
    outcomes = {way: outcome(train, replace(Q_ONLY, acting=way), folder / way) for way in ("softmax", "epsilon")}
    assert outcomes["softmax"] == outcome(train, Q_ONLY, folder / "again")
    return outcomes


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_a_setting_changes_the_run(name, usual_outcomes, tmp_path):
    acting = "epsilon" if "epsilon" in name else "softmax"
    config = replace(Q_ONLY, **{"acting": acting, name: ON_THE_HOST[name]})
    assert outcome(train, config, tmp_path) != usual_outcomes[acting]


def test_the_cache_and_the_progress_can_be_turned_off(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    for wanted in (False, True):
        # Another size each time, or nothing would be compiled.
        train(
            replace(Q_ONLY, hidden_size=5 + wanted, out=tmp_path / str(wanted), compile_cache=wanted, progress=wanted)
        )
        assert (any(user_cache().glob("compiled/*")), "steps" in capsys.readouterr().err) == (wanted, wanted)
