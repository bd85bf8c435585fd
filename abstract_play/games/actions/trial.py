"""Settles which of the planner's commands work in one state, by trying them or by trusting the memory.

The first time in a context, a group's patterns are tried, and those that work are remembered with a label for their
effect. After that they are offered untried, but for spot checks, which come more often for patterns that have failed
them. A pattern that fails one is tried every time in that context.
"""

from collections.abc import Callable, Iterable, Mapping
from random import Random
from zlib import crc32

from abstract_play.games.actions.groups import ALL, Group
from abstract_play.games.actions.planner import Planner
from abstract_play.games.actions.scene import Scene
from abstract_play.games.machine.game import Effect, View

_LABEL_LENGTH = 8
_UNSTABLE = "?" * _LABEL_LENGTH
# A pattern is checked with probability (_CHECKS_PER_ERROR * errors + _FIRST_CHECKS) / checks.
# Wrongly trusting that a command is dead hides it, which is worse than offering a dead one.
_FIRST_CHECKS, _CHECKS_PER_ERROR = 3, {"working": 10, "dead": 40}
# How often a group is swept again, by its number of things. This finds what a first sweep came too early for.
_RESWEEP_CHANCE = (0.004, 0.002, 0.0004)


class Trial:
    """Tries commands in one state, and keeps one for each effect."""

    def __init__(self, planner: Planner, view: View, scene: Scene) -> None:
        self._planner, self._memory = planner, planner.memory
        self.game, self.view = planner.game, view
        self._scene = scene
        # Seeded by the state, so that a search needs no state of its own.
        self._random: Callable[[], float] = Random(crc32(view.snapshot.ram)).random
        # What happens by itself -> a command that lets it happen. In Infocom's games, `wait` lasts several turns.
        self.idle: dict[Effect, str] = {}
        for command in ("wait", "inventory"):
            if not (effect := self.game.effect(view, self.game.attempt(view, command, screen=True))):
                break
            self.idle.setdefault(effect, command)
        self._origins: dict[str, tuple[Group, str]] = {}
        self._labels: dict[str, str] = {}
        self._touched: dict[str, set[str]] = {}
        self._altered: dict[str, set[str]] = {}  # the touched objects whose attributes changed
        self._tried: set[str] = set()
        self._controls: dict[str, str | None] = {}

    def trust_nothing(self) -> None:
        """Makes every sweep and spot check come up."""
        self._random = lambda: 0.0

    def offered(self) -> dict[str, tuple[Group, str]]:
        """One command for each effect, the plainest, with its group and pattern."""
        return {command: self._origins[command] for command in self._plainest().values()}

    def settle(self, groups: Iterable[Group]) -> None:
        """Finds the effects of these groups' commands, from memory where it can, and notes what it learns."""
        examined = [plan for group in groups if (plan := self._plan(group))]
        finds = []
        for group, _, _, commands in examined:
            for pattern, command in commands.items():
                if command not in self._tried:
                    self._origins[command] = group, pattern
                    if self._try(command) and pattern not in group.usual:
                        finds.append(group)
        if finds:
            # A remembered label can be out of date, and would then make a mere synonym look like a discovery.
            involved = {thing for group in finds for thing in group.things}
            for command in [command for command in self._labels if command not in self._tried]:
                things = self._origins[command][0].things
                if not things or things[0] in involved or ALL in involved:
                    self._try(command)
        plainest = self._plainest()
        for plan in examined:
            self._remember(*plan, plainest)

    def label(self, command: str) -> str | None:
        """Names a command's effect, or None if it does no more than let time pass."""
        reply = self.game.attempt(self.view, command, screen=True)
        # As in Jericho, a command that takes something on the way is left out: `take` offers that part.
        if reply is None or "(Taken)" in reply:
            return None
        effect = self.game.effect(self.view, reply)
        if effect is None or effect in self.idle:
            return self.label_quiet(command, reply)
        self._touched[command] = {str(n) for number, _, parent in effect.change for n in (number, parent)}
        self._altered[command] = {str(number) for number, flips, parent in effect.change if flips and parent is None}
        # Dropping a thing has one label in every room.
        change = [
            (number, flips, "here" if parent == self._scene.room else parent) for number, flips, parent in effect.change
        ]
        return f"{crc32(repr((change, effect[1:])).encode()):08x}"

    def label_quiet(self, command: str, reply: str) -> str | None:
        """Names an effect that objects do not show. Such a label starts with `~`, and is never trusted."""
        return None

    def _try(self, command: str) -> bool:
        self._tried.add(command)
        self._labels.pop(command, None)
        if label := self.label(command):
            self._labels[command] = label
        return label is not None

    def _plan(self, group: Group) -> tuple[Group, str, dict[str, str] | None, dict[str, str]] | None:
        """Takes what can be trusted. Returns the group's key, its remembered labels, and the commands left to try."""
        usual, sweep, size = group.usual, group.sweep, len(group.things)
        if not sweep and self._random() < _RESWEEP_CHANCE[size]:
            sweep = self._planner.resweep(group)
        if not usual and not sweep:
            return None
        # A longer list of usual patterns, or a world that moves by itself, makes the context a new one.
        key = f"{group.context} {len(usual)}{'!' if self.idle else ''}"
        entry, phrases = self._memory.entries.get(key), [thing.phrase for thing in group.things]
        known = None if entry is None else {value[_LABEL_LENGTH:]: value[:_LABEL_LENGTH] for value in entry}
        if known is None or sweep:
            return group, key, known, {pattern: pattern.format(*phrases) for pattern in (*usual, *sweep)}
        doubted, count = {}, self._memory.counts.get
        quiet = self._memory.entries.get("~" + group.subject, ())
        for pattern in (*usual, *(pattern for pattern in known if pattern not in usual)):
            label = known.get(pattern)
            tag = f"{pattern} {label is None}"
            budget = _FIRST_CHECKS + _CHECKS_PER_ERROR["working" if label else "dead"] * count("errors " + tag, 0)
            if label == _UNSTABLE or pattern in quiet or self._random() * count("checks " + tag, 0) < budget:
                doubted[pattern] = pattern.format(*phrases)
            elif label:
                command = pattern.format(*phrases)
                self._origins[command], self._labels[command] = (group, pattern), label
        return (group, key, known, doubted) if doubted else None

    def _plainest(self) -> dict[str, str]:
        """Label -> command."""
        ranks = self._planner.ranks

        def plainness(command: str) -> tuple[bool, int, int, str]:
            group, pattern = self._origins[command]
            vagueness = sum(not thing.in_tree for thing in group.things)
            return ALL in group.things, ranks.get(pattern, len(ranks)), vagueness, command

        plainest: dict[str, str] = {}
        for command in sorted(self._labels, key=plainness):
            plainest.setdefault(self._labels[command], command)
        return plainest

    def _only_side(self, group: Group, pattern: str, label: str, touched: set[str]) -> int | None:
        """The side of a pair that alone decides an effect, found by putting another thing on the other side."""
        others = [t for t in self._scene.things if t.in_tree and t not in group.things and t.identity not in touched]
        others.sort(key=lambda thing: not thing.held)  # one that is not in hand might be fetched
        for side in (0, 1) if others and label[0] != "~" else ():
            if group.things[1 - side].identity not in touched:
                phrases = [others[0].phrase] * 2
                phrases[side] = group.things[side].phrase
                if (control := pattern.format(*phrases)) not in self._controls:
                    self._controls[control] = self._labels[control] if control in self._labels else self.label(control)
                if self._controls[control] == label:
                    return side
        return None

    def _remember(
        self,
        group: Group,
        key: str,
        known: Mapping[str, str] | None,
        tried: Mapping[str, str],
        plainest: Mapping[str, str],
    ) -> None:
        memory, working = self._memory, {}
        for pattern, command in tried.items():
            if label := self._labels.get(command):
                touched, rival = self._touched.get(command, set()), self._origins[plainest[label]][0]
                if len(group.things) == 2 and ALL not in group.things and pattern in self._planner.ranks:
                    altered = self._altered.get(command, set())
                    if (side := self._only_side(group, pattern, label, touched)) is not None:
                        is_altered = group.things[side].identity in altered
                        self._planner.pairs.learn_one_sided(
                            group, pattern, side, plainest[label] == command, is_altered
                        )
                        if plainest[label] == command:
                            working[pattern] = label
                        continue
                    self._planner.pairs.note_hunch(group, pattern, touched, altered)
                # A synonym is kept if it acts on its own things, and the plainer command needs one that it does not.
                is_spare = set(rival.things) - set(group.things) and any(t.identity in touched for t in group.things)
                if plainest[label] == command or (is_spare and ALL not in group.things):
                    working[pattern] = label
                    if label[0] == "~":
                        memory.add("~" + group.subject, pattern)
                    self._planner.learn(group, pattern, touched if plainest[label] == command else set())
                elif rival is not group and ALL in group.things[:-1]:
                    # "take all from table" is "take all" only while the floor is bare, or "take cup" while it is alone.
                    self._planner.learn(group, pattern, set())
        if known is None:
            memory.add(key, *(label + pattern for pattern, label in working.items()))
            return
        quiet = memory.entries.get("~" + group.subject, ())
        for pattern, command in tried.items():
            if pattern in group.usual and known.get(pattern) != _UNSTABLE and pattern not in quiet:
                tag = f"{pattern} {pattern not in known}"
                memory.count("checks " + tag)
                if command not in self._labels if pattern in known else pattern in working:
                    memory.count("errors " + tag)
                    memory.add(key, _UNSTABLE + pattern)
