"""The pool of games, for a caller that says where each environment goes next."""

from collections.abc import Sequence
from typing import Any

from numpy.random import Generator

from abstract_play.games.episode import Rig
from abstract_play.games.game import View
from abstract_play.games.memory import Pruning
from abstract_play.games.pool import GamePool
from abstract_play.games.search import FastSearch
from abstract_play.games.shard import Job, Result

# An explorer meets new contexts for as long as it runs, and seldom an old one. Each process has a copy of the memory.
# Labels last longer, because a route fails its rehearsal if the offers along it change.
_KEPT, _ENTRIES_BETWEEN_PRUNINGS = Pruning(empty=100_000, labelled=150_000), 25_000


class Scouts(GamePool):
    _entries_kept = 0  # by the latest pruning of the memory

    @property
    def rig(self) -> Rig:
        """This process's own, with the memory that the workers copy."""
        return self._local.rig

    def draw_seed(self, random: Generator) -> int:
        return self._settings.draw_seed(random)

    def run(self, jobs: Sequence[Job]) -> list[Result]:
        """Takes a job for each environment. Each result has `scouted`."""
        self._replays = self._replays or [job._replace(command=None) for job in jobs]
        self._dispatch([job._replace(scout=True) for job in jobs])
        results = self._collect()
        self._replays = [Job(env, result.scouted[0]) for env, result in enumerate(results) if result.scouted]
        self.faults["halted_episodes"] += sum(result.observed[1]["halted"] for result in results)
        if len(self._memory.entries) > self._entries_kept + _ENTRIES_BETWEEN_PRUNINGS:
            self._memory.prune(*_KEPT)
            for worker in self._workers:
                worker.share(_KEPT)
            self._entries_kept = len(self._memory.entries)
        return results

    def search_thoroughly(self, view: View) -> None:
        """Tries every command in a state, to correct what the search wrongly trusts."""
        if isinstance(self.rig.search, FastSearch):
            self.rig.search(view, thorough=True)
        self._share(self._memory.take_pending())

    def state_dict(self) -> dict[str, Any]:
        """Leaves out the episodes: the caller knows their routes."""
        return {"memory": self._memory.as_facts(), "entries_kept": self._entries_kept, "faults": dict(self.faults)}

    def load_state_dict(self, state: dict[str, Any]) -> Any:
        self._replace_memory(state["memory"])
        self.faults, self._entries_kept = dict(state["faults"]), state.get("entries_kept", 0)
