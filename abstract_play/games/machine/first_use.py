"""On the first use after installing, compiles the Z-machine in two processes side by side, into Numba's cache."""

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
def compiling_elsewhere() -> Iterator[bool]:
    """Yields whether the children are at work, and then waits for them. Whatever they fail at compiles on use."""
    is_due = awaits_compiling(screening.screen) and usable_cores() > 1
    children = [Child(_compile_interpreter), Child(_compile_probes)] if is_due else []
    try:
        yield is_due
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


def _compile_interpreter(connection: Connection) -> None:
    zmachine.interpreter()
    connection.send(True)


def _compile_probes(connection: Connection) -> None:
    for probe, signature in signatures().items():
        probe.compile(signature)
    connection.send(True)
