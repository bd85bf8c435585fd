"""Intervals over seeds."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 4000


class Interval(NamedTuple):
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
    results, random = [np.asarray(own, float) for own in tasks], np.random.default_rng(0)
    estimate = statistic(np.mean([own.mean(0) for own in results], axis=0))
    if min(map(len, results)) < 2:
        return Interval(estimate, estimate * np.nan, estimate * np.nan)
    total: Any = 0
    for own in results:
        draws = random.multinomial(len(own) - 1, np.full(len(own), 1 / len(own)), _RESAMPLES)
        total = total + np.tensordot(draws / (len(own) - 1), own, axes=1)
    resampled = [statistic(mean) for mean in total / len(results)]
    return Interval(estimate, *np.quantile(resampled, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0))
