"""Stops commands that never return. ctypes releases the GIL, so a thread can raise the emulator's halt flag."""

import os
import threading
import time
from ctypes import c_int
from functools import cache
from weakref import WeakSet

_POLL_SECONDS = 0.02


class Guard:
    """Watches one emulator. Its owner runs each command inside `with guard`."""

    def __init__(self, halt_flag: c_int, limit_seconds: float) -> None:
        self._ticks = 0  # odd while a command runs
        self._thread = 0
        self._halt_flag, self.limit_seconds = halt_flag, limit_seconds
        self._seen, self._since = 0, 0.0
        with _lock:
            _guards.add(self)
        _start(os.getpid())

    def __enter__(self) -> None:
        self._thread = threading.get_ident()
        self._ticks += 1

    def __exit__(self, *exception: object) -> None:
        self._ticks += 1

    def check(self) -> None:
        """Raises the halt flag if one command has run for longer than the limit."""
        ticks = self._ticks
        if ticks % 2 == 0:
            return
        # Processor time, so that a busy or suspended machine never halts a sound command.
        now = time.clock_gettime(time.pthread_getcpuclockid(self._thread))
        if ticks != self._seen:
            self._seen, self._since = ticks, now
        elif now - self._since > self.limit_seconds and ticks == self._ticks:
            self._halt_flag.value = 1


_guards: WeakSet[Guard] = WeakSet()
_lock = threading.Lock()


@cache
def _start(pid: int) -> None:
    threading.Thread(target=_watch, name="abstract-play watchdog", daemon=True).start()


def _watch() -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        _check_all()


def _check_all() -> None:
    with _lock:
        for guard in _guards:
            guard.check()


def _restart_in_child() -> None:
    _lock.release()
    if _guards:
        _start(os.getpid())


# Threads do not survive a fork, and Gymnasium's and PyTorch's own workers fork.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_restart_in_child)
