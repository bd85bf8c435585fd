"""The compiled kernels, against the padded layout and JAX's own gradients of it."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from numba import njit

from abstract_play.nn.cpu.checks import _Example
from abstract_play.nn.cpu.vectors import WIDTH, exp, vectors

EXAMPLE = _Example()
weights, packed_loss, padded_loss = EXAMPLE.weights, EXAMPLE.packed_loss, EXAMPLE.padded_loss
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
    assert loss == pytest.approx(float(PLAIN(*extreme)[0]), rel=1e-4) and loss > 88 * len(EXAMPLE.texts.values)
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
