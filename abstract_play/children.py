"""Worker processes that never outlive their parent, and the cores that they may use."""

import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

_PROGRAM = f"from {__name__} import main; main()"


def usable_cores() -> int:
    """The cores that this process may use, under its affinity mask and any container quota."""
    import joblib  # Not at the top, where every child would wait for it.

    return joblib.cpu_count()


class Child:
    """Calls `serve`, a module's function, with the other end of `connection`.

    It is a fresh interpreter: `multiprocessing` would import the user's script, and cannot start inside a daemon.
    """

    def __init__(self, serve: Callable[[Connection], None], **environment: str) -> None:
        self.connection, theirs = Pipe()
        search_path = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, sys.path)])
        arguments = [f"{serve.__module__}:{serve.__name__}", str(theirs.fileno()), str(os.getpid())]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, *arguments],
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is for the parent, even before the child can ignore it
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1", **environment},
        )
        theirs.close()
        self.close = weakref.finalize(self, _stop, self.process, os.getpid())

    def post(self, message: Any) -> None:
        with suppress(ConnectionError):  # `reply` reports it.
            self.connection.send(message)

    def reply(self, seconds: float | None) -> Any:
        """The child's next message, or None if it has died or takes longer than this."""
        with suppress(EOFError, OSError):
            if self.connection.poll(seconds):
                return self.connection.recv()
        return None


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        process.wait()


def _exit_with(parent: int) -> None:
    # The pipe closes too, but a child that is stuck in an emulator would never read it.
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def main() -> None:
    # The parent decides what Ctrl-C and a scheduler's notice mean, and needs its workers while it saves.
    for notice in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(notice, signal.SIG_IGN)
    serve, descriptor, parent = sys.argv[1:]
    threading.Thread(target=_exit_with, args=(int(parent),), daemon=True).start()
    try:
        resolve_name(serve)(Connection(int(descriptor)))
    except (EOFError, ConnectionError):
        pass
    except OSError as error:  # Such as a full temporary folder.
        sys.exit(f"A worker failed: {error}")
