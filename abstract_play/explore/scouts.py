"""The pool of games, for a caller that says where each environment goes next."""

from collections.abc import Sequence
from typing import Any

from numpy.random import Generator

from abstract_play.games.episode import Rig
from abstract_play.games.game import View
from abstract_play.games.pool import GamePool
from abstract_play.games.search import FastSearch
from abstract_play.games.shard import Job, Result


class Scouts(GamePool):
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
        return results

    def search_thoroughly(self, view: View) -> None:
        """Tries every command in a state, to correct what the search wrongly trusts."""
        if isinstance(self.rig.search, FastSearch):
            self.rig.search(view, thorough=True)
        self._share(self._memory.take_pending())

    def state_dict(self) -> dict[str, Any]:
        """Leaves out the episodes: the caller knows their routes."""
        return {"memory": self._memory.as_facts(), "faults": dict(self.faults)}

    def load_state_dict(self, state: dict[str, Any]) -> Any:
        self._replace_memory(state["memory"])
        self.faults = dict(state["faults"])
