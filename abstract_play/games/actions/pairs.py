"""Plans the commands about two things. There are too many to try, so it learns which pairs deserve which patterns."""

from collections.abc import Iterator, Sequence
from itertools import product

from abstract_play.games.actions.groups import COMMON_AFTER, Group
from abstract_play.games.actions.memory import Memory
from abstract_play.games.actions.scene import Scene, Thing
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.grammar import Slot


class PairPlanner:
    """Plans the commands that name two things."""

    def __init__(self, game: Game, memory: Memory, primary: list[list[str]], retries_tools: bool) -> None:
        """`primary` has the patterns without their synonyms, by their number of slots."""
        self.game, self.memory, self._retries_tools = game, memory, retries_tools
        _, singles, self._primary = primary
        # Two things are first tried in the roles that suit the one in hand: "unlock door with key", "put key in box".
        tools = [text for text in self._primary if text.endswith((" with {}", " using {}"))]
        either = [text for text in self._primary if text.endswith(("{} {}", " from {}")) or text.startswith("fill ")]
        # These are for a thing inside another, and for a direction.
        suitable = [text for text in self._primary if text not in ("take {} from {}", "push {} {}")]
        self._by_hand = {
            (True, True): suitable,
            (True, False): [text for text in suitable if text not in tools or text in either],
            (False, True): [text for text in tools + either if text in suitable],
        }
        # Inform's parser refuses a lifeless thing in these slots before the story has a say.
        self._for_creatures = [
            {t.text for t in game.templates if Slot.CREATURE in t.slots[side : side + 1]} for side in (0, 1)
        ]
        self._greeting = next((text for text in singles if text in self._for_creatures[0]), None)

    def groups(self, view: View, scene: Scene, portable: set[str]) -> Iterator[Group]:
        """A group for each pair of things that is worth trying."""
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
                usual = self.memory.joined(subject, shared) if is_loose else get(subject, ())
                if more := one_sided.get(subject):
                    usual = tuple(dict.fromkeys((*usual, *more)))
                is_scout = first in scouting or (first.holder == second.identity and is_new(f"2 {subject} in"))
                sweep: Sequence[str] = self._primary if is_scout else ()
                if (
                    (first.held or second.held)
                    and first is not second
                    and is_new(f"2 {subject} {first.held} {second.held}")
                ):
                    sweep = sweep or self._untried(subject, first, second)
                # A key that has unlocked a door may now lock it.
                if usual and first.identity not in portable and is_new(f"2 {first.condition}|{second.identity}"):
                    sweep = self._primary
                elif self._retries_tools and second.held and is_new(f"2 {first.identity}|{second.condition}"):
                    sweep = (*sweep, *self._by_hand[False, True])
                for thing, refused in zip((first, second), self._for_creatures, strict=True) if sweep else ():
                    if thing.identity in lifeless:
                        sweep = [pattern for pattern in sweep if pattern not in refused]
                if hunches or as_second:
                    sweep = (*sweep, *self.hunches(first, second, hunches + as_second))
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
            if patterns := self.memory.joined(f"any {side} {thing.identity} {thing.held}", common):
                partner = partners[-1 if partners[0] is thing else 0]
                first, second = (partner, thing) if side else (thing, partner)
                found.setdefault(f"{first.identity}|{second.identity}", []).extend(patterns)
        return found

    def _untried(self, subject: str, first: Thing, second: Thing) -> list[str]:
        """The patterns that suit a pair as it is held now, less those tried when it was held another way."""
        tried: set[str] = set()
        # The suite's parsers take what a command needs. Others, such as TextWorld's, may refuse until it is in hand.
        for (first_held, second_held), patterns in self._by_hand.items() if self.game.bindings else ():
            if f"2 {subject} {first_held} {second_held}" in self.memory.entries:
                tried.update(patterns)
        return [pattern for pattern in self._by_hand[first.held, second.held] if pattern not in tried]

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
                memory.vote(f"any {side} {thing.held}", pattern, thing.identity, COMMON_AFTER)
        elif thing.held and side == 0:
            memory.add(f"any {side} {thing.identity} False", pattern)
        # "light stove with key" lights the stove with anything, but fetches each thing that is not in hand.
        if is_altered and side == 0:
            memory.add(f"{thing.identity}|?", pattern)

    def hunches(self, first: Thing, second: Thing, patterns: Sequence[str]) -> Sequence[str]:
        """The `patterns`, if they have not been tried on this pair in its present condition."""
        is_new = patterns and self.memory.is_new(f"? {first.condition}|{second.condition} {len(patterns)}")
        return patterns if is_new else ()
