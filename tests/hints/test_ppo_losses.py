import numpy as np
import pytest

from abstract_play.hints.ppo import losses


def column(*values):
    return np.array(values)[:, None]


@pytest.mark.parametrize(("gae_lambda", "expected"), [(1.0, [0.5, -1, 1, 1]), (0.5, [0.75, -1, 0.75, 1])])
def test_advantages_by_hand(gae_lambda, expected):
    # An episode ends at the second step. The errors are 1 + 1 - 1, 1 + 0 - 2, 0 + 1.5 - 1 and 2 + 2 - 3.
    rewards, values, next_values = column(1.0, 1, 0, 2), column(1.0, 2, 1, 3), column(2.0, 0, 3, 4)
    advantages = losses.advantages(rewards, values, next_values, column(False, True, False, False), 0.5, gae_lambda)
    assert np.ravel(advantages) == pytest.approx(expected)


def test_a_time_out_keeps_its_value_but_nothing_of_the_next_episode():
    advantages = losses.advantages(column(0.0, 9), column(1.0, 0), column(4.0, 0), column(True, True), 0.5, 1.0)
    assert np.ravel(advantages) == pytest.approx([1, 9])


def test_the_surrogate_clips_only_gains():
    errors = losses.clipped_surrogate(np.log([1.5, 1.5, 0.5, 0.5, 1.1]), np.array([2.0, -2, 2, -2, 1]), clip=0.2)
    assert np.asarray(errors) == pytest.approx([-2.4, 3, -1, 1.6, -1.1])


def test_entropy_by_hand():
    assert float(losses.entropy(np.log([0.5, 0.25, 0.25]))) == pytest.approx(1.5 * np.log(2))
