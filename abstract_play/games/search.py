"""The `fast` action set: one command for each distinct effect, found by trying few of them."""

from collections.abc import Hashable, Iterable
from itertools import permutations
from random import Random
from zlib import crc32

from abstract_play.games.game import Game, View
from abstract_play.games.grammar import Slot
from abstract_play.games.memory import Memory
from abstract_play.games.scene import Scene, Surveyor, Thing

# Command -> the memory key that it is credited to, and its pattern.
Plan = dict[str, tuple[str, str]]
import os
HEAL=int(os.environ.get("HEAL",4))


class FastSearch:
    def __init__(self, game: Game, memory: Memory) -> None:
        self.game, self.memory = game, memory
        self._surveyor = Surveyor(game, memory)
        templates = game.templates
        self._directions = [t.text for t in templates if t.action < 0]
        self._primary = [[t.text for t in templates if len(t.slots) == n and not t.synonym] for n in range(3)]
        self._every = [[t.text for t in templates if len(t.slots) == n] for n in range(3)]
        self._takes_all = {t.text for t in templates if t.slots[:1] == (Slot.MANY,)}
        self._rank = {t.text: rank for rank, t in enumerate(templates)}
        self._rank["wait"] = -1
        self.stats = __import__("collections").Counter()

    def __call__(self, view: View) -> tuple[str, ...]:
        if view.snapshot.wants_key or view.look == view.inventory:
            return self._answers(view)
        scene = self._surveyor.survey(view)
        plan = self._plan(view, scene)
        best: dict[Hashable, str] = {}
        probe = self.game.probe
        for command in sorted(plan, key=lambda command: self._rank[plan[command][1]]):
            effect = probe(view, command)[1]
            if effect is not None and effect not in best:
                best[effect] = command
                self.memory.add(*plan[command])
        alls = {}
        for command in best.values():
            key, pattern = plan[command]
            if pattern in self._takes_all:
                alls[pattern.format("all", key.split("|")[-1].split("#")[0])] = 1
        self.stats["all"] += len(alls)
        for command in alls:
            effect = probe(view, command)[1]
            if effect is not None:
                best.setdefault(effect, command)
        self.last = scene, plan
        return tuple(best.values()) or ("wait",)

    def _answers(self, view: View) -> tuple[str, ...]:
        keys = ("z", "y", "n", "q", "1", "2", "3") if view.snapshot.wants_key else ("wait", "yes", "no", "1", "2", "3")
        replies: dict[str, str] = {}
        for key in keys:
            replies.setdefault(self.game.probe(view, key)[0], key)
        self.last = None, {}
        return tuple(replies.values())

    def _plan(self, view: View, scene: Scene) -> Plan:
        plan: Plan = {"wait": ("-", "wait")}
        entries, add = self.memory.entries, self.memory.add

        def include(why, key: str, patterns: Iterable[str], *phrases: str) -> None:
            n = len(plan)
            for pattern in patterns:
                plan[pattern.format(*phrases)] = key, pattern
            self.stats[why] += len(plan) - n

        def is_new(context: str) -> bool:
            if context in entries:
                return False
            add(context)
            return True

        room = f"r{scene.room}"
        include("live0", room, entries.get(room, ()))
        include("dirs", room, self._directions[:10])
        if is_new(f"{scene.place} {view.score} {view.progress.hex()}"):
            include("new0", room, self._every[0])
        for thing in scene.things:
            include("live1", thing.name, entries.get(thing.name, ()), thing.phrase)
            if is_new(f"{scene.place} {thing.state}"):
                include("new1", thing.name, self._every[1] if is_new("1" + thing.name) else self._primary[1], thing.phrase)
        for first, second in permutations(scene.things, 2):
            key = f"{first.name}|{second.name}"
            if live := entries.get(key):
                include("live2", key, live, first.phrase, second.phrase)
            if is_new(f"{first.state}|{second.state}"):
                include("new2", key, self._primary[2], first.phrase, second.phrase)
        return plan
