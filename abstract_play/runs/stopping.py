"""Lets a run save before its time is up, and before Ctrl-C or SIGTERM takes effect."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_SECONDS_TO_SAVE = 2


def deadline_after(minutes: float | None, started: float) -> float:
    """When training must stop, to have saved within `minutes`."""
    seconds = 60 * minutes if minutes else math.inf
    return started + seconds - min(_SECONDS_TO_SAVE, seconds / 10)


@contextmanager
def deferred_signals() -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether a signal came. On leaving, the signal goes to its usual handler.

    So a library caller still gets its KeyboardInterrupt. A second Ctrl-C is not deferred.
    """
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # Only that thread may handle signals.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    handlers = {number: handler for number, handler in handlers.items() if handler not in (None, signal.SIG_IGN)}

    def defer(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(number, handlers[signal.SIGINT])

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
