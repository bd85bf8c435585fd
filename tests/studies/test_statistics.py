import numpy as np
import pytest

from abstract_play.studies.statistics import bootstrap, interquartile_mean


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


def test_the_interquartile_mean_drops_each_outer_quarter():
    assert interquartile_mean([[0, 1, 2, 100], [3, 4, 5, -50]]).estimate == pytest.approx((1 + 2 + 3 + 4) / 4)
    # The lone seed weighs as much as the other task's four: a quarter of the whole is 3 and 4, and a quarter is 10.
    lone = interquartile_mean([[1, 2, 3, 4], [10]])
    assert lone.estimate == pytest.approx(3.5 / 2 + 10 / 2) and np.isnan(lone.low)
    assert interquartile_mean([[0, 2], [4, 8]]) == pytest.approx((3, 2, 5))
