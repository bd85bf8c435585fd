"""Finds what the player can refer to in a state, and a phrase for each thing that the parser will accept."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jericho.util import clean, recognized
from numpy.typing import NDArray

from abstract_play.games.actions.dispatch import Dispatch, naming_pattern
from abstract_play.games.actions.phrases import Names, noun_phrases, words_of
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.layout import TRAPPED
from abstract_play.games.machine.probes import CHANGES, COLUMNS, ENDING, NOUN, VARIABLES
from abstract_play.games.machine.screening import MOST_THINGS

_MOST_WORDINGS = 8


class Scene(NamedTuple):
    """The things that commands can name."""

    phrases: list[str]
    parents: list[int]
    rows: NDArray[np.int64]  # [things, COLUMNS] What the parser makes of each phrase.
    naming: str  # A command that gets as far as the story's action.
    plurals: Sequence[str] = ()  # Words for several of them.


class _Guesses(NamedTuple):
    phrases: list[str]
    objects: int  # How many of them are for objects under the room.
    second_tries: list[tuple[int, list[str]]]  # The phrases to try unless this object has been found.
    unsure: list[tuple[int, str]]  # Objects to keep even if no phrase picks them out.
    plurals: list[str]


class Surveyor:
    """Finds the things in sight: the objects under the room, and the words of its text that the parser takes."""

    def __init__(self, game: Game, dispatch: Dispatch | None, *, qualify: bool = False) -> None:
        """`qualify` adds the player, and each object that a noun in the text could mean with another adjective."""
        self._game, self._dispatch, self._qualify, objects = game, dispatch, qualify, game.objects
        self._names, self._naming = Names(game.story, objects), naming_pattern(game)
        # TextWorld's objects have neither a name nor words, and match what is typed by code.
        nameless = sum(not (name or nouns) for name, nouns in zip(objects.short_names, objects.nouns, strict=True))
        self._names_by_text = not game.bindings and nameless > objects.count / 8
        self._mentions, self._guesses = lru_cache(4096)(self._names.mentions), lru_cache(4096)(self._guess)
        self._distinct = lru_cache(4096)(self._names.distinct)

    def survey(self, view: View, unseen: str = "") -> Scene:
        """The scene of a state. `unseen` has words to try beside those of its texts."""
        game, ram = self._game, view.snapshot.ram
        children, player = game.objects.children, game.rules.player
        held = tuple(children(ram, player))
        tree = dict.fromkeys((*held, *children(ram, game.room(ram))))
        pending = [*tree]
        for holder in pending:
            for number in children(ram, holder):
                if number not in tree:
                    tree[number] = None
                    pending.append(number)
        tree.pop(player, None)
        guesses = self._guesses(
            tuple(sorted(held)), tuple(sorted(tree)), f"{unseen}. {view.look}" if unseen else view.look, view.inventory
        )
        if self._dispatch is None:
            return self._by_replies(view, guesses, len([n for n in held if self._names.nouns[n]]))
        phrases, found = guesses.phrases, dict[tuple[int, int], int]()
        rows = self._resolve(view, phrases, found, 0)
        more = [each for number, others in guesses.second_tries if (number, 0) not in found for each in others]
        if more := [phrase for phrase in dict.fromkeys(more) if phrase not in phrases]:
            rows, phrases = np.concatenate([rows, self._resolve(view, more, found, len(rows))]), phrases + more
        naming = self._naming.format(phrases[next(iter(found.values()))] if found else "me")
        for number, phrase in guesses.unsure:
            if (number, 0) not in found:
                found[number, 0], phrases = len(rows), [*phrases, phrase]
                rows = np.concatenate([rows, rows[:1]])
                rows[-1, NOUN], rows[-1, CHANGES] = number, 0
        things = sorted(found.items(), key=lambda thing: thing[0][0] not in held)[:MOST_THINGS]  # In hand first.
        indices = [index for _, index in things]
        return Scene(
            [phrases[index] for index in indices],
            [game.objects.parent(ram, key[0]) for key, _ in things],
            rows[indices],
            naming,
            guesses.plurals,
        )

    def _resolve(
        self, view: View, phrases: list[str], found: dict[tuple[int, int], int], first: int
    ) -> NDArray[np.int64]:
        """Adds each new thing to `found`, with its phrase's index counted from `first`."""
        game, dispatch = self._game, self._dispatch
        assert dispatch
        rows = game.sandbox.sweep(view.snapshot, [*map(self._naming.format, phrases)], True)
        for index, row in enumerate(rows[:, :CHANGES].tolist(), start=first):
            if row[ENDING] == TRAPPED and 0 < (number := row[NOUN]) != dispatch.absent and number <= game.objects.count:
                # Infocom's parser makes one object stand for each of a room's minor things in turn.
                is_stand_in = game.story.is_infocom and not self._names.nouns[number]
                found.setdefault((number, row[VARIABLES] * is_stand_in), index)
        return rows

    def _by_replies(self, view: View, guesses: _Guesses, held: int) -> Scene:
        """Without the story's dispatch: the phrases that get an answer, and not the same one as an earlier phrase."""
        phrases, replies = [], set()
        for index, phrase in enumerate(guesses.phrases):
            reply = (self._game.attempt(view, self._naming.format(phrase)) or "").strip()
            first_line = re.sub(r"^\(.*\)\s+", "", reply).partition("\n")[0]  # after "(the red ball)"
            is_object = index < guesses.objects
            if index < held or (recognized(clean(reply)) and (is_object or first_line not in replies)):
                phrases.append(phrase)
            replies.add(first_line)
        phrases = phrases[:MOST_THINGS]
        return Scene(
            phrases,
            [self._game.rules.player * (n < held) for n in range(len(phrases))],
            np.zeros((len(phrases), COLUMNS), np.int64),
            "",
        )

    def _guess(self, held: tuple[int, ...], tree: tuple[int, ...], look: str, inventory: str) -> _Guesses:
        names, story = self._names, self._game.story
        mentions = self._mentions(look) | self._mentions(inventory)
        own = self._distinct(tuple(number for number in dict.fromkeys(held + tree) if names.nouns[number]))
        phrases, second_tries, unsure = [], [], []
        for number, (phrase, has_namesake) in own.items():
            phrases.append(phrase := mentions.get(phrase, phrase) if len(phrase) == story.word_length else phrase)
            if has_namesake or number in held or names.words[number].keys() & mentions.keys():
                second_tries.append((number, [mentions.get(w, w) for w in names.wordings(number)[:_MOST_WORDINGS]]))
            if number in held:
                unsure.append((number, phrase))
        objects = len(phrases)
        if self._names_by_text:
            phrases += noun_phrases(story, inventory) + noun_phrases(story, look)
        phrases += ["me"] * self._qualify
        taken = {word for number in own for word in names.words[number]}
        for word, typed in mentions.items():
            others = [number for number in names.owners.get(word, ()) if number not in tree]
            if (word not in taken or others) and typed not in phrases:
                phrases.append(typed)
            # Inform takes an adjective alone, and Infocom does not.
            for number in others if story.is_infocom and len(names.owners[word] if others else ()) > 1 else ():
                adjectives = [
                    full for entry, full in names.qualifiers[number].items() if self._qualify or entry in mentions
                ]
                if word in names.nouns[number] and adjectives:
                    second_tries.append((number, [f"{adjectives[0]} {typed}"]))
        own_words = {typed for number in own for typed in names.words[number].values()}
        plurals = [
            typed
            for typed in dict.fromkeys(words_of(look + inventory) if not story.is_infocom else ())
            if (entry := story.lookup(typed)) and (entry.data[0] & 4 or (typed[-1] == "s" and typed[:-1] in own_words))
        ]
        return _Guesses(phrases, objects, second_tries, unsure, plurals)
