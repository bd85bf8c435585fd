"""The compiled kernels, against the padded layout and JAX's own gradients of it."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numba import njit

from abstract_play.text import packed, padded
from abstract_play.text.capacity import Capacities
from abstract_play.text.gru import Grus, Readout
from abstract_play.text.store import Lists
from abstract_play.text.tape import PackedTexts, TargetGroup, pack_targets, pack_texts
from abstract_play.text.vectors import WIDTH, exp, vectors

# None is a multiple of a vector or a tile, and each is more than one.
EMBEDDING, HIDDEN, KNOWN, TEXTS = 35, 41, 75, 11
LISTS, RANDOM = Lists(), np.random.default_rng(0)
IDS = np.array([LISTS.add(RANDOM.integers(6, KNOWN, size)) for size in (0, *RANDOM.integers(1, 14, TEXTS - 1))])
PADDED = padded.gather(jnp.array(LISTS.values), jnp.array(LISTS.offsets), IDS, 14)


def weights(scale):
    random, gates = np.random.default_rng(1), 3 * HIDDEN

    def draw(*shape):
        return scale * random.standard_normal(shape, np.float32)

    grus = Grus(draw(1, EMBEDDING, gates), draw(1, gates), draw(1, HIDDEN, gates) / 8, draw(1, gates))
    return draw(128, EMBEDDING), grus, Readout(draw(128, 1, HIDDEN), draw(128, 1))


def packed_loss(embedding, grus, readout):
    """Encodes each text, and writes it again from its state."""
    (states,) = packed.encode(embedding, grus, PackedTexts(*pack_texts(LISTS, [IDS], Capacities())))
    group = TargetGroup(0, IDS, np.arange(TEXTS), np.full(TEXTS, 2), np.ones(TEXTS))
    return packed.decode(
        embedding, grus, readout, states[None], pack_targets(LISTS, [group], TEXTS, Capacities()), KNOWN
    )[0]


def padded_loss(embedding, grus, readout):
    (states,) = padded.encode(embedding, grus, [PADDED], "float32")
    targets = padded.PaddedTargets(jax.tree.map(lambda own: own[:, None], PADDED), jnp.array([2]))
    return padded.decode(embedding, grus, readout, 0, states, targets, KNOWN, "float32").sum()


PACKED, PLAIN = (jax.jit(jax.value_and_grad(loss, (0, 1, 2))) for loss in (packed_loss, padded_loss))


def test_the_loss_and_its_gradients_are_the_padded_layouts():
    for own, expected in zip(*(jax.tree.leaves(loss(*weights(0.3))) for loss in (PACKED, PLAIN)), strict=True):
        assert abs(expected).max() > 0
        np.testing.assert_allclose(own, expected, atol=2e-5 * abs(expected).max())


def test_a_processor_without_wide_vectors_gets_the_same():
    test = f"{__file__}::{test_the_loss_and_its_gradients_are_the_padded_layouts.__name__}"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=environment, check=True)


def test_saturated_gates_and_logits_do_not_overflow():
    embedding, grus, readout = weights(30)
    extreme = embedding, grus._replace(hidden_kernel=grus.hidden_kernel / 100), readout
    loss, gradients = PACKED(*extreme)
    assert loss == pytest.approx(float(PLAIN(*extreme)[0]), rel=1e-4) and loss > 88 * len(LISTS.values)
    assert all(np.isfinite(own).all() for own in jax.tree.leaves(gradients))


def test_a_weight_that_is_not_a_number_reaches_the_loss():
    embedding, grus, readout = weights(0.3)
    grus.input_bias[0, 0] = np.nan
    assert np.isnan(PACKED(embedding, grus, readout)[0])


def test_it_maps_over_weights():
    pair = weights(0.3), weights(0.1)
    losses = jax.jit(jax.vmap(packed_loss))(*jax.tree.map(lambda *own: np.stack(own), *pair))
    np.testing.assert_allclose(losses, [PLAIN(*own)[0] for own in pair], rtol=1e-5)


def test_exp_is_within_three_parts_in_ten_million():
    @njit
    def exponentials(values):
        for index in range(len(values) // WIDTH):
            vectors(values)[index] = exp(vectors(values)[index])
        return values

    values = np.linspace(-87, 87, 2**16, dtype=np.float32)
    np.testing.assert_allclose(exponentials(values.copy()), np.exp(values.astype(float)), rtol=3e-7)
