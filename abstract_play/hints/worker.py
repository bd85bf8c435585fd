"""A process that steps some of a pool's environments, and is replaced if it dies."""

from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from abstract_play.children import Child
from abstract_play.errors import UserError
from abstract_play.hints.env import HintTask
from abstract_play.hints.goals import Task

Call = tuple[Callable[[HintTask, Any], Any], Sequence[Any]]  # A function, and its argument for each environment.
_DEADLINE_SECONDS = 120.0
_MOST_CALLS = 1024


class Worker:
    """It keeps the calls since its environments were last saved. A new process repeats them, so nothing changes."""

    def __init__(self, tasks: Sequence[Task], settings: dict[str, Any]) -> None:
        self._tasks, self._settings, self._calls = tasks, settings, list[Call]()
        self._start()

    def send(self, call: Call) -> None:
        if len(self._calls) >= _MOST_CALLS:
            self.save()
        self._send(call)

    def receive(self) -> list[Any]:
        if (reply := self.child.reply(_DEADLINE_SECONDS)) is None:
            self.child.close()
            self._start()
            for call in self._calls:
                self.child.post(call)
                if (reply := self.child.reply(_DEADLINE_SECONDS)) is None:
                    raise UserError("An emulator's worker process has died or hangs, and so does a new one.")
        return reply

    def save(self) -> None:
        self._send((save, [None] * len(self._tasks)))
        self._calls = [(HintTask.load_state_dict, self.receive())]

    def _start(self) -> None:
        self.child = Child(serve)
        self.child.post((self._tasks, self._settings))

    def _send(self, call: Call) -> None:
        self._calls.append(call)
        self.child.post(call)


def serve(connection: Connection) -> None:
    tasks, settings = connection.recv()
    envs = [HintTask(task, **settings) for task in tasks]
    while True:
        function, arguments = connection.recv()
        connection.send(list(map(function, envs, arguments)))


def save(env: HintTask, _: None) -> dict[str, Any]:
    return env.state_dict()
