"""Plans commands that hold words as well as things: topics, answers, numbers, orders and spells."""

import re
from collections.abc import Iterator
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.actions.groups import Group
from abstract_play.games.actions.memory import Memory
from abstract_play.games.actions.planner import Planner
from abstract_play.games.actions.scene import FILLER, Scene, Thing, words_of
from abstract_play.games.actions.variables import changed_bytes
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.grammar import Slot, is_typable, names_things
from abstract_play.games.machine.story import Word

_DEAF = re.compile(
    r"(?:can't|cannot) (?:talk|see)|animate|talk to someone|talking to|don't understand|no verb", re.IGNORECASE
)
_ORDER_VERBS = 12
_MAX_NUMBERS = 30
_PARSER_WORDS = ("again", "g", "oops", "o", "undo")


class WordPlanner(Planner):
    """Also plans commands from the story's own words, such as spells and passwords."""

    retries_tools = True

    def __init__(self, game: Game, memory: Memory, variables: NDArray[np.uint8]) -> None:
        super().__init__(game, memory)
        self._variables, self._initial = variables.copy(), np.frombuffer(game.story.data, np.uint8, len(variables))
        self._variables[game.objects.start : game.objects.end] = 0
        story, templates = game.story, [template for template in game.templates if not template.synonym]
        self._nouns = [w.text for w in story.words.values() if names_things(story, w) and is_typable(w.text)]
        self._nouns = [noun for noun in self._nouns if noun not in FILLER]
        self._verbs = {template.text.split()[0] for template in game.templates}
        # Infocom's grammar does not mark topics, so they go by the wording.
        spoken = re.compile(r"(?:say|answer|reply|learn|cast|read about) \{\}$|.*\{\} about \{\}$")
        topical = [t for t in templates if Slot.TOPIC in t.slots or spoken.match(t.text)]
        self._sayings = [t.text for t in topical if len(t.slots) == 1]
        # The word fills `{0}`, and what is left is a pattern for the listener.
        self._topics = [
            t.text.format(*(("{0}", "{{}}") if t.slots[0] is Slot.TOPIC else ("{{}}", "{0}")))
            for t in topical
            if len(t.slots) == 2
        ]
        self._ways = {story.lookup(word) for word in self.directions}
        self._words_in = lru_cache(4096)(self._read_words)

    def groups(self, view: View, scene: Scene) -> Iterator[Group]:
        """The groups of `Planner`, and those of such words."""
        is_new = self.memory.is_new
        # A variable that has left its first value may have changed what works in this room.
        variables = changed_bytes(self._variables, self._initial, view.snapshot.ram)
        has_turned = sum(is_new(f"variable {address} {scene.room}") for address in variables) > 0
        for group in super().groups(view, scene):
            if has_turned and len(group.things) < 2:
                group = group._replace(sweep=(*group.sweep, *self.primary[len(group.things)]))
            if not group.things:
                # Where a variable holds the player's position, as in a maze, one room has changing exits.
                is_maze = any(way in self.directions for way in self.memory.entries.get("~" + group.subject, ()))
                group = group._replace(sweep=(*group.sweep, *self.directions[: 10 * is_maze]))
            elif len(group.things) == 1:
                thing = group.things[0]
                group = group._replace(
                    sweep=(*group.sweep, *self._handling(scene, thing), *self._speech(view, scene, thing))
                )
            yield group
        said = self.memory.entries.get("said", ())
        yield Group("said", (), f"said {scene.place} {view.score}", said, list(self._words_alone(view, scene)))
        yield from self._spells(view, scene)

    def studied_spell(self, command: str) -> str | None:
        """The spell that a command such as "learn frotz" prepares."""
        if command.startswith(("learn ", "memori")) and len(words := command.split()) > 1:
            return words[1] if words[1] in self._verbs or not self.game.story.is_infocom else None
        return None

    def _read_words(self, text: str) -> dict[str, None]:
        story = self.game.story
        return {
            word: None
            for word in words_of(text)
            if (story.lookup(word) and word not in FILLER) or (word.isdigit() and len(word) <= 4)
        }

    def _words_alone(self, view: View, scene: Scene) -> Iterator[str]:
        memory, story = self.memory, self.game.story
        news = crc32(view.text.encode())
        surroundings = self._words_in(view.look) | self._words_in(view.inventory)
        for word in self._words_in(view.text) | surroundings:
            entry = story.lookup(word)
            occasion = f"{scene.room} {view.score}" if word in surroundings else news
            if (entry is None or names_things(story, entry)) and memory.is_new(f"said {word} {occasion}"):
                yield from (saying.format(word) for saying in self._sayings)
                if entry is None or (self._could_be_verb(entry) and word in surroundings):
                    yield word
            if word.isdigit() and len(word) > 1 and len(memory.entries.get("numbers", ())) < _MAX_NUMBERS:
                memory.add("numbers", word)
        if memory.is_new(f"sayings {view.score}"):
            yield from (saying.format(noun) for saying in self._sayings for noun in self._nouns)
        if memory.is_new("verbs"):
            refusal = self.game.attempt(view, "zqxj me")
            for noun in self._nouns:
                if self._could_be_verb(story.words[noun]):
                    reply = self.game.attempt(view, f"{noun} me") or noun
                    memory.add("spells", *[noun] * (reply != refusal and noun not in reply.lower()))

    def _could_be_verb(self, word: Word) -> bool:
        """An Inform story may take a word as a verb that its grammar lacks. Spells and passwords are made so."""
        return not (self.game.story.is_infocom or word.data[0] & 1 or word in self._ways or word.text in _PARSER_WORDS)

    def _handling(self, scene: Scene, thing: Thing) -> Iterator[str]:
        """Directions and numbers as the second thing: "push cart north", "set dial to 776"."""
        if not thing.held and self.memory.is_new(f"pushed {thing.identity} {scene.room}"):
            yield from (f"push {{}} {way}" for way in self.directions[:4])
        numbers = self.memory.entries.get("numbers", ())
        if self.memory.is_new(f"set {thing.identity} {len(numbers)}"):
            fresh = [number for number in numbers if self.memory.is_new(f"set {thing.identity} to {number}")]
            yield from (
                f"{verb} {{}} to {number}" for verb in ("set", "turn") if verb in self._verbs for number in fresh
            )

    def _speech(self, view: View, scene: Scene, thing: Thing) -> Iterator[str]:
        memory = self.memory
        listens = memory.entries.get(key := f"listens {thing.identity}")
        if listens is None:
            reply = self.game.attempt(view, f"{thing.phrase}, jump") or ""
            memory.add(key, *["yes"] * (not _DEAF.search(reply) and thing.in_tree))
        if not listens:
            return
        if memory.is_new(f"topics {thing.identity}"):
            yield from (topic.format(noun) for topic in self._topics for noun in self._nouns)
        if memory.is_new(f"orders {thing.condition} {scene.room}"):
            yield from (f"{{}}, {order}" for order in (*self.primary[0], "follow me"))
        for other in scene.things:
            if other is not thing and memory.is_new(f"orders {thing.identity} {other.name}"):
                orders = [*self.primary[1][:_ORDER_VERBS], "give me {}"]
                yield from (f"{{}}, {order.format(other.phrase)}" for order in orders)

    def _spells(self, view: View, scene: Scene) -> Iterator[Group]:
        get, ram = self.memory.entries.get, view.snapshot.ram
        readiness = bytes(ram[int(address)] for address in get("readiness", ())).hex()
        for spell in get("spells", ()):
            yield Group(f"{spell} alone", (), f"{spell} {readiness} {scene.place}", (spell,))
            for thing in scene.things:
                context = f"{spell} {readiness} {thing.condition}"
                yield Group(f"{spell} at {thing.identity}", (thing,), context, (spell + " {}",))
