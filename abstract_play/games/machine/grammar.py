"""Reads the parser's grammar table, in Infocom's and Inform's formats, as command templates."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cache
from importlib.resources import files
from itertools import pairwise, product

from jericho.defines import ILLEGAL_ACTIONS

from abstract_play.games.machine.objects import ObjectTable, infocom_value
from abstract_play.games.machine.story import Story, Word, word_at


class Slot(Flag):
    """What may fill a gap in a command, beyond one thing in sight."""

    THING = 0
    MANY = auto()  # several things, so also "all"
    HELD = auto()  # only what the player holds, or the parser can take first
    CREATURE = auto()
    TOPIC = auto()  # any words
    SCOPE = auto()  # things that the story chooses, in sight or not


_INFORM_SLOTS: tuple[Slot, ...]
_INFORM_SLOTS = (Slot.THING, Slot.HELD, Slot.MANY, Slot.MANY | Slot.HELD, Slot.MANY, Slot.MANY, Slot.CREATURE)
_INFORM_SLOTS += (Slot.TOPIC,) * 3
COMPASS = ("north", "south", "east", "west", "northeast", "northwest", "southeast", "southwest", "up", "down")
_LONG_FORMS = {"ne": "northeast", "nw": "northwest", "se": "southeast", "sw": "southwest"}
WAYS = (*COMPASS, "enter", "exit", "in", "out", *_LONG_FORMS)
_ABOUT_THE_PROGRAM = {"quit", "restar", "restor", "save", "script", "unscri", "oops", "again", "superb", "verbos"}
_DEBUGGING = re.compile(r"^tw-|^restrict commands|\bprint state\b")  # TextWorld does not mark these as meta.
_GUESSED_VERBS = 300
DIRECTION, UNKNOWN_ACTION = -1, -2
_REVERSED = 0x400
_MOST_LINES = 2**13  # As many lines of eight bytes as a story can address.

# A grammar line: its action, and its prepositions and slots.
_Line = tuple[int, list[str | Slot]]


@dataclass(frozen=True)
class Template:
    """A way to give a command, with `{}` for each slot."""

    text: str  # "put {} in {}"
    slots: tuple[Slot, ...] = ()
    action: int = DIRECTION  # templates with one action and the same slots are synonyms
    synonym: bool = False  # an earlier template means the same
    is_reversed: bool = False  # its first slot holds the action's second thing

    @property
    def takes_all(self) -> bool:
        """Whether its first slot can hold "all"."""
        return any(Slot.MANY in slot for slot in self.slots[:1])


@cache
def _verb_counts() -> dict[str, int]:
    """How often players type each verb. Jericho ships this table, and chooses its wording by it too."""
    return json.loads((files("jericho") / "clubfloyd_verb_counts.json").read_text())


def read_templates(story: Story, objects: ObjectTable) -> list[Template]:
    """Every way to give a command within the story, the plainest wording first."""
    counts = _verb_counts()
    # The dictionary cuts "extinguish" to "exting". The commonest typed word with that stem restores it.
    spelling = {
        typed[: story.word_length]: typed for typed in sorted(counts, key=counts.__getitem__) if typed.isalpha()
    }
    verbs: dict[int, list[Word]] = defaultdict(list)
    for word in story.words.values():
        if number := infocom_value(word, 0x40, 1) if story.is_infocom else word.data[0] & 1 and word.data[1]:
            verbs[255 - number].append(word)
    if not verbs:
        raise IndexError("the dictionary marks no verbs")
    addresses = {number: word_at(story.data, story.static + 2 * number) for number in verbs}
    lines = _read_lines(story, list(addresses.values()))
    ranked = []
    for number, words in verbs.items():
        names = [spelling.get(word.text, word.text) for word in words if is_typable(word.text)]
        verb = max(names, key=lambda name: (len(name) > 1, counts.get(name, 0)), default="")
        meta = not story.is_infocom and all(word.data[0] & 2 for word in words)
        if (
            not verb
            or meta
            or verb in (*ILLEGAL_ACTIONS, "undo")
            or any(name[:6] in _ABOUT_THE_PROGRAM for name in names)
        ):
            continue
        for action, tokens in lines[addresses[number]]:
            slots = tuple(token for token in tokens if isinstance(token, Slot))
            text = " ".join(
                [verb, *("{}" if isinstance(token, Slot) else spelling.get(token, token) for token in tokens)]
            )
            if _DEBUGGING.search(text):
                continue
            if len(slots) <= 2 and all(isinstance(token, Slot) or is_typable(token) for token in tokens):
                template = Template(text, slots, action & _REVERSED - 1, is_reversed=bool(action & _REVERSED))
                ranked.append(((len(slots), "{} {}" in text, len(tokens), -counts.get(verb, 0)), template))
    templates, meanings = [Template(way) for way in _directions(story, objects)], set()
    ways = {template.text for template in templates}
    for template in dict.fromkeys(template for _, template in sorted(ranked, key=lambda entry: entry[0])):
        if template.text not in ways:
            meaning = template.action, template.slots, template.is_reversed
            templates.append(replace(template, synonym=meaning in meanings))
            meanings.add(meaning)
    return templates


def guessed_templates(story: Story) -> list[Template]:
    """For a story with a parser of its own: the directions, and the commonest verbs that its dictionary has."""
    counts = _verb_counts()
    verbs = [verb for verb in sorted(counts, key=counts.__getitem__, reverse=True)[:_GUESSED_VERBS] if verb.isalpha()]
    verbs = [verb for verb in verbs if len(verb) > 2 and story.lookup(verb) and verb not in (*WAYS, *ILLEGAL_ACTIONS)]
    verbs = [verb for verb in verbs if verb[:6] not in {*_ABOUT_THE_PROGRAM, "undo"}]
    templates = [Template(way) for way in WAYS if story.lookup(way)]
    for slots in (0, 1):
        templates += [Template(verb + " {}" * slots, (Slot.THING,) * slots, UNKNOWN_ACTION) for verb in verbs]
    return templates


def is_typable(word: str) -> bool:
    """Whether a dictionary word can be part of a command."""
    return word.isascii() and word[:1].isalnum() and word.replace("-", "").replace("'", "").isalnum()


def names_things(story: Story, word: Word) -> bool:
    """Whether the word can be a noun or an adjective."""
    return not story.marks_verbs or bool(word.data[0] & (0xA0 if story.is_infocom else 0x80))


def _directions(story: Story, objects: ObjectTable) -> list[str]:
    known = [way for way in WAYS if story.lookup(way)]
    if story.is_infocom:
        ways = [word for word in story.words.values() if word.data[0] & 0x10]
    else:
        north = next(
            (
                n
                for n, nouns in enumerate(objects.nouns)
                if {"n", "north" if "north" in known else "n"} <= {w.text for w in nouns}
            ),
            0,
        )
        compass = objects.parent(story.data, north) if north else 0
        ways = [w for way in objects.children(story.data, compass) for w in objects.nouns[way][:2]] if compass else []
    usual = [story.lookup(way) for way in known]
    known = [way for way in known if _LONG_FORMS.get(way) not in known]
    return known + [word.text for word in ways if word not in usual and len(word.text) > 1 and is_typable(word.text)]


def _read_lines(story: Story, starts: list[int]) -> dict[int, list[_Line]]:
    """The lines of the verbs at `starts`. Each compiler has an older format, with eight bytes a line, and a newer."""
    data, ordered = story.data, sorted(set(starts))
    if sum(data[at] for at in ordered) > _MOST_LINES:
        raise IndexError("the verbs' lines overlap")
    fixed_width = 2 * sum(later - at in (1 + 8 * data[at], 2 + 8 * data[at]) for at, later in pairwise(ordered)) >= len(
        ordered
    )
    if story.is_infocom:
        prepositions = _infocom_prepositions(story)
        return {at: list(_infocom_lines(data, at, prepositions, fixed_width)) for at in ordered}
    if fixed_width:
        prepositions = {word.data[2]: word.text for word in story.words.values() if word.data[0] & 8}
        return {at: list(_inform1_lines(data, at, prepositions)) for at in ordered}
    prepositions = {word.address: word.text for word in story.words.values()}
    return {at: list(_inform2_lines(data, at, prepositions)) for at in ordered}


def _infocom_lines(data: bytes, at: int, prepositions: dict[int, str], fixed_width: bool) -> Iterator[_Line]:
    count, at = data[at], at + 1
    for _ in range(count):
        if fixed_width:
            slots, action, size = data[at], data[at + 7], 8
            parts = [(data[at + 1], data[at + 5]), (data[at + 2], data[at + 6])]
        else:
            slots, action = data[at] >> 6, data[at + 1]
            size = (2, 4, 7)[slots]
            parts = [(data[at] & 63, data[at + 3]), (data[at + 4] & 63, data[at + 6])]
            parts = [(number and number | 0xC0, allowed) for number, allowed in parts]
        tokens: list[str | Slot] = []
        for number, allowed in parts[:slots]:
            tokens += [prepositions.get(number, "?")] if number else []
            tokens.append((Slot.MANY if allowed & 4 else Slot.THING) | (Slot.HELD if allowed & 10 else Slot.THING))
        yield action, tokens
        at += size


def _infocom_prepositions(story: Story) -> dict[int, str]:
    """No header field points to this table. It is the longest run of entries: a word's address, then its number."""
    data, by_address = story.data, {word.address: word.text for word in story.words.values() if word.data[0] & 8}
    starts = [at for at in range(story.static, min(len(data) - 4, 0xFFFF)) if word_at(data, at) in by_address]
    runs: dict[tuple[int, int], list[tuple[int, str]]] = {}
    for at, size in product(reversed(starts), (3, 4)):
        if data[at + size - 1] >= 0xC0:
            runs[at, size] = [(data[at + size - 1], by_address[word_at(data, at)]), *runs.pop((at + size, size), [])]
    table = max(runs.values(), key=len)
    # A number may have several spellings. The last wins: the shortest but for single letters.
    return dict(sorted(table, key=lambda entry: (len(entry[1]) > 1, -len(entry[1]))))


def _inform1_lines(data: bytes, at: int, prepositions: dict[int, str]) -> Iterator[_Line]:
    for line in range(at + 1, at + 1 + 8 * data[at], 8):
        slots = data[line]
        tokens: list[str | Slot] = []
        for token in data[line + 1 : line + 7]:
            if token >= 180:
                tokens.append(prepositions.get(token, "?"))
            elif slots:
                special = Slot.TOPIC if 48 <= token < 80 else Slot.SCOPE if 80 <= token < 128 else Slot.THING
                tokens.append(_INFORM_SLOTS[token] if token < 9 else special)
                slots -= 1
        yield data[line + 7], tokens


def _inform2_lines(data: bytes, at: int, prepositions: dict[int, str]) -> Iterator[_Line]:
    count, at = data[at], at + 1
    for _ in range(count):
        action, at = word_at(data, at), at + 2
        tokens: list[str | Slot] = []
        end = at + 3 * list(data[at : at + 99 : 3]).index(15)
        for token in range(at, end, 3):
            kind, value = data[token] & 15, word_at(data, token + 1)
            if kind != 2:
                special = Slot.TOPIC if kind > 5 else Slot.SCOPE if kind == 5 else Slot.THING
                tokens.append(_INFORM_SLOTS[value] if kind == 1 else special)
            elif data[token] & 0x10:  # an alternative to the preposition before it
                tokens[-1] = min(str(tokens[-1]), prepositions.get(value, "?"), key=len)
            else:
                tokens.append(prepositions.get(value, "?"))
        yield action, tokens
        at = end + 1


def add_listed_templates(templates: list[Template], listed: list[str], story: Story) -> list[Template]:
    """Adds the verbs that Jericho lists for a game and its grammar table does not show, as with a home-made parser."""

    def stem(text: str) -> tuple[str, int]:
        return text.split()[0][: story.word_length], text.count("{}")

    def is_play(verb: str) -> bool:
        word = story.lookup(verb)
        is_meta = bool(templates and word and not story.is_infocom and word.data[0] & 3 == 3)
        return is_typable(verb) and not is_meta and verb[:6] not in {*_ABOUT_THE_PROGRAM, "undo", "pronou"}

    known = {stem(template.text) for template in templates}
    texts = dict.fromkeys(text.replace("OBJ", "{}") for text in listed if text != "take all")
    added = [
        Template(text, (Slot.MANY,) * text.count("{}"), UNKNOWN_ACTION)
        for text in texts
        if stem(text) not in known and is_play(text.split()[0])
    ]
    return sorted(templates + added, key=lambda template: len(template.slots))
