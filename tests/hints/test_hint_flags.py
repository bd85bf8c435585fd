"""Every setting of `hints train` changes something."""

from dataclasses import asdict, fields, replace

import jax
import numpy as np
import pytest

from abstract_play import UserError
from abstract_play.hints import Config, HintTask, find_task, train
from abstract_play.hints.console import FRAME
from abstract_play.hints.ppo import update as learner
from abstract_play.hints.ppo.settings import Ppo
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent

SIZES = {"num_envs": 4, "rollout_steps": 4, "epochs": 1, "minibatches": 4, "memory_size": 16}
IN_THE_UPDATE = {field.name: 0.25 for field in fields(Ppo)} | SIZES
IN_THE_RUN = {"seed": 1, "max_moves": 5, "shaping_weight": 9, "action_decay": 0, "recipe": "released", "method": "ppo"}
AT_A_DEATH = {"death_refund": 0.25}  # See test_hint_training.
IN_THE_TASK = {"task": 5, "hint": 2, "reading": "released"}
IN_SSI = {"ssi_steps": 64, "ssi_seed": 1, "ssi_hints": "released"}


def test_no_setting_is_left_out():
    assert {field.name for field in fields(Config)} == {
        *IN_THE_UPDATE,
        *IN_THE_RUN,
        *AT_A_DEATH,
        *IN_THE_TASK,
        *IN_SSI,
        *Config.PER_CALL,
    }


def test_each_setting_of_ppo_changes_the_update(ppo):
    def program(ppo):
        shape = ppo.rollout_steps, ppo.num_envs
        columns = (np.zeros(shape, kind) for kind in (bool, int, float, float, float, float, bool))
        rollout = learner.Rollout(np.zeros((ppo.num_envs, ppo.memory_size), np.float32), *columns)
        frames = np.zeros((ppo.minibatches, shape[0], shape[1] // ppo.minibatches, *FRAME), np.uint8)
        arguments = learner.initial_state(ppo, 0), frames, rollout, np.zeros(ppo.epochs * ppo.minibatches, int)
        return jax.jit(learner.update, static_argnums=0).lower(ppo, *arguments).as_text()

    usual = program(ppo)
    assert usual == program(replace(ppo))
    assert [name for name, value in IN_THE_UPDATE.items() if program(replace(ppo, **{name: value})) == usual] == []


def test_each_setting_of_a_run_changes_its_weights(made_up, ppo, tmp_path):
    def weights(name, **changed):
        config = Config(**asdict(ppo), method="extlang", steps=64, workers=0, out=tmp_path / name)
        train(replace(config, **changed))
        return saved_agent(RunFolder(config.out))["learner"]["params"]["value"]["kernel"].tobytes()

    usual = weights("usual")
    assert usual == weights("again")
    assert [name for name, value in IN_THE_RUN.items() if weights(name, **{name: value}) == usual] == []


@pytest.mark.parametrize("name", IN_THE_TASK)
def test_a_setting_changes_the_task(published, name):
    assert Config(**{name: IN_THE_TASK[name]}).problem().sha256 != Config().problem().sha256


@pytest.mark.parametrize("name", IN_SSI)
def test_a_setting_changes_the_initial_policy(made_up, name):
    usual, changed = Config().ssi(), Config(**{name: IN_SSI[name]}).ssi()
    assert usual.out != changed.out and usual != replace(changed, out=usual.out)


@pytest.mark.parametrize(("method", "name"), [*(("extlang", name) for name in IN_SSI), ("ppo", "shaping_weight")])
def test_a_setting_that_the_method_does_not_read_is_refused(made_up, method, name, tmp_path):
    with pytest.raises(UserError, match=f"{name} has no effect"):
        Config(method=method, out=tmp_path / "run", **{name: (IN_SSI | IN_THE_RUN)[name]}).plan()


def test_goals_are_as_intended_unless_a_stored_run_has_them_as_released(made_up, ppo, tmp_path):
    config = Config(**asdict(ppo), task=1, method="ppo", steps=64, workers=0, out=tmp_path / "run")
    assert config.plan()[0].find_task() == HintTask(1).task == find_task(1, reading="intended")
    train(replace(config, reading="released"))
    resumed = train(replace(config, steps=128))
    assert (resumed["env_steps"], resumed["reading"]) == (128, "released")
    with pytest.raises(UserError, match="its reading is released, not intended"):
        replace(config, reading="intended").plan()
