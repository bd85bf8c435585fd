"""The fused update: its two layouts, its terms and its optimiser."""

import math
from dataclasses import replace
from functools import partial

import chex
import jax
import numpy as np
import optax
import pytest

from abstract_play.config import Config
from abstract_play.dqn import update as learner
from abstract_play.dqn.batches import make_batch
from abstract_play.nn.capacity import Capacities
from abstract_play.nn.compiling import compiler_options
from abstract_play.profiling import useful_flops
from abstract_play.skills.agent import SkillAgent
from abstract_play.skills.losses import trajectory_feature
from abstract_play.skills.objective import TERMS

model_for = SkillAgent.model_for
SMALL = Config(hidden_size=12, embedding_size=10, batch_size=24).resolved()
# Unequal weights would show a gradient that is scaled by the wrong term's weight.
EVERY_TERM = replace(SMALL, **{f"{name}_weight": 0.5 + index for index, name in enumerate(sorted(TERMS))})


def gradient_of(config):
    function = jax.value_and_grad(partial(learner.loss, model_for(config)), has_aux=True)
    return jax.jit(function, compiler_options=compiler_options())


@pytest.fixture(scope="module")
def case(invented_replay, plain_batch):
    def build(config, kernel="packed", **shape):
        memory, replay = invented_replay(config, **shape)
        arguments = memory, replay.table.take(np.arange(config.batch_size)), model_for(config).layout
        return (
            learner.initial_state(model_for(config), 0, 512).params,
            make_batch(kernel, *arguments, Capacities()),
            plain_batch(*arguments),
        )

    return build


@pytest.mark.parametrize("kernel", ["packed", "padded"])
def test_a_kernel_gives_the_losses_and_gradients_of_the_plain_scan(case, kernel):
    params, packed, plain = case(EVERY_TERM, kernel, words=400, longest=60)
    targets = packed.targets if kernel == "packed" else packed.targets[-1]
    assert packed.known_words > 128 and targets.weights.max() > 1  # Several tiles, and repeated transitions.
    (values, gradients), (plain_values, plain_gradients) = (
        gradient_of(EVERY_TERM)(params, own) for own in (packed, plain)
    )
    assert values[1][0].keys() == TERMS.keys()
    chex.assert_trees_all_close(values, plain_values, rtol=1e-4, atol=1e-5)
    for own, expected in zip(*map(jax.tree.leaves, (gradients, plain_gradients)), strict=True):
        assert abs(np.asarray(expected)).max() > 0
        np.testing.assert_allclose(own, expected, atol=2e-4 * abs(np.asarray(expected)).max())


def test_bfloat16_is_close_but_not_the_same(case):
    config = Config(preset="drrn", q_weight=0, recovery_weight=1, hidden_size=12, embedding_size=10).resolved()
    params, batch, _ = case(config, "padded")
    _, exact = gradient_of(config)(params, batch)
    _, rounded = gradient_of(replace(config, dtype="bfloat16"))(params, batch)
    exact, rounded = (
        np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(jax.device_get(own))]) for own in (exact, rounded)
    )
    assert 1e-5 < np.linalg.norm(exact - rounded) / np.linalg.norm(exact) < 2e-2


@pytest.mark.parametrize("likelihood", ["text", "word"])
def test_with_zero_weights_each_decoder_guesses_uniformly_among_the_known_words(invented_replay, likelihood):
    config = replace(SMALL, likelihood=likelihood)
    memory, replay = invented_replay(config)
    drawn = replay.table.take(np.arange(24))
    params = jax.tree.map(np.zeros_like, learner.initial_state(model_for(config), 0, 256).params)
    batch = make_batch("packed", memory, drawn, model_for(config).layout, Capacities())
    _, (values, _) = jax.jit(partial(learner.loss, model_for(config)))(params, batch)

    texts = {"inverse": drawn.action, "recovery": drawn.action, "forward": drawn.next_state}
    for name, ids in texts.items():
        guesses = (memory.store.texts.lengths(ids) + 1).sum() / 24 if likelihood == "text" else 1
        assert values[name] == pytest.approx(guesses * math.log(len(memory.store.word_ids)), rel=1e-5)
    assert values["q"] == pytest.approx(np.mean(drawn.reward**2), rel=1e-5)


def test_an_update_is_adam_on_the_clipped_gradient(case):
    config = Config(preset="drrn", hidden_size=12, embedding_size=10, max_gradient_norm=1e-7).resolved()
    params, _, batch = case(config)
    state, optimiser = (
        learner.initial_state(model_for(config), 0, 512),
        optax.chain(optax.clip_by_global_norm(1e-7), optax.adam(1e-4)),
    )
    moments, update, gradient = (
        optimiser.init(params),
        jax.jit(partial(learner.update, model_for(config))),
        gradient_of(config),
    )
    adam = jax.jit(optimiser.update)
    for _ in range(3):
        step, moments = adam(gradient(params, batch)[1], moments)
        params = jax.tree.map(np.add, params, step)
        state, _ = update(state, batch)
    chex.assert_trees_all_close(state.params, params, atol=3e-7)


@pytest.mark.parametrize(
    ("trajectory", "expected"),
    [("difference", [6]), ("state-action", [1, 2]), ("state-action-next", [1, 2, 7]), ("difference-action", [6, 2])],
)
def test_trajectory_features(trajectory, expected):
    assert trajectory_feature(trajectory, np.array([1]), np.array([2]), np.array([7])).tolist() == expected


@pytest.mark.parametrize(
    ("settings", "terms", "modules"),
    [
        (
            {"preset": "released"},
            "q informativeness distinguishability inverse",
            "skill_head trajectory_head inverse_dynamics decoders",
        ),
        ({"preset": "drrn"}, "q", ""),
        ({"skills": "none", "inverse_weight": 0}, "q recovery forward", "forward_dynamics decoders"),
        ({"preset": "drrn", "skills": "discrete", "skill_objective": "diayn"}, "q diayn", "diayn_head"),
        (
            {"preset": "drrn", "skills": "continuous", "skill_objective": "infonce"},
            "q infonce",
            "skill_head trajectory_head",
        ),
    ],
)
def test_a_variant_has_its_own_terms_and_networks_and_no_others(settings, terms, modules):
    config = Config(**settings).resolved()
    assert list(config.weights) == terms.split()
    assert set(learner.initial_state(model_for(config), 0, 128).params) == {
        "words",
        "encoders",
        "state",
        "q",
        *modules.split(),
    }


def test_growing_the_vocabulary_keeps_what_was_learnt_and_gives_new_words_their_usual_start():
    small = jax.tree.map(lambda leaf: leaf + 1, learner.initial_state(model_for(SMALL), 3))
    grown, fresh = learner.grown(small, model_for(SMALL), 3, 2048), learner.initial_state(model_for(SMALL), 3, 4096)
    for old, new, initial in zip(*(jax.tree.leaves(state[:3]) for state in (small, grown, fresh)), strict=True):
        np.testing.assert_array_equal(new[: len(old)], old)
        np.testing.assert_array_equal(new[len(old) :], initial[len(old) : len(new)])
    assert learner.capacity_of(grown.params) == 2048 and grown.count == 1


def test_useful_flops_count_known_words_and_not_capacity(case):
    params, batch, _ = case(SMALL)
    flops = useful_flops(model_for(SMALL), params, batch)
    assert flops == useful_flops(model_for(SMALL), learner.initial_state(model_for(SMALL), 0, 2048).params, batch)
    more = useful_flops(model_for(SMALL), params, batch._replace(known_words=batch.known_words + 1))
    assert more - flops == 6 * SMALL.hidden_size * np.count_nonzero(batch.targets.weights)
