"""The `extended` action set: `fast`, and commands beyond Jericho's templates or its idea of an effect."""

from collections import defaultdict
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.actions.memory import Memory
from abstract_play.games.actions.scene import Scene
from abstract_play.games.actions.search import FastSearch
from abstract_play.games.actions.trial import Trial
from abstract_play.games.actions.variables import SCRATCH_AFTER, changed_bytes, find_variables
from abstract_play.games.actions.words import WordPlanner
from abstract_play.games.machine.game import Game, View

_MOST_WITNESSES = 4 * SCRATCH_AFTER


class _VariableTrial(Trial):
    """Also counts a change of the story's variables or properties as an effect."""

    def __init__(self, planner: WordPlanner, view: View, scene: Scene, watched: NDArray[np.uint8]) -> None:
        super().__init__(planner, view, scene)
        self._words = planner
        self._witnesses: dict[int, set[str]] = defaultdict(set)
        self._before = np.frombuffer(view.snapshot.ram, np.uint8)
        # Timers run whatever the command is.
        self.game.attempt(view, "wait")
        self._watched = watched * (np.frombuffer(self.game.prober.ram(), np.uint8) == self._before)
        self.game.sandbox.watched[:] = self.game.world_mask | self._watched

    def label(self, command: str) -> str | None:
        label = super().label(command)
        if label and (spell := self._words.studied_spell(command)) and spell != "all":
            self._words.memory.add("spells", spell)
            addresses = changed_bytes(self._watched, self._before, self.game.prober.ram())
            self._words.memory.add("readiness", *map(str, addresses))
        return label

    def label_quiet(self, command: str, reply: str) -> str | None:
        after, memory, words = self.game.prober.ram(), self._words.memory, command.split()
        addresses = changed_bytes(self._watched, self._before, after)
        if not addresses or "all" in words or "inventory" in words:
            return None
        # Moves through a maze and spells change one variable in many ways, and yet it is not scratch.
        is_magic = self._words.studied_spell(command) or words[0] in memory.entries.get("spells", ())
        for address in () if is_magic or command in self._words.directions else addresses:
            is_property = not 0 <= address - self.game.story.globals < 480
            if is_property and str(address) in memory.entries.get("readiness", ()):
                continue  # It counts the copies of a spell, which many commands make the player forget.
            witness = f"{crc32(reply.encode(), after[address]):x}"
            memory.vote("scratch", str(address), witness, SCRATCH_AFTER)
            self._witnesses[address].add(witness)
            # Votes count from the next step on. Until then, every word in a sweep would pass for an effect.
            if len(self._witnesses[address]) > _MOST_WITNESSES:
                self._watched[address] = 0
        return f"~{crc32(repr([(at, after[at]) for at in addresses]).encode()) >> 4:07x}"


class ExtendedSearch(FastSearch):
    """Finds the `extended` commands of a state."""

    planner: WordPlanner

    def __init__(self, game: Game, memory: Memory) -> None:
        self._variables = find_variables(game)
        super().__init__(game, memory, WordPlanner(game, memory, self._variables), qualify=True)
        self.watched = lru_cache(1)(self._without)

    def __call__(self, view: View, thorough: bool = False) -> tuple[str, ...]:
        """The valid commands of a state."""
        commands = super().__call__(view, thorough)
        return (*commands, "wait") if view.takes_commands and "wait" not in commands else commands

    def begin_trial(self, view: View, scene: Scene) -> Trial:
        """A trial in which changes of variables count as effects."""
        return _VariableTrial(self.planner, view, scene, self.watched(self.memory.entries.get("scratch", ())))

    def _without(self, scratch: tuple[str, ...]) -> NDArray[np.uint8]:
        watched = self._variables.copy()
        watched[[int(address) for address in scratch]] = 0
        return watched
