"""Progress on standard error: a bar on a terminal, and a line now and then in a log file."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from abstract_play.printing import printable

Report = Callable[[int, float | None], None]  # Steps so far, and the mean of the latest scores.
_SECONDS_BETWEEN_LINES = 20


@contextmanager
def progress(title: str, total: int, deadline: float, visible: bool) -> Iterator[Report]:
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

    def report(steps: int, score: float | None) -> None:
        nonlocal last_line
        now = time.monotonic()
        if not marks or now - marks[-1][0] >= 1:
            marks.append((now, steps))
        speed = (steps - marks[0][1]) / max(now - marks[0][0], 1e-9)
        left = max(0, min((total - steps) / speed if speed else math.inf, deadline - now))
        status = (
            f"{steps:,}/{total:,} steps  {speed:.0f} steps/s  score {'-' if score is None else f'{score:.1f}'}  "
            f"{timedelta(seconds=round(left)) if left < math.inf else '-'} left"
        )
        bar.update(task, completed=steps, status=status)
        if not animated and now - last_line >= _SECONDS_BETWEEN_LINES:
            console.print(f"{title}  {status}")
            last_line = now

    with bar:
        yield report
