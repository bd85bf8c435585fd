"""Encoders, intrinsic rewards, several games and transfer. The examples in the docs run as they are written."""

import re
import runpy
import shutil
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

from abstract_play import Config, UserError, evaluate, load_policy, profile_losses, report, sweep, train
from abstract_play.cli import main
from abstract_play.dqn import actor
from abstract_play.dqn.batches import make_batch
from abstract_play.dqn.update import initial_state, loss
from abstract_play.games.catalogue import find_story
from abstract_play.nn.capacity import Capacities
from abstract_play.runs.folder import RunFolder
from abstract_play.runs.resuming import saved_agent
from abstract_play.skills.agent import SkillAgent
from abstract_play.skills.inspection import decodings

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
TINY = Config(preset="drrn", steps=96, max_moves=6, hidden_size=8, batch_size=8, workers=0, progress=False)


class Bag(nn.Module):
    size: int
    fill: float = 3.0

    @nn.compact
    def __call__(self, words, mask):
        dense = nn.Dense(self.size, bias_init=nn.initializers.constant(self.fill))
        return nn.LayerNorm()(dense((words * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)))


def noise(texts):
    return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=12) for text in texts]


def lines(folder, log="metrics"):
    return [line | {"seconds": 0} for line in RunFolder(folder).records(f"{log}.jsonl")]


def weights(folder):
    return saved_agent(RunFolder(folder))["learner"]["state"]["params"]


def example(heading, folder, monkeypatch):
    (folder / "example.py").write_text(re.search(rf"(?s)## {heading}\n.*?```python\n(.*?)```", PAGE)[1])
    monkeypatch.chdir(folder)
    return runpy.run_path(str(folder / "example.py"))


def test_the_reward_of_the_docs_is_logged_and_is_no_score(tmp_path, monkeypatch):
    out = example("An intrinsic reward", tmp_path, monkeypatch)["summary"]["out"]
    assert all(line["reward_surprise_largest"] > line["reward_surprise"] > 0 for line in lines(out))
    assert {episode["score"] % 5 for episode in lines(out, "episodes")} == {0}
    assert "reward:surprise@" in report(out)
    with pytest.raises(UserError, match=r"function of surprise@\w+ in intrinsic_rewards"):
        profile_losses(out)


@pytest.mark.parametrize(
    ("heading", "name"), [("A trained encoder", "BagOfWords"), ("A frozen encoder", "hashed_words")]
)
def test_an_encoder_of_the_docs_trains_and_its_run_asks_for_it(heading, name, tmp_path, monkeypatch, capsys):
    defined = example(heading, tmp_path, monkeypatch)
    out, greedy = defined["summary"]["out"], defined["summary"]["score_greedy"]
    assert float(capsys.readouterr().out) == greedy and "encoder=" in report(out)
    for attempt in (load_policy, lambda out: train(Config(preset="drrn", steps=2000, out=out))):
        with pytest.raises(UserError, match=f"--encoder FILE.py:{name}"):
            attempt(out)
    assert profile_losses(out, 1, encoder=defined[name])["q"]["gradient_norms"]["encoders"] > 0
    main(["evaluate", out, "--episodes", "1", "--encoder", f"example.py:{name}"])
    assert f"mean greedy score {greedy:.1f}" in capsys.readouterr().out


def test_the_games_and_transfer_of_the_docs(suite, tmp_path, monkeypatch):
    suite("detective"), suite("pentari"), suite("library")
    both = example("Several games, and transfer", tmp_path, monkeypatch)["both"]
    for game, scores in both["games"].items():
        played = [episode["score"] for episode in lines("runs/both", "episodes") if episode["game"] == game]
        assert (scores["episodes"], scores["score_last100"]) == (len(played), pytest.approx(np.mean(played[-100:])))
        assert f"| {game} | drrn games=detective+pentari | 1 | {round(scores['score_last100'], 2):g} |" in report(
            "runs"
        )
    results = evaluate("runs/both", episodes=1)["runs"]
    assert {result["game"]: result["mean"] for result in results} == {
        game: scores["score_greedy"] for game, scores in both["games"].items()
    }
    assert evaluate("runs/both", 1, game="library")["trained_on"] == "detective+pentari"
    assert "init_from=detective+pentari-drrn-seed0@" in report("runs/library")


def test_a_module_keeps_its_initialisers_and_its_label_follows_its_fields():
    params = initial_state(SkillAgent.model_for(replace(TINY, encoder=partial(Bag, fill=7.0)).resolved()), 0).params
    first, second, *_ = params["encoders"].values()
    assert (first["Dense_0"]["bias"] == 7).all() and (first["LayerNorm_0"]["scale"] == 1).all()
    assert (first["Dense_0"]["kernel"] != second["Dense_0"]["kernel"]).all()
    labels = [str(Config(encoder=maker).encoder) for maker in (Bag, Bag, partial(Bag, fill=1), partial(Bag, fill=2))]
    assert labels[0] == labels[1] and len(set(labels)) == 3


@pytest.mark.parametrize("encoder", ["transformer", noise])
def test_the_kernels_give_the_plain_losses_bonus_and_gradients(encoder, invented_replay, plain_batch):
    config = Config(preset="inv-dy", encoder=encoder, hidden_size=12, embedding_size=10).resolved()
    (memory, replay), model = invented_replay(config), SkillAgent.model_for(config)
    arguments, params = (memory, replay.table.take(np.arange(24)), model.layout), initial_state(model, 0, 0, 12).params
    gradient = jax.jit(jax.value_and_grad(partial(loss, model), has_aux=True))
    plain = gradient(params, plain_batch(*arguments))
    for kernel in ("packed", "padded"):
        found = gradient(params, make_batch(kernel, *arguments, Capacities()))
        chex.assert_trees_all_close(found, plain, rtol=1e-3, atol=1e-5)


def test_bonuses_enter_the_q_loss_with_their_weights(invented_replay):
    def ones(features):
        return features.reward * 0 + 1

    config = Config(preset="inv-dy", inverse_bonus=0.5, intrinsic_rewards={ones: 2}, q_error="squared").resolved()
    (memory, replay), model = invented_replay(config), SkillAgent.model_for(config)
    drawn, params = replay.table.take(np.arange(24)), jax.tree.map(np.zeros_like, initial_state(model, 0).params)
    _, (terms, figures) = jax.jit(partial(loss, model))(
        params, make_batch("packed", memory, drawn, model.layout, Capacities())
    )
    guess = np.log(len(memory.store.word_ids))  # With zero weights, Q is 0 and each word is a uniform guess.
    assert figures == pytest.approx({"reward_inverse": guess, "reward_ones": 1}, rel=1e-5)
    assert terms["q"] == pytest.approx(np.mean((drawn.reward + 0.5 * guess + 2) ** 2), rel=1e-5)


def test_diayns_bonus_is_on_with_its_loss_and_can_be_turned_off():
    assert Config(skill_objective="diayn").resolved().bonuses == {"diayn": 1} and not Config().resolved().bonuses
    assert not Config(skill_objective="diayn", diayn_bonus=0).resolved().bonuses


@pytest.mark.parametrize("kernel", ["packed", "padded"])
def test_a_frozen_encoder_sees_each_text_once_and_resumes_exactly(kernel, tmp_path, monkeypatch):
    def embed(texts):
        seen.extend(texts)
        return np.array(noise(texts)) * scale

    monkeypatch.setattr(actor, "_LEAST_STEPS_BETWEEN_PRUNINGS", 1)
    config, seen, scale = replace(TINY, encoder=embed, kernel=kernel, replay_size=40, log_every=2, steps=240), [], 1
    train(replace(config, out=tmp_path / "whole"))
    assert len(seen) == len(set(seen)) > 20 and any(text.startswith("Beach\nGrey shingle") for text in seen)
    for steps in (104, 240):
        train(replace(config, out=tmp_path / "parts", steps=steps))
    assert lines(tmp_path / "parts") == lines(tmp_path / "whole")
    scale = 2
    with pytest.raises(UserError, match="other vectors"):
        train(replace(config, out=tmp_path / "parts", steps=400))


def test_a_pretrained_model_goes_by_its_name(tmp_path):
    pytest.importorskip("sentence_transformers", reason="needs the pretrained extra")
    config = replace(TINY, preset="paper", encoder="sentence-transformers/all-MiniLM-L6-v2", out=tmp_path)
    greedy = train(config)["score_greedy"]
    assert evaluate(tmp_path, 1)["mean"] == greedy and decodings(tmp_path, 2)[0]["inverse"]
    embedded = saved_agent(RunFolder(tmp_path))["actor"]["memory"]["embedder"]
    assert embedded["vectors"].shape == (len(embedded["texts"]), 384)


def test_a_sweep_takes_a_module_and_explore_a_frozen_encoder(tmp_path):
    configs = [
        replace(TINY, encoder=Bag),
        Config(preset="explore", encoder=noise, steps=600, hidden_size=32, workers=0),
    ]
    (bag, explored), failures = sweep(configs, tmp_path)
    assert not failures and "Bag_0" in weights(bag)["encoders"] and evaluate(explored, 1, encoder=noise)["mean"] >= 10


def test_several_games_resume_and_transfer_copies_what_was_learnt(tmp_path):
    (story := tmp_path / "twin.z5").write_bytes(find_story().path.read_bytes() + b"\0")
    config = replace(TINY, game=[None, story], steps=240, log_every=2)
    for name, steps in [("whole", 240), ("parts", 104), ("parts", 240)]:
        train(replace(config, out=tmp_path / name, steps=steps))
    assert lines(tmp_path / "parts") == lines(tmp_path / "whole")
    assert [result["game"] for result in evaluate(tmp_path / "whole", 1)["runs"]] == ["lighthouse", "twin"]

    later = replace(TINY, preset="inv-dy", steps=8, seed=1, init_from=tmp_path / "whole", out=tmp_path / "later")
    train(replace(later, batch_size=16))  # It ends before its first update.
    source, copied = weights(tmp_path / "whole"), weights(tmp_path / "later")
    chex.assert_trees_all_equal(source, {name: copied[name] for name in source})
    old, new = (saved_agent(RunFolder(tmp_path / name))["actor"]["memory"]["vocabulary"] for name in ("whole", "later"))
    assert new[: len(old)] == old and "decoders" in copied and "/" not in (later.out / "config.json").read_text()
    shutil.rmtree(tmp_path / "whole")
    assert train(replace(later, batch_size=16, steps=24, init_from=None))["env_steps"] == 24
    with pytest.raises(UserError, match="its hidden_size is 8, not 16"):
        train(replace(TINY, hidden_size=16, init_from=tmp_path / "parts", out=tmp_path / "wider"))


def layered(layer):
    class Layered(nn.Module):
        size: int

        @nn.compact
        def __call__(self, words, mask):
            return layer(self.size, words)

    return Layered


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": Bag(size=8)}, "not an instance"),
        ({"encoder": 3}, "encoder must be"),
        ({"encoder": lambda texts: [0.0] * len(texts)}, r"must return \[\d+, D\]"),
        ({"encoder": lambda texts: [[np.nan]] * len(texts)}, "is not finite"),
        ({"encoder": layered(lambda size, words: nn.Dense(size)(words))}, r"must return \[N, size\]"),
        ({"encoder": layered(lambda size, words: nn.BatchNorm(False)(nn.Dense(size)(words[:, 0])))}, "batch_stats"),
        (
            {"encoder": layered(lambda size, words: nn.Dense(size)(words.reshape(len(words), -1)))},
            "any number of words",
        ),
        ({"encoder": layered(lambda size, words: nn.Dropout(0.5)(words[:, 0, :size], False))}, "no random numbers"),
        ({"encoder": noise, "embedding_size": 4}, "embedding_size has no effect"),
        ({"inverse_bonus": 1}, "needs the inverse loss"),
        ({"game": [None, "lighthouse"]}, "Two of the games"),
        ({"game": [None, "zork1"], "num_envs": 1}, "at least the number of games"),
        ({"game": [None, "zork1"], "preset": "explore"}, "takes one game"),
        ({"init_from": "nowhere"}, "not a run folder"),
    ],
)
def test_what_cannot_work_is_refused_before_training(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(replace(TINY, out=tmp_path / "run", **settings))
    assert not (tmp_path / "run").exists()
