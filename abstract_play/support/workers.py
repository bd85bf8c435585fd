"""Worker processes that never outlive their parent, and the cores that they may use."""

import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

_PROGRAM = f"from {__name__} import _main; _main()"
DEADLINE_SECONDS = 120.0  # For one job. It is far above any real one, so it only catches loops in an emulator.


def usable_cores() -> int:
    """The cores that this process may use, under its affinity mask and any container quota."""
    import joblib  # Not at the top, where every child would wait for it.

    return joblib.cpu_count()


def limit_cores(cores: int) -> dict[str, str]:
    """The variable that keeps a child's `usable_cores` to this."""
    return {"LOKY_MAX_CPU_COUNT": str(cores)}


class Child:
    """A process that runs `serve`, a module's function, with the other end of `connection`.

    It is a fresh interpreter: `multiprocessing` would import the user's script, and cannot start inside a daemon.
    """

    def __init__(self, serve: Callable[[Connection], None], **environment: str) -> None:
        self.connection, theirs = Pipe()
        search_path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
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
        """Sends a message to the child."""
        with suppress(ConnectionError):  # `reply` reports it.
            self.connection.send(message)

    def reply(self, seconds: float | None) -> Any:
        """The child's next message, or None if it has died or takes longer than this."""
        with suppress(EOFError, OSError):
            if self.connection.poll(seconds):
                return self.connection.recv()
        return None


class WorkerPool:
    """Processes that each hold one object, `make(*arguments[number])`, and run functions on it."""

    def __init__(self, make: Callable[..., Any], arguments: Sequence[tuple]) -> None:
        self._make, self._arguments = make, arguments
        self.children = [self._start(number) for number in range(len(arguments))]

    def __len__(self) -> int:
        return len(self.children)

    def send(self, function: Callable[..., Any], arguments: Sequence[tuple]) -> None:
        """Starts `function(held, *arguments[number])` in each worker. It must not return None."""
        for child, values in zip(self.children, arguments, strict=True):
            child.post((function, values))

    def receive(self, recover: Callable[[int], Any], jobs: int = 1) -> list[Any]:
        """Each worker's result. For one that has died, or hangs for as long as `jobs` may take: `recover(number)`."""
        replies = (child.reply(DEADLINE_SECONDS * jobs) for child in self.children)
        return [recover(number) if reply is None else reply for number, reply in enumerate(replies)]

    def replace(self, number: int) -> Callable[..., Any]:
        """Starts a worker afresh, and returns a way to run a function on it. That gives None if it fails again."""
        self.children[number].close()
        child = self.children[number] = self._start(number)

        def call(function: Callable[..., Any], *arguments: Any) -> Any:
            child.post((function, arguments))
            return child.reply(DEADLINE_SECONDS)

        return call

    def close(self) -> None:
        """Ends every worker."""
        for child in self.children:
            child.close()

    def _start(self, number: int) -> Child:
        child = Child(_serve_calls)
        child.post((self._make, self._arguments[number]))
        return child


def _serve_calls(connection: Connection) -> None:
    make, arguments = connection.recv()
    held = make(*arguments)
    while True:
        function, arguments = connection.recv()
        connection.send(function(held, *arguments))


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        process.wait()


def _exit_with(parent: int) -> None:
    # The pipe closes too, but a child that is stuck in an emulator would never read it.
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def _main() -> None:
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
