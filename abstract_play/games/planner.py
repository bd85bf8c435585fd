"""Decides which commands are worth considering in a scene, and on what part of the world each of them depends."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple
from zlib import crc32

from abstract_play.games.game import Game, View
from abstract_play.games.grammar import Slot
from abstract_play.games.memory import Memory
from abstract_play.games.scene import Scene, Thing

ALL = Thing("all", False, "all", "all", "all", "all", False)
_TAKE = "take {}"
# A pattern that has worked on this many things, or in this many rooms, is expected of the others too.
_COMMON_AFTER = 3


class Group(NamedTuple):
    """The commands about one thing, one pair of things, or none. A pattern is a command with `{}` for each thing."""

    subject: str  # its memory entry lists the patterns that have ever worked on these things
    things: tuple[Thing, ...]
    context: str  # situations with one context are expected to have the same working patterns
    usual: Sequence[str]  # the patterns to try in each new context
    sweep: Sequence[str] = ()  # more to try now, as something is seen for the first time


def digest(parts: Iterable[str]) -> str:
    return f"{crc32(' '.join(parts).encode()):x}"


class Planner:
    # Whether a held thing that changes, as a match does when struck, is tried again on everything.
    retries_tools = False

    def __init__(self, game: Game, memory: Memory) -> None:
        self.game, self.memory = game, memory
        # Each of these three is indexed by the number of slots.
        by_slots = [[template for template in game.templates if len(template.slots) == n] for n in range(3)]
        self.every = [[t.text for t in same] for same in by_slots]
        self.primary = [[t.text for t in same if not t.synonym] for same in by_slots]
        self._with_all = [[t.text for t in same if t.takes_all and not t.synonym] for same in by_slots]
        # Two things are first tried in the roles that suit the one in hand: "unlock door with key", "put key in box".
        tools = [text for text in self.primary[2] if text.endswith((" with {}", " using {}"))]
        either = [text for text in self.primary[2] if text.endswith(("{} {}", " from {}")) or text.startswith("fill ")]
        # These are for a thing inside another, and for a direction.
        suitable = [text for text in self.primary[2] if text not in ("take {} from {}", "push {} {}")]
        self._by_hand = {
            (True, True): suitable,
            (True, False): [text for text in suitable if text not in tools or text in either],
            (False, True): [text for text in tools + either if text in suitable],
        }
        # Inform's parser refuses a lifeless thing in these slots before the story has a say.
        self._for_creatures = [
            {t.text for t in game.templates if Slot.CREATURE in t.slots[side : side + 1]} for side in (0, 1)
        ]
        self._greeting = next((text for text in self.primary[1] if text in self._for_creatures[0]), None)
        self.ranks = {template.text: rank for rank, template in enumerate(game.templates)}
        self.directions = [template.text for template in game.templates if template.action < 0]

    def groups(self, view: View, scene: Scene) -> Iterator[Group]:
        get = self.memory.entries.get
        portable = {t.identity for t in scene.things if t.held or t.holder or _TAKE in get(t.identity, ())}
        fixtures = digest(thing.condition for thing in scene.things if thing.identity not in portable)
        setting = f"{scene.place} {fixtures}"
        yield self._bare(view, scene, setting)
        yield from self._singles(view, scene, setting, portable)
        yield from self._pairs(view, scene, portable)

    def resweep(self, group: Group) -> Sequence[str]:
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
            memory.vote(f"*|{second}", pattern, first, 1 if second in touched else _COMMON_AFTER)
        elif len(things) < 2 and touched and all(thing.identity in touched for thing in things):
            memory.vote(f"common {[thing.held for thing in things]}", pattern, group.subject, _COMMON_AFTER)

    def note_hunch(self, group: Group, pattern: str, touched: set[str], altered: set[str]) -> None:
        """Notes that a pattern does something with a pair, even if a plainer command does the same.

        With another thing it may not be the same: "push key to box" also fetches a key that is not in hand.
        """
        first, second = (thing.identity for thing in group.things)
        if first in touched or second not in touched:
            self.memory.add(f"?|{second}", pattern)
        if not touched or first in altered:
            self.memory.add(f"{first}|?", pattern)

    def learn_one_sided(self, group: Group, pattern: str, side: int, is_plainest: bool, is_altered: bool) -> None:
        """Notes that a pattern acts on one side of a pair, whatever is on the other. One partner is then enough."""
        thing, memory = group.things[side], self.memory
        if is_plainest:
            memory.add(f"any {side} {thing.identity} {thing.held}", pattern)
            if thing.in_tree and not is_altered:
                memory.vote(f"any {side} {thing.held}", pattern, thing.identity, _COMMON_AFTER)
        elif thing.held and side == 0:
            memory.add(f"any {side} {thing.identity} False", pattern)
        # "light stove with key" lights the stove with anything, but fetches each thing that is not in hand.
        if is_altered and side == 0:
            memory.add(f"{thing.identity}|?", pattern)

    def _hunches(self, first: Thing, second: Thing, patterns: Sequence[str]) -> Sequence[str]:
        is_new = patterns and self.memory.is_new(f"? {first.condition}|{second.condition} {len(patterns)}")
        return patterns if is_new else ()

    def _known(self, subject: str, wider: str) -> Sequence[str]:
        own, more = self.memory.entries.get(subject, ()), self.memory.entries.get(wider)
        return tuple(dict.fromkeys(own + more)) if more else own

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
        return Group(
            room, (), f"{setting} {view.progress.hex()} {carried} {scene.player}", self._known(room, "common []"), sweep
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
            usual = self._known(thing.identity, f"common [{thing.held}]")
            # Full hands stop a thing from being taken.
            context = where if is_fixed else scene.place if thing.held else f"{scene.place} {load}"
            yield Group(thing.identity, (thing,), f"{context} {thing.state} {scene.player}", usual, sweep)

    def _pairs(self, view: View, scene: Scene, portable: set[str]) -> Iterator[Group]:
        get, is_new = self.memory.entries.get, self.memory.is_new
        as_first = [get(f"{thing.identity}|?", ()) for thing in scene.things]
        one_sided = self._one_sided(scene, portable)
        lifeless = {thing.identity for thing in scene.things if self._is_lifeless(view, thing)}
        for second in scene.things:
            shared, as_second = f"*|{second.identity}", get(f"?|{second.identity}", ())
            # One held and one loose thing stand for the rest when the second thing changes, as when a box is opened.
            scouts = {
                first.held: first
                for first in scene.things
                if first.in_tree and first.identity in portable and first is not second
            }
            scouting = [first for held, first in scouts.items() if is_new(f"2 {second.condition} {held}")]
            for first, hunches in zip(scene.things, as_first, strict=True):
                subject = f"{first.identity}|{second.identity}"
                is_loose = first.identity in portable and first is not second
                usual = self._known(subject, shared) if is_loose else get(subject, ())
                if more := one_sided.get(subject):
                    usual = tuple(dict.fromkeys((*usual, *more)))
                is_scout = first in scouting or (first.holder == second.identity and is_new(f"2 {subject} in"))
                sweep: Sequence[str] = self.primary[2] if is_scout else ()
                if (
                    (first.held or second.held)
                    and first is not second
                    and is_new(f"2 {subject} {first.held} {second.held}")
                ):
                    sweep = sweep or self._untried(subject, first, second)
                # A key that has unlocked a door may now lock it.
                if usual and first.identity not in portable and is_new(f"2 {first.condition}|{second.identity}"):
                    sweep = self.primary[2]
                elif self.retries_tools and second.held and is_new(f"2 {first.identity}|{second.condition}"):
                    sweep = (*sweep, *self._by_hand[False, True])
                for thing, refused in zip((first, second), self._for_creatures, strict=True) if sweep else ():
                    if thing.identity in lifeless:
                        sweep = [pattern for pattern in sweep if pattern not in refused]
                if hunches or as_second:
                    sweep = (*sweep, *self._hunches(first, second, hunches + as_second))
                if usual or sweep:
                    yield Group(subject, (first, second), f"{first.state}|{second.state}", usual, sweep)

    def _is_lifeless(self, view: View, thing: Thing) -> bool:
        if self._greeting is None:
            return False
        known = self.memory.entries.get(key := f"lifeless {thing.condition}")
        if known is None:
            reply = self.game.attempt(view, self._greeting.format(thing.phrase)) or ""
            self.memory.add(key, *(known := ("yes",) * ("something animate" in reply)))
        return bool(known)

    def _one_sided(self, scene: Scene, portable: set[str]) -> dict[str, list[str]]:
        """For a few pairs, the patterns that act on one of the two things whatever the other is."""
        partners = sorted(scene.things, key=lambda thing: (not thing.in_tree, thing.contents, not thing.held))[:2]
        found: dict[str, list[str]] = {}
        for thing, side in product(scene.things, (0, 1)):
            common = f"any {side} {thing.held}" if thing.identity in portable else ""
            if patterns := self._known(f"any {side} {thing.identity} {thing.held}", common):
                partner = partners[-1 if partners[0] is thing else 0]
                first, second = (partner, thing) if side else (thing, partner)
                found.setdefault(f"{first.identity}|{second.identity}", []).extend(patterns)
        return found

    def _untried(self, subject: str, first: Thing, second: Thing) -> list[str]:
        """The patterns that suit a pair as it is held now, less those tried when it was held another way."""
        tried: set[str] = set()
        for (first_held, second_held), patterns in self._by_hand.items():
            if f"2 {subject} {first_held} {second_held}" in self.memory.entries:
                tried.update(patterns)
        return [pattern for pattern in self._by_hand[first.held, second.held] if pattern not in tried]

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
            usual = self._known(subject, f"*|{second.identity}")
            sweep = self._with_all[2] if is_new(f"all {load} {second.condition}.{second.contents}") else ()
            sweep = (*sweep, *self._hunches(ALL, second, get(f"?|{second.identity}", ())))
            if usual or sweep:
                contents = digest(within.get(second.identity, ()))
                context = f"all {load} {loose} {second.state} {contents} {tally.get(second)}"
                yield Group(subject, (ALL, second), context, usual, sweep)
            # As a topic, "all" is just one more word.
            subject = f"{second.identity}|all"
            usual, sweep = get(subject, ()), self._hunches(second, ALL, get(f"{second.identity}|?", ()))
            if usual or sweep:
                yield Group(subject, (second, ALL), f"{second.state}|all", usual, sweep)
