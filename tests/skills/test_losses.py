"""Each equation against a value worked by hand."""

import math
from unittest.mock import MagicMock

import jax
import jax.numpy as jnp
import pytest
from pytest import approx

from abstract_play.dqn.losses import penalty, temporal_difference
from abstract_play.explore.demonstrations import cloning_loss
from abstract_play.skills import losses


def test_temporal_difference_ignores_padding_and_stops_at_an_ending():
    next_values = jnp.array([[-2.0, -4.0, 99.0], [99.0, 99.0, 99.0]])
    valid = jnp.array([[True, True, False], [False, False, False]])
    arguments = jnp.array([1.0, 2.0]), jnp.array([5.0, 1.5]), next_values, valid, 0.5
    assert temporal_difference(*arguments).tolist() == [1 - (5 + 0.5 * -2), 2 - 1.5]
    gradients = jax.grad(lambda *own: temporal_difference(*own).sum(), argnums=(0, 1, 2))(*arguments)
    assert [float(abs(gradient).sum()) for gradient in gradients] == [2, 0, 0]


@pytest.mark.parametrize(("kind", "expected"), [("squared", (9 + 0.25) / 2), ("huber", (2.5 + 0.125) / 2)])
def test_penalty(kind, expected):
    assert penalty(jnp.array([-3.0, 0.5]), kind) == approx(expected)


def test_cross_correlation_of_standardised_features():
    # The columns become (-1, 1), (1, -1) and (-1, 1), (-1, 1), so C = [[1, 1], [-1, -1]].
    skills, trajectories = jnp.array([[0.0, 9.0], [4.0, 1.0]]), jnp.array([[1.0, -3.0], [7.0, 5.0]])
    assert losses.cross_correlation(skills, trajectories, 0.25, "features") == approx(0 + 4 + 0.25 * 2, rel=1e-4)


def test_cross_correlation_of_unit_rows():
    # The rows become (1, 0), (0, 1) and (0.6, 0.8), (0, 1), so C = [[0.3, 0.4], [0, 0.5]].
    skills, trajectories = jnp.array([[2.0, 0.0], [0.0, 5.0]]), jnp.array([[3.0, 4.0], [0.0, 2.0]])
    assert losses.cross_correlation(skills, trajectories, 0.25, "rows") == approx(0.49 + 0.25 + 0.25 * 0.16)


SKILLS, TRAJECTORIES = [[2.0, 0.0], [0.0, 3.0]], [[5.0, 0.0], [-1.0, 0.0]]  # Cosines [[1, -1], [0, 0]].


def test_uniformity_across_the_sets():
    expected = math.log((1 + math.exp(-8) + 2 * math.exp(-4)) / 4)
    assert losses.uniformity(jnp.array(SKILLS), jnp.array(TRAJECTORIES), "across") == approx(expected, rel=1e-5)


def test_uniformity_within_each_set():
    assert losses.uniformity(jnp.array(SKILLS), jnp.array(TRAJECTORIES), "within") == approx((-4 - 8) / 2, rel=1e-5)


def test_info_nce():
    expected = (math.log(math.cosh(1)) - 1 + 0) / 2
    assert losses.info_nce(jnp.array(SKILLS), jnp.array(TRAJECTORIES)) == approx(expected, rel=1e-5)


def test_diayn_bonus():
    one_hot = losses.skill_log_ratio(jnp.log(jnp.array([[3.0, 1.0]])), jnp.array([[1.0, 0.0]]), discrete=True)
    assert one_hot[0] == approx(math.log(0.75 / 0.5), rel=1e-5)
    continuous = losses.skill_log_ratio(jnp.array([[0.0, math.log(0.5)]]), jnp.array([[0.5]]), discrete=False)
    assert continuous[0] == approx(math.log(math.exp(-0.5) / (0.5 * math.sqrt(2 * math.pi)) / 0.5), rel=1e-5)


def test_identical_codes_have_finite_gradients():
    def total(codes):
        return losses.cross_correlation(codes, codes, 0.1, "features") + losses.uniformity(codes, codes, "within")

    assert jnp.isfinite(jax.grad(total)(jnp.zeros((3, 2)))).all()


def test_imitation_is_the_cross_entropy_over_the_valid_commands():
    values = jnp.array([[math.log(3), 0.0, -jnp.inf], [2.0, 2.0, 2.0]])
    network = MagicMock(
        encode=lambda texts: (None, MagicMock()), value=lambda *_: values[:, 0], values=lambda *_: values
    )
    assert cloning_loss(network, MagicMock(), [])[0]["imitation"] == approx((math.log(4 / 3) + math.log(3)) / 2)
