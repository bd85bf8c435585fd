import sys
from dataclasses import replace

import jax.numpy as jnp
import pytest

from abstract_play import Config, UserError, evaluate, profile_losses, report, sweep, train
from abstract_play.cli import main
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent

TINY = Config(preset="drrn", steps=96, max_moves=6, hidden_size=8, embedding_size=8, batch_size=8, workers=0)


def constant(target):
    def guess(features):
        halves = [features.head("guess", 1, state) for state in (features.state, features.next_state)]
        return jnp.mean((sum(halves) - target) ** 2)

    return guess


def test_a_loss_with_its_own_network_learns_in_a_sweep_and_its_run_opens_without_it(tmp_path):
    config = replace(TINY, extra_losses={constant(3): 2}, learning_rate=0.02, steps=400, log_every=10)
    (folder,), failures = sweep([config], tmp_path)
    first, *_, last = (line["loss_guess"] for line in RunFolder(folder).records("metrics.jsonl"))
    assert not failures and first > 1 > 10 * last
    assert f"{config.extra_losses[0].label}=2 |" in report(folder)
    assert evaluate(folder, episodes=1)["episodes"][0]["commands"]
    assert "extra_guess" in saved_agent(RunFolder(folder))["learner"]["state"]["params"]

    with pytest.raises(UserError, match="pass the function of guess@"):
        profile_losses(folder)
    norms = profile_losses(folder, 1, {constant(3): 2})["guess"]["gradient_norms"]
    assert norms["extra_guess"] > 0 == norms["q"]
    with pytest.raises(UserError, match="a different run: its extra_losses"):
        train(replace(config, extra_losses={constant(4): 2}, out=folder))


def test_the_command_line_takes_a_file_and_a_run_never_runs_it(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "import sys\nsys.runs_of_mine += 1\ndef size(features):\n    return (features.state ** 2).mean()\n"
    )
    sys.runs_of_mine = 0
    flags = [
        "--preset",
        "drrn",
        "--steps",
        "32",
        "--hidden-size",
        "8",
        "--embedding-size",
        "8",
        "--batch-size",
        "8",
        "--workers",
        "0",
    ]
    main(["train", *flags, "--out", str(run := tmp_path / "run"), "--extra-losses", f"{file}:size", "0.5"])
    assert RunFolder(run).records("metrics.jsonl")[0]["loss_size"] > 0
    description = RunFolder(run).description()
    description["settings"]["extra_losses"] = {f"{file}:size": 0.5}
    RunFolder(run).write("config.json", description)
    with pytest.raises(UserError, match="not usable"):
        evaluate(run)
    assert vars(sys).pop("runs_of_mine") == 1


def q(features):
    return features.state


def unreduced(features):
    return features.state


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        ([unreduced], "must map each function"),
        ({lambda features: 0: 1}, "made by def"),
        ({q: 1}, "already a loss named q"),
        ({constant(1): 1, constant(2): 1}, "already a loss named guess"),
        ({unreduced: -1}, "unreduced_weight must be at least 0"),
        ({unreduced: 1}, "must return one number"),
    ],
)
def test_a_bad_loss_is_named_and_leaves_no_run(losses, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(replace(TINY, extra_losses=losses, out=tmp_path / "run"))
    assert not RunFolder(tmp_path / "run").describes_a_run()
