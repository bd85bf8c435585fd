"""Progress on standard error: a bar on a terminal, and a line now and then in a log file."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from abstract_play.support.printing import printable

Report = Callable[[int, Sequence[Mapping[str, Any]]], None]  # Steps so far, and the counters of the runs.
_SECONDS_BETWEEN_LINES = 20


@contextmanager
def progress(title: str, total: int, deadline: float, visible: bool) -> Iterator[Report]:
    """Yields a function to call with the steps done, of `total`. `deadline` bounds the estimate of the time left."""
    console = Console(stderr=True, quiet=not visible, markup=False, emoji=False, highlight=False, soft_wrap=True)
    title = printable(title)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[status]}", markup=False),
    )
    animated = visible and (console.is_terminal or console.is_jupyter)
    bar = Progress(*columns, console=console, refresh_per_second=2, disable=not animated, redirect_stdout=False)
    task = bar.add_task(title, total=total, status="starting")
    marks: deque[tuple[float, int]] = deque(maxlen=20)  # One a second, for the recent speed.
    last_line = time.monotonic()

    def report(steps: int, runs: Sequence[Mapping[str, Any]]) -> None:
        nonlocal last_line
        now = time.monotonic()
        if not marks or now - marks[-1][0] >= 1:
            marks.append((now, steps))
        speed = (steps - marks[0][1]) / max(now - marks[0][0], 1e-9)
        left = max(0, min((total - steps) / speed if speed else math.inf, deadline - now))
        status = f"{steps:,}/{total:,} steps  {speed:.0f} steps/s  "
        if scored := [run for run in runs if run.get("score_last100") is not None]:
            mean = sum(run["score_last100"] for run in scored) / len(scored)
            status += f"score {mean:.2f}  best {max(run['score_max'] for run in scored):g}  "
        status += f"{timedelta(seconds=round(left)) if left < math.inf else '-'} left"
        bar.update(task, completed=steps, status=status)
        if not animated and now - last_line >= _SECONDS_BETWEEN_LINES:
            console.print(f"{title}  {status}")
            last_line = now

    with bar:
        yield report
