"""Runs as a pandas table."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from abstract_play.studies.collecting import Paths, collect
from abstract_play.support.errors import UserError


def runs_table(runs: Paths | Iterable[Paths], curves: bool = False) -> Any:
    """A `pandas.DataFrame` with a row for each run and game: its variant, state, scores and settings.

    `runs` are as for `report`. With `curves`, there is a row for each point of a run's learning curve instead.
    """
    if find_spec("pandas") is None:
        raise UserError("runs_table needs pandas: pip install pandas")
    import pandas

    rows = []
    for result in collect(runs).results:
        head = {"game": result.game, "variant": result.chosen_variant, "seed": result.settings["seed"]}
        points = (dict(zip(("env_steps", "seconds", "score_last100"), point, strict=True)) for point in result.curve)
        for figures in points if curves else [result.summary]:
            row = head | {"state": result.state} | figures
            rows.append(row | {name: value for name, value in result.settings.items() if name not in row})
    return pandas.DataFrame(rows)
