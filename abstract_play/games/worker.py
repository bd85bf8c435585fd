"""The pool's end of a worker process."""

from typing import Any

from abstract_play.children import Child
from abstract_play.games.memory import Fact, Pruning
from abstract_play.games.shard import Job, Result, serve

# Far above any search. The watchdog ends loops in the story, so this only catches loops in the interpreter.
DEADLINE_SECONDS = 120.0


class Worker(Child):
    def __init__(self, settings: tuple[Any, ...], facts: list[Fact]) -> None:
        super().__init__(serve)
        self.post(settings)
        self.replace_memory(facts)

    def replace_memory(self, facts: list[Fact]) -> None:
        self._forget = True
        self._unsent: list[list[Fact] | Pruning] = [facts]

    def share(self, change: list[Fact] | Pruning) -> None:
        self._unsent.append(change)

    def send(self, jobs: list[Job]) -> None:
        self.post((self._forget, self._unsent, jobs))
        self._forget, self._unsent, self._jobs = False, [], len(jobs)

    def receive(self) -> list[Result] | None:
        """None if the worker died or hangs."""
        return self.reply(DEADLINE_SECONDS * max(1, self._jobs))
