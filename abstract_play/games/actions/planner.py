"""Decides which commands are worth considering in a scene, and on what part of the world each of them depends."""

from collections.abc import Iterable, Iterator, Sequence

from abstract_play.games.actions.groups import ALL, COMMON_AFTER, Group, digest
from abstract_play.games.actions.memory import Memory
from abstract_play.games.actions.pairs import PairPlanner
from abstract_play.games.actions.scene import Scene, Thing
from abstract_play.games.machine.game import Game, View

_TAKE = "take {}"


class Planner:
    """Chooses the commands to try in a state, from what has worked before."""

    # Whether a held thing that changes, as a match does when struck, is tried again on everything.
    retries_tools = False

    def __init__(self, game: Game, memory: Memory) -> None:
        self.game, self.memory = game, memory
        # Each of these three is indexed by the number of slots.
        by_slots = [[template for template in game.templates if len(template.slots) == n] for n in range(3)]
        self.every = [[t.text for t in same] for same in by_slots]
        self.primary = [[t.text for t in same if not t.synonym] for same in by_slots]
        self._with_all = [[t.text for t in same if t.takes_all and not t.synonym] for same in by_slots]
        # A story's own commands, such as "prepare meal", may need certain things in hand.
        self._phrases = [text for text in self.primary[0] if " " in text and not game.bindings]
        self.pairs = PairPlanner(game, memory, self.primary, self.retries_tools)
        self.ranks = {template.text: rank for rank, template in enumerate(game.templates)}
        self.directions = [template.text for template in game.templates if template.action < 0]

    def groups(self, view: View, scene: Scene) -> Iterator[Group]:
        """The groups of commands to try in a scene."""
        get = self.memory.entries.get
        portable = {t.identity for t in scene.things if t.held or t.holder or _TAKE in get(t.identity, ())}
        fixtures = digest(thing.condition for thing in scene.things if thing.identity not in portable)
        setting = f"{scene.place} {fixtures}"
        yield self._bare(view, scene, setting)
        yield from self._singles(view, scene, setting, portable)
        yield from self.pairs.groups(view, scene, portable)

    def resweep(self, group: Group) -> Sequence[str]:
        """Every pattern that a group could have, for a check of what the memory says."""
        return (self._with_all if ALL in group.things else self.every if len(group.things) < 2 else self.primary)[
            len(group.things)
        ]

    def learn(self, group: Group, pattern: str, touched: set[str]) -> None:
        """Notes that a pattern had an effect on the `touched` objects, and whether it promises one on other things."""
        memory, things = self.memory, group.things
        if pattern in memory.entries.get(group.subject, ()):
            return
        memory.add(group.subject, pattern)
        if ALL in things or pattern in self.directions or pattern not in self.ranks:
            return
        memory.add(f"proven {len(things)}", pattern)
        # A box takes any thing, but that a lamp breaks when thrown at the box says nothing of the box.
        if len(things) == 2 and things[0].identity in touched:
            first, second = (thing.identity for thing in things)
            memory.vote(f"*|{second}", pattern, first, 1 if second in touched else COMMON_AFTER)
        elif len(things) < 2 and touched and all(thing.identity in touched for thing in things):
            memory.vote(f"common {[thing.held for thing in things]}", pattern, group.subject, COMMON_AFTER)

    def _bare(self, view: View, scene: Scene, setting: str) -> Group:
        is_new, room = self.memory.is_new, f"room {scene.room}"
        sweep: Sequence[str] = ()
        # A room's description comes first, and can show what no object does, such as a position within it.
        setting += " " + digest([view.look[:120]])
        if is_new(f"0 {setting}") | is_new(f"0 {room} {view.progress.hex()}"):
            sweep = (*self.directions[:12], *self.memory.entries.get("proven 0", ()))
        if is_new(f"0 {scene.place} {view.score}"):
            sweep = self.every[0] if is_new(f"0 {room}") else self.primary[0]
        carried = digest(thing.condition for thing in scene.things if thing.held)
        if self._phrases and is_new(f"0 {room} holding {carried} {view.score}"):
            sweep = (*sweep, *self._phrases)
        return Group(
            room,
            (),
            f"{setting} {view.progress.hex()} {carried} {scene.player}",
            self.memory.joined(room, "common []"),
            sweep,
        )

    def _singles(self, view: View, scene: Scene, setting: str, portable: set[str]) -> Iterator[Group]:
        is_new, load = self.memory.is_new, sum(thing.held for thing in scene.things)
        where, proven = f"{scene.place} {view.progress.hex()}", self.memory.entries.get("proven 1", ())
        for thing in scene.things:
            is_fixed = thing.identity not in portable
            # What is carried may matter in any room. What is fixed may answer to a change in the rest of its room.
            changed = is_fixed and is_new(f"1 {thing.name} {setting}") | is_new(f"1 {thing.name} {view.progress.hex()}")
            sweep: Sequence[str] = proven if changed | is_new(f"1 {thing.state}") else ()
            if is_new(f"1 {thing.condition}") | ((is_fixed or thing.held) and is_new(f"1 {thing.name} {scene.room}")):
                sweep = self.every[1] if thing.in_tree and is_new(f"1 {thing.identity}!") else self.primary[1]
            usual = self.memory.joined(thing.identity, f"common [{thing.held}]")
            # Full hands stop a thing from being taken.
            context = where if is_fixed else scene.place if thing.held else f"{scene.place} {load}"
            yield Group(thing.identity, (thing,), f"{context} {thing.state} {scene.player}", usual, sweep)

    def groups_with_all(self, scene: Scene, offered: Iterable[tuple[Group, str]]) -> Iterator[Group]:
        """What "all" does follows from what the same patterns do to single things, so it is planned after them."""
        tally: dict[Thing | None, dict[str, int]] = {}
        for group, pattern in offered:
            if group.things:
                counts = tally.setdefault(group.things[1] if len(group.things) == 2 else None, {})
                counts[pattern] = min(counts.get(pattern, 0) + 1, 2)
        get, is_new = self.memory.entries.get, self.memory.is_new
        load = min(sum(thing.held and thing.in_tree for thing in scene.things), 2)
        loose = sum(thing.in_tree and not thing.held for thing in scene.things)
        within: dict[str, list[str]] = {}
        for thing in scene.things:
            within.setdefault("held" if thing.held else thing.holder, []).append(thing.condition)
        context = f"all {scene.place} {load} {digest(within.get('', ()))} {loose} {tally.get(None)}"
        sweep: Sequence[str] = self._with_all[1] if is_new(f"all {scene.room} {load}") else ()
        yield Group("all", (ALL,), context, self.memory.entries.get("all", ()), sweep)
        for second in scene.things:
            subject = f"all|{second.identity}"
            usual = self.memory.joined(subject, f"*|{second.identity}")
            sweep = self._with_all[2] if is_new(f"all {load} {second.condition}.{second.contents}") else ()
            sweep = (*sweep, *self.pairs.hunches(ALL, second, get(f"?|{second.identity}", ())))
            if usual or sweep:
                contents = digest(within.get(second.identity, ()))
                context = f"all {load} {loose} {second.state} {contents} {tally.get(second)}"
                yield Group(subject, (ALL, second), context, usual, sweep)
            # As a topic, "all" is just one more word.
            subject = f"{second.identity}|all"
            usual, sweep = get(subject, ()), self.pairs.hunches(second, ALL, get(f"{second.identity}|?", ()))
            if usual or sweep:
                yield Group(subject, (second, ALL), f"{second.state}|all", usual, sweep)
