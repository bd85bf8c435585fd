"""Finds what the player can refer to in a state, and a phrase for each thing that the parser will accept."""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from jericho.util import clean, recognized

from abstract_play.games.game import Game, View
from abstract_play.games.grammar import is_typable, names_things
from abstract_play.games.memory import Memory
from abstract_play.games.story import word_at

_FILLER = {"the", "a", "an", "of", "and", "you", "your", "my", "it", "is", "in", "on", "to", "all", "some", "with", "at"}
_MAX_THINGS = 60


class Thing(NamedTuple):
    phrase: str
    name: str  # the same wherever the thing is, but for whether it is in the player's hands
    state: str  # also its attributes, its holders and theirs
    held: bool
    portable: bool  # in the object tree under this room, rather than a word in the text


class Scene(NamedTuple):
    room: int
    place: str  # the room, its attributes, its title (which shows darkness), and what the player is in or on
    things: list[Thing]


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", text.lower())


class Surveyor:
    def __init__(self, game: Game, memory: Memory) -> None:
        self._game, self._memory = game, memory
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
                nouns = [word for word in spelt if word not in _FILLER and names_things(story, story.words[word])]

            def ordered(words: list[str], spelt: dict[str, str] = spelt) -> list[tuple[str, str]]:
                order = dict.fromkeys([*(word for word in spelt if word in words), *words])
                return [(word, spelt.get(word, word)) for word in order if word not in _FILLER]

            self._nouns.append(ordered(nouns))
            self._qualifiers.append(ordered(adjectives if story.is_infocom else nouns))
            for word in dict.fromkeys(nouns + adjectives):
                self._owners[word].append(number)
        self._mentions = lru_cache(4096)(self._read_mentions)
        self._phrases = lru_cache(4096)(self._choose_phrases)

    def survey(self, view: View) -> Scene:
        game, ram = self._game, view.snapshot.ram
        objects, player = game.objects, game.rules.player
        holders = objects.ancestors(ram, player)
        room = word_at(ram, game.story.globals) if game.story.is_infocom else holders[-1] if holders else 0
        room = room if 0 < room <= objects.count else player
        title = re.sub(r"\d+", "", view.look.strip().partition("\n")[0])[:40]
        place = f"{room}.{objects.attributes(ram, room):x}.{holders[:1]}.{crc32(title.encode()):x}"

        where: dict[int, str] = {}
        pending = [(player, "held"), (room, "here")]
        while pending:
            holder, location = pending.pop(0)
            for number in objects.children(ram, holder):
                if number not in where and number != player:
                    where[number] = f"{location}/{number}.{objects.attributes(ram, number):x}"
                    pending.append((number, where[number]))
        numbers = tuple(sorted(number for number in where if self._nouns[number]))
        mentions = self._mentions(view.look) | self._mentions(view.inventory)
        phrases, taken = self._phrases(numbers)
        found = []
        for number, phrase in zip(numbers, phrases, strict=True):
            held = objects.parent(ram, number) == player
            if len(phrase) == game.story.word_length:
                phrase = mentions.get(phrase, phrase)
            found.append(Thing(phrase, f"{phrase}#{number}{'h' * held}", f"{phrase}@{where[number]}", held, True))
        for word, phrase in mentions.items():
            if word not in taken:
                owners = self._owners.get(word, ())
                state = crc32(repr([objects.attributes(ram, number) for number in owners]).encode())
                found.append(Thing(phrase, f"{phrase}#r{room}", f"{phrase}@{room}.{state:x}", False, False))
        return Scene(room, place, self._in_reach(view, place, found)[:_MAX_THINGS])

    def _in_reach(self, view: View, place: str, found: list[Thing]) -> list[Thing]:
        """Drops words that `examine` does not know here, and words that get the same reply as an earlier thing."""
        things, replies = [], set()
        for thing in found:
            key = f"x {place} {thing.state}"
            known = self._memory.entries.get(key)
            if known is None:
                reply = self._game.probe(view, f"examine {thing.phrase}")[0]
                known = (f"{crc32(reply.encode()):x}" if recognized(clean(reply)) else "",)
                self._memory.add(key, *known)
            if thing.held or (known[0] and (thing.portable or known[0] not in replies)):
                things.append(thing)
            replies.add(known[0])
        return things

    def _read_mentions(self, text: str) -> dict[str, str]:
        """Dictionary entry -> spelling, for the nouns and adjectives in a text. In "white house", "house" is first."""
        story = self._game.story
        entries = ((story.lookup(typed), typed) for typed in reversed(words_of(text)) if typed not in _FILLER)
        return {word.text: typed for word, typed in entries if word and len(typed) > 1 and names_things(story, word)}

    def _choose_phrases(self, numbers: tuple[int, ...]) -> tuple[list[str], frozenset[str]]:
        """A phrase for each object that fits no other, where there is one. Also the words that they account for."""
        words = [{word for word, _ in self._nouns[number] + self._qualifiers[number]} for number in numbers]
        users = Counter(word for own in words for word in own)
        phrases = []
        for number in numbers:
            noun, phrase = self._nouns[number][0]
            if users[noun] > 1:
                rivals = [own for other, own in zip(numbers, words, strict=True) if other != number and noun in own]
                options = [(word, f"{typed} {phrase}") for word, typed in self._qualifiers[number]] + self._nouns[number]
                phrase = next((typed for word, typed in options if not any(word in own for own in rivals)), phrase)
            phrases.append(phrase)
        return phrases, frozenset(users)
