import numpy as np
import pytest

from abstract_play.runs.statistics import bootstrap


def test_seeds_are_resampled_within_their_task():
    assert bootstrap([[1, 1], [9, 9]]) == (5, 5, 5)
    assert bootstrap([[0, 2], [10, 14]]) == (6.5, 5, 8)


def test_a_statistic_sees_paired_means():
    assert bootstrap([[[2, 1], [20, 10]]], lambda means: means[0] / means[1]) == (2, 2, 2)


def test_one_seed_has_no_interval():
    estimate, low, high = bootstrap([[3], [4, 6]])
    assert estimate == 4 and np.isnan([low, high]).all()


def test_many_seeds_give_the_normal_interval():
    scores = np.random.default_rng(0).normal(size=100)
    estimate, low, high = bootstrap([scores])
    assert [estimate - low, high - estimate] == pytest.approx([1.96 * scores.std(ddof=1) / 10] * 2, rel=0.1)
