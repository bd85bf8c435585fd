"""On the first use after installing, compiles the Z-machine in other processes, into Numba's cache."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numba import typeof

from abstract_play.games.machine import layout, probes, screening, tables, zmachine
from abstract_play.support.numba_cache import awaits_compiling
from abstract_play.support.workers import DEADLINE_SECONDS, Child, usable_cores


@contextmanager
def compiling_elsewhere(own_cores: int = 0) -> Iterator[bool]:
    """Yields whether children are at work, on all but `own_cores`, and then compiles the small probes and waits.

    Whatever a child fails at is compiled when it is first called.
    """
    if not awaits_compiling(screening.screen) or (cores := usable_cores()) == 1:
        yield False
        return
    shares = [_HALVES] if cores - own_cores < 2 else [_HALVES[:1], _HALVES[1:]]
    children = [Child(_compile) for _ in shares]
    try:
        for child, share in zip(children, shares, strict=True):
            child.post(share)
        yield True
        for probe, signature in signatures().items():
            if probe is not screening.screen:
                probe.compile(signature)
        for child in children:
            child.reply(DEADLINE_SECONDS)
    finally:
        for child in children:
            child.close()


def signatures() -> dict[Any, tuple]:
    """Each probe, with the types that `Sandbox` and the screen call it with."""
    machines, screens = np.zeros(0, layout.LAYOUT), np.zeros(0, screening.SCREEN)
    numbers, rows = np.zeros(1, np.int64), np.zeros((1, 1), np.int64)
    state = machines, b"", b"", numbers, b""
    examples = {
        probes.play: (*state, 0, 0),
        probes.sweep: (*state, numbers, numbers, False, rows),
        probes.trace: (machines, numbers, 0, numbers),
        tables.index_properties: (machines, 0),
        screening.screen: (*state, screens, rows, 0),
    }
    return {probe: tuple(map(typeof, arguments)) for probe, arguments in examples.items()}


def _compile_screen() -> None:
    screening.screen.compile(signatures()[screening.screen])


_HALVES = zmachine.interpreter, _compile_screen


def _compile(connection: Connection) -> None:
    gc.disable()  # Collecting takes a seventh of the time, and the process is about to end.
    for part in connection.recv():
        part()
    connection.send(True)
