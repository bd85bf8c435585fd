"""Finds what the player can refer to in a state, and a phrase for each thing that the parser will accept."""

import re
from collections import Counter, defaultdict
from functools import lru_cache, partial
from typing import NamedTuple
from zlib import crc32

import numpy as np
from jericho.util import clean, recognized

from abstract_play.games.actions.memory import Memory
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.grammar import WAYS, is_typable, names_things

# Words that parsers know, but not as the name of one thing.
_PRONOUNS = "it its them him her his their that this those these my your you"
_AMOUNTS = "all any every each both another some everything one two three four five six seven eight nine ten"
FILLER = frozenset(f"a an the of and in on to at with is lit unlit lighted {_PRONOUNS} {_AMOUNTS}".split())
_MAX_THINGS = 60
_MAX_WORDINGS = 12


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
    holder: str = ""  # the identity of the thing that it is in or on


class Scene(NamedTuple):
    """The things that commands can name in a state, and where the player is."""

    room: int
    place: str  # the room, its attributes, its title (which shows darkness), and what the player is in or on
    things: list[Thing]
    player: str  # the player's attributes


def words_of(text: str) -> list[str]:
    """The words of a text, in lower case."""
    return re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", text.lower())


class Surveyor:
    """Finds the things in sight, and a phrase for each that the parser understands."""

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
        # TextWorld's objects have neither a name nor words, and match what is typed by code.
        nameless = sum(not (name or nouns) for name, nouns in zip(objects.short_names, objects.nouns, strict=True))
        self._names_by_text = not game.bindings and nameless > objects.count / 8
        self._directions = {story.lookup(way) for way in WAYS}
        self._mentions = lru_cache(4096)(self._read_mentions)
        self._runs = lru_cache(4096)(self._read_runs)
        self._phrases = lru_cache(4096)(self._choose_phrases)

    def survey(self, view: View) -> Scene:
        """The scene of a state."""
        game, ram = self._game, view.snapshot.ram
        objects, player, lookup = game.objects, game.rules.player, game.story.lookup
        attributes = partial(game.meter.attributes, ram)
        holders = objects.ancestors(ram, player)
        room = game.room(ram)
        title = re.sub(r"\d+", "", view.look.strip().partition("\n")[0])[:40]
        place = f"{room}.{attributes(room):x}.{holders[:1]}.{crc32(title.encode()):x}"

        where: dict[int, str] = {}
        contents: dict[int, int] = {}
        holder_of: dict[int, str] = {}
        pending = [(player, "held"), (room, "here")]
        for holder, location in pending:
            children = objects.children(ram, holder)
            contents[holder] = min(len(children), 2)
            for number in children:
                if number not in where and number != player:
                    where[number], holder_of[number] = location, str(holder) if "/" in location else ""
                    pending.append((number, f"{location}/{number}.{attributes(number):x}"))
        numbers = tuple(sorted(number for number in where if self._nouns[number]))
        carried = self._mentions(view.inventory)
        mentions = self._mentions(view.look) | carried
        phrases, taken, vague, namesakes = self._phrases(numbers)
        text = (view.look + view.inventory).lower()
        if self._names_by_text:
            learnt = self._names_in_text(view, tuple(sorted(n for n in where if not self._nouns[n])))
            numbers, phrases = (*numbers, *learnt), [*phrases, *learnt.values()]
            spent = {entry.text for name in learnt.values() for typed in name.split() if (entry := lookup(typed))}
            mentions = {word: typed for word, typed in mentions.items() if word not in spent}
        # A word in the text may be the only handle on an object that has no phrase of its own.
        unnamed = [(n, where[n], attributes(n)) for n in where if n in vague or not self._nouns[n]]
        found = []
        for number, phrase in zip(numbers, phrases, strict=True):
            held = where[number] == "held"
            if len(phrase) == game.story.word_length:
                phrase = mentions.get(phrase, phrase)
            rivals = [(other, where[other]) for other in namesakes.get(number, ())]
            if number in namesakes and (rivals or text.count(phrase) > 1):
                setting = f"{where[number]} {rivals} {text.count(phrase)} {[*mentions] if number in vague else room}"
                phrase = self._wording(view, number, phrase, f"{crc32(setting.encode()):x}", mentions)
            name = f"{number}{'h' * held}"
            condition = f"{name}.{attributes(number):x}"
            state = f"{condition}.{contents[number]}{where[number]} {phrase}"
            found.append(
                Thing(phrase, held, str(number), name, condition, state, True, contents[number], holder_of[number])
            )
        for word, phrase in mentions.items():
            owners = self._owners.get(word, [])
            if word not in taken or (phrase not in phrases and any(number not in where for number in owners)):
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
        return Scene(room, place, self._in_reach(view, place, found)[:_MAX_THINGS], f"{attributes(player):x}")

    def _names_in_text(self, view: View, nameless: tuple[int, ...]) -> dict[int, str]:
        """For objects without words, the runs of nouns and adjectives in the text that the parser takes for them."""
        names = dict[int, str]()
        for run in self._runs(view.inventory) + self._runs(view.look) if nameless else ():
            known = self._memory.entries.get(key := f"n {run} {crc32(repr(nameless).encode()):x}")
            if known is None:
                # The parser leaves the object that it chose where it would have left the player.
                (reply, variables), usual = self._examine(view, run), self._examine(view, "me")[1]
                chosen = Counter(variables[usual == self._game.rules.player].tolist())
                number = max(nameless, key=chosen.__getitem__)
                is_understood = "do you mean" not in reply and recognized(clean(reply)) and chosen[number] > 0
                self._memory.add(key, *(known := (str(number),) * is_understood))
            if known:
                names.setdefault(int(known[0]), run)
        return names

    def _examine(self, view: View, phrase: str) -> tuple[str, np.ndarray]:
        """The reply, and the global variables after it."""
        reply = self._game.attempt(view, f"examine {phrase}") or "do you mean"
        return reply, np.frombuffer(self._game.prober.ram()[self._game.story.globals :][:480], ">u2")

    def _read_runs(self, text: str) -> list[str]:
        """Each longest run of words that can name a thing, such as "raw red potato", the longest first."""
        story, runs = self._game.story, [list[str]()]
        for typed in re.findall(r"[a-z0-9]+(?:['-][a-z0-9]+)*|[^\w ]", text.lower()):
            word = story.lookup(typed) if is_typable(typed) else None
            if (
                word
                and names_things(story, word)
                and typed not in FILLER
                and (runs[-1] or word not in self._directions)
            ):
                runs[-1].append(typed)
            else:
                runs.append([])
        return sorted(dict.fromkeys(" ".join(run) for run in runs if run), key=lambda run: -run.count(" "))

    def _wording(self, view: View, number: int, phrase: str, setting: str, mentions: dict[str, str]) -> str:
        """A phrase that the parser takes for this object. A story can match names by code, which no table shows."""
        key, game = f"w {number} {setting}", self._game
        if known := self._memory.entries.get(key):
            return known[0]

        def marks(ram: bytes) -> int:
            return int(np.count_nonzero(np.frombuffer(ram[game.story.globals :][:480], ">u2") == number))

        def is_understood(wording: str) -> bool:
            """The parser leaves the object that it chose in a few global variables."""
            reply = game.attempt(view, f"examine {wording}") or "?"
            return "do you mean" not in reply and marks(game.prober.ram()) > min(marks(view.snapshot.ram), 1)

        own = [typed for _, typed in self._nouns[number] + self._qualifiers[number]]
        printed = " ".join(word for word in words_of(game.objects.short_names[number]) if word not in FILLER)
        wordings = [*dict.fromkeys([phrase, printed or phrase, *own])][:_MAX_WORDINGS] + [*mentions.values()][::-1]
        chosen = next(filter(is_understood, wordings[: 3 * _MAX_WORDINGS]), phrase)
        self._memory.add(key, chosen)
        return chosen

    def _in_reach(self, view: View, place: str, found: list[Thing]) -> list[Thing]:
        """Drops words that `examine` does not know here, and words that get the same reply as an earlier thing."""
        things, replies = [], set()
        for thing in found:
            key = f"x {place} {thing.state}"
            known = self._memory.entries.get(key)
            if known is None:
                reply = (self._game.attempt(view, f"examine {thing.phrase}") or "").strip()
                first_line = re.sub(r"^\(.*\)\s+", "", reply).partition("\n")[0]  # after "(the red ball)"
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

    def _choose_phrases(self, numbers: tuple[int, ...]) -> tuple[list[str], set[str], set[int], dict[int, list]]:
        """For each object, a phrase that fits no other if there is one.

        Also the words that these account for, the objects without such a phrase, and those that share each one's noun.
        """
        words = [{word for word, _ in self._nouns[number] + self._qualifiers[number]} for number in numbers]
        phrases, vague, namesakes = [], set(), {}
        for number in numbers:
            noun, phrase = self._nouns[number][0]
            namesakes[number] = [n for n, own in zip(numbers, words, strict=True) if n != number and noun in own]
            if namesakes[number]:
                rivals = [words[numbers.index(other)] for other in namesakes[number]]
                options = [(word, f"{typed} {phrase}") for word, typed in self._qualifiers[number]] + self._nouns[
                    number
                ]
                unique = [typed for word, typed in options if not any(word in own for own in rivals)]
                phrase = unique[0] if unique else phrase
                vague |= set() if unique else {number}
            phrases.append(phrase)
        return phrases, set().union(*words), vague, namesakes
