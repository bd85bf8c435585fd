"""The pool's end of a worker process."""

import os
import subprocess
import sys
import weakref
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from abstract_play.games.memory import Fact
from abstract_play.games.shard import Job, Result

# Far above any search. The watchdog ends loops in the story, so this only catches loops in the interpreter.
DEADLINE_SECONDS = 120.0
_PROGRAM = "from abstract_play.games.shard import main; main()"


class Worker:
    """A fresh interpreter: `multiprocessing` would import the user's script, and cannot start inside a daemon."""

    def __init__(self, settings: tuple[Any, ...], facts: list[Fact]) -> None:
        self._connection, theirs = Pipe()
        search_path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), str(os.getpid())],
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is for the parent, even before the worker can ignore it
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
        )
        theirs.close()
        self.close = weakref.finalize(self, _stop, self.process, os.getpid())
        self._connection.send(settings)
        self.replace_memory(facts)

    def replace_memory(self, facts: list[Fact]) -> None:
        self._forget, self._unsent = True, [facts]

    def share(self, facts: list[Fact]) -> None:
        self._unsent.append(facts)

    def send(self, jobs: list[Job]) -> None:
        with suppress(ConnectionError):  # `receive` reports it
            self._connection.send((self._forget, self._unsent, jobs))
        self._forget, self._unsent, self._jobs = False, [], len(jobs)

    def receive(self) -> list[Result] | None:
        """None if the worker died or hangs."""
        with suppress(EOFError, OSError):
            if self._connection.poll(DEADLINE_SECONDS * max(1, self._jobs)):
                return self._connection.recv()
        return None


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        process.wait()
