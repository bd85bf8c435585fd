"""Finds what the player can refer to in a state, and a phrase for each thing that the parser will accept."""

import re
from collections import Counter, defaultdict
from functools import lru_cache, partial
from typing import NamedTuple
from zlib import crc32

from jericho.util import clean, recognized

from abstract_play.games.game import Game, View
from abstract_play.games.grammar import WAYS, is_typable, names_things
from abstract_play.games.memory import Memory
from abstract_play.games.story import word_at

# Words that parsers know, but not as the name of one thing.
_PRONOUNS = "it its them him her his their that this those these my your you"
_AMOUNTS = "all any every each both other another some everything one two three four five six seven eight nine ten"
FILLER = frozenset(f"a an the of and in on to at with is lit unlit lighted {_PRONOUNS} {_AMOUNTS}".split())
_MAX_THINGS = 60


class Thing(NamedTuple):
    """Something to put in a command, with keys that describe it in rising detail."""

    phrase: str
    held: bool
    identity: str
    name: str  # identity, and whether it is in the player's hands
    condition: str  # name, and its attributes
    state: str  # condition, its contents, and what holds it
    in_tree: bool  # an object under this room, rather than a word in the text
    contents: int = 0  # how many things it holds, up to 2
    inside: bool = False  # in or on another thing


class Scene(NamedTuple):
    room: int
    place: str  # the room, its attributes, its title (which shows darkness), and what the player is in or on
    things: list[Thing]


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", text.lower())


class Surveyor:
    def __init__(self, game: Game, memory: Memory, *, qualify: bool = False) -> None:
        """`qualify` also tries each object that a noun in the text could mean, as in "stone door" and "iron door"."""
        self._game, self._memory = game, memory
        self._qualify = qualify and game.story.is_infocom  # Inform takes the adjective alone
        story, objects = game.story, game.objects
        self._owners: dict[str, list[int]] = defaultdict(list)
        # For each object, its words from the most natural to the least: (dictionary entry, full spelling).
        self._nouns: list[list[tuple[str, str]]] = []
        self._qualifiers: list[list[tuple[str, str]]] = []
        for number, short_name in enumerate(objects.short_names):
            nouns = [word.text for word in objects.nouns[number] if is_typable(word.text)]
            adjectives = [word.text for word in objects.adjectives[number] if is_typable(word.text)]
            head, *rest = re.split(r" (?:of|with|for|in|on|to) |[(,]", short_name.lower())
            printed = words_of(head)[::-1] + words_of(" ".join(rest))
            spelt = {word.text: typed for typed in printed if (word := story.lookup(typed))}
            if not nouns and not story.is_infocom:  # the game parses this name by a routine
                nouns = [word for word in spelt if word not in FILLER and names_things(story, story.words[word])]

            def ordered(words: list[str], spelt: dict[str, str] = spelt) -> list[tuple[str, str]]:
                order = dict.fromkeys([*(word for word in spelt if word in words), *words])
                return [(word, spelt.get(word, word)) for word in order if word not in FILLER]

            self._nouns.append(ordered(nouns))
            self._qualifiers.append(ordered(adjectives if story.is_infocom else nouns))
            for name in dict.fromkeys(nouns + adjectives):
                self._owners[name].append(number)
        self._directions = {story.lookup(way) for way in WAYS}
        self._mentions = lru_cache(4096)(self._read_mentions)
        self._phrases = lru_cache(4096)(self._choose_phrases)

    def survey(self, view: View) -> Scene:
        game, ram = self._game, view.snapshot.ram
        objects, player = game.objects, game.rules.player
        attributes = partial(game.meter.attributes, ram)
        holders = objects.ancestors(ram, player)
        room = word_at(ram, game.story.globals) if game.story.is_infocom else holders[-1] if holders else 0
        room = room if 0 < room <= objects.count else player
        title = re.sub(r"\d+", "", view.look.strip().partition("\n")[0])[:40]
        place = f"{room}.{attributes(room):x}.{holders[:1]}.{crc32(title.encode()):x}"

        where: dict[int, str] = {}
        contents: dict[int, int] = {}
        pending = [(player, "held"), (room, "here")]
        for holder, location in pending:
            children = objects.children(ram, holder)
            contents[holder] = min(len(children), 2)
            for number in children:
                if number not in where and number != player:
                    where[number] = location
                    pending.append((number, f"{location}/{number}.{attributes(number):x}"))
        numbers = tuple(sorted(number for number in where if self._nouns[number]))
        carried = self._mentions(view.inventory)
        mentions = self._mentions(view.look) | carried
        phrases, taken, vague = self._phrases(numbers)
        # A word in the text may be the only handle on an object that has no phrase of its own.
        unnamed = [(n, where[n], attributes(n)) for n in where if n in vague or not self._nouns[n]]
        found = []
        for number, phrase in zip(numbers, phrases, strict=True):
            held = where[number] == "held"
            if len(phrase) == game.story.word_length:
                phrase = mentions.get(phrase, phrase)
            name = f"{number}{'h' * held}"
            condition = f"{name}.{attributes(number):x}"
            state = f"{condition}.{contents[number]}{where[number]} {phrase}"
            found.append(
                Thing(phrase, held, str(number), name, condition, state, True, contents[number], "/" in where[number])
            )
        for word, phrase in mentions.items():
            if word not in taken:
                owners = self._owners.get(word, ())
                held = word in carried
                name = f"{word}-{'h' if held else room}"
                condition = f"{name}.{crc32(repr([attributes(number) for number in owners]).encode()):x}"
                state = f"{condition}.{crc32(repr(unnamed).encode()):x}"
                found.append(Thing(phrase, held, f"{word}-", name, condition, state, False))
        for word, phrase in mentions.items() if self._qualify else ():
            owners = self._owners.get(word, [])
            for number in owners if len(owners) > 1 else ():
                if number not in where and word in dict(self._nouns[number]) and self._qualifiers[number]:
                    state, qualified = (
                        f"{number}-{room}.{attributes(number):x}",
                        f"{self._qualifiers[number][0][1]} {phrase}",
                    )
                    found.append(Thing(qualified, False, str(number), f"{number}-{room}", state, state + word, False))
        return Scene(room, place, self._in_reach(view, place, found)[:_MAX_THINGS])

    def _in_reach(self, view: View, place: str, found: list[Thing]) -> list[Thing]:
        """Drops words that `examine` does not know here, and words that get the same reply as an earlier thing."""
        things, replies = [], set()
        for thing in found:
            key = f"x {place} {thing.state}"
            known = self._memory.entries.get(key)
            if known is None:
                reply = (self._game.attempt(view, f"examine {thing.phrase}") or "").strip()
                first_line = reply.partition("\n")[0]
                known = (f"{crc32(first_line.encode()):x}" if recognized(clean(reply)) else "",)
                self._memory.add(key, *known)
            if (thing.held and thing.in_tree) or (known[0] and (thing.in_tree or known[0] not in replies)):
                things.append(thing)
            replies.add(known[0])
        return things

    def _read_mentions(self, text: str) -> dict[str, str]:
        """Dictionary entry -> spelling, for the nouns and adjectives in a text. In "white house", "house" is first."""
        story = self._game.story
        entries = ((story.lookup(typed), typed) for typed in reversed(words_of(text)) if typed not in FILLER)
        return {
            word.text: typed
            for word, typed in entries
            if word and len(typed) > 1 and names_things(story, word) and word not in self._directions
        }

    def _choose_phrases(self, numbers: tuple[int, ...]) -> tuple[list[str], set[str], set[int]]:
        """A phrase for each object that fits no other, where there is one. Also the words that they account for."""
        words = [{word for word, _ in self._nouns[number] + self._qualifiers[number]} for number in numbers]
        users = Counter(word for own in words for word in own)
        phrases, vague = [], set()
        for number in numbers:
            noun, phrase = self._nouns[number][0]
            if users[noun] > 1:
                rivals = [own for other, own in zip(numbers, words, strict=True) if other != number and noun in own]
                options = [(word, f"{typed} {phrase}") for word, typed in self._qualifiers[number]] + self._nouns[
                    number
                ]
                unique = [typed for word, typed in options if not any(word in own for own in rivals)]
                phrase = unique[0] if unique else phrase
                vague |= set() if unique else {number}
            phrases.append(phrase)
        return phrases, set(users), vague
