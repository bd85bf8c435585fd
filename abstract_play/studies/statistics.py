"""Intervals over seeds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 4000


class Interval(NamedTuple):
    """An estimate, and the ends of its confidence interval."""

    estimate: Any
    low: Any  # NaN if there is nothing to resample.
    high: Any


def bootstrap(
    tasks: Sequence[ArrayLike], statistic: Callable[[np.ndarray], Any] = np.asarray, confidence: float = 0.95
) -> Interval:
    """A percentile interval for `statistic` of the mean over tasks, from each task's results [seeds, ...].

    Seeds are resampled within each task. A resample has one seed fewer than its task, so that its variance is unbiased:
    the usual bootstrap gives two seeds half of theirs. Still, none is more extreme than the seeds that were run.
    """
    results = [np.asarray(seeds, float) for seeds in tasks]

    def estimates(weights: list[np.ndarray]) -> Any:
        means = np.mean([np.tensordot(*pair, axes=1) for pair in zip(weights, results, strict=True)], axis=0)
        return [statistic(mean) for mean in means]

    return _interval(results, estimates, confidence)


def interquartile_mean(tasks: Sequence[ArrayLike], confidence: float = 0.95) -> Interval:
    """The mean of the middle half of all results [seeds], where every task weighs the same. Resampled as above."""
    results = [np.asarray(seeds, float) for seeds in tasks]
    values = np.concatenate(results)
    order = values.argsort()

    def estimates(weights: list[np.ndarray]) -> Any:
        below = np.concatenate(weights, axis=1)[:, order].cumsum(axis=1) / len(results)
        return 2 * np.diff(below.clip(0.25, 0.75), prepend=0.25) @ values[order]

    return _interval(results, estimates, confidence)


def _interval(results: list[np.ndarray], estimates: Callable[[list[np.ndarray]], Any], confidence: float) -> Interval:
    """`estimates` takes each task's weights [resamples, seeds], and returns a statistic for each resample."""
    even, random = [np.full(len(seeds), 1 / len(seeds)) for seeds in results], np.random.default_rng(0)
    (estimate,) = estimates([odds[None] for odds in even])
    if min(map(len, results)) < 2:
        return Interval(estimate, estimate * np.nan, estimate * np.nan)
    resampled = estimates([random.multinomial(len(odds) - 1, odds, _RESAMPLES) / (len(odds) - 1) for odds in even])
    return Interval(estimate, *np.quantile(resampled, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0))
