"""Chooses the words by which to name objects, from the story's tables and from its text."""

import re
from collections import defaultdict

from abstract_play.games.machine.grammar import WAYS, is_typable, names_things
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.story import Story

# Words that parsers know, but not as the name of one thing.
_PRONOUNS = "it its them him her his their that this those these my your you"
_AMOUNTS = "all any every each both another some everything one two three four five six seven eight nine ten"
FILLER = frozenset(f"a an the of and in on to at with is lit unlit lighted {_PRONOUNS} {_AMOUNTS}".split())


def words_of(text: str) -> list[str]:
    """The words of a text, in lower case."""
    return re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", text.lower())


def noun_phrases(story: Story, text: str) -> list[str]:
    """Each longest run of words that can name a thing, such as "raw red potato", the longest first."""
    runs = [list[str]()]
    for typed in re.findall(r"[a-z0-9]+(?:['-][a-z0-9]+)*|[^\w ]", text.lower()):
        word = story.lookup(typed) if is_typable(typed) else None
        if word and names_things(story, word) and typed not in FILLER and (runs[-1] or typed not in WAYS):
            runs[-1].append(typed)
        else:
            runs.append([])
    return sorted(dict.fromkeys(" ".join(run) for run in runs if run), key=lambda run: -run.count(" "))


class Names:
    """For each object, its words from the most natural to the least, as dictionary entry -> full spelling."""

    def __init__(self, story: Story, objects: ObjectTable) -> None:
        self._story, self._short_names = story, objects.short_names
        self.owners: dict[str, list[int]] = defaultdict(list)
        self.nouns, self.qualifiers = list[dict[str, str]](), list[dict[str, str]]()
        for number, short_name in enumerate(objects.short_names):
            nouns = [word.text for word in objects.nouns[number] if is_typable(word.text)]
            adjectives = [word.text for word in objects.adjectives[number] if is_typable(word.text)]
            head, *rest = re.split(r" (?:of|with|for|in|on|to) |[(,]", short_name.lower())
            printed = words_of(head)[::-1] + words_of(" ".join(rest))
            spelt = {word.text: typed for typed in printed if (word := story.lookup(typed))}
            if not nouns and not story.is_infocom:  # the game parses this name by a routine
                nouns = [word for word in spelt if word not in FILLER and names_things(story, story.words[word])]
            for ordered, words in ((self.nouns, nouns), (self.qualifiers, adjectives if story.is_infocom else nouns)):
                order = [*(word for word in spelt if word in words), *words]
                ordered.append({word: spelt.get(word, word) for word in order if word not in FILLER})
            for name in dict.fromkeys(nouns + adjectives):
                self.owners[name].append(number)
        self.words = [nouns | qualifiers for nouns, qualifiers in zip(self.nouns, self.qualifiers, strict=True)]
        self._directions = {story.lookup(way) for way in WAYS}

    def mentions(self, text: str) -> dict[str, str]:
        """Dictionary entry -> spelling, for the nouns and adjectives in a text. In "white house", "house" is first."""
        entries = ((self._story.lookup(typed), typed) for typed in reversed(words_of(text)) if typed not in FILLER)
        return {
            word.text: typed
            for word, typed in entries
            if word and len(typed) > 1 and names_things(self._story, word) and word not in self._directions
        }

    def distinct(self, numbers: tuple[int, ...]) -> dict[int, tuple[str, bool]]:
        """For each object, a phrase that fits none of the others if there is one, and whether any shares its noun."""
        phrases = {}
        for number in numbers:
            noun, phrase = next(iter(self.nouns[number].items()))
            rivals = [self.words[other] for other in numbers if other != number and noun in self.words[other]]
            if rivals:
                options = [(word, f"{typed} {phrase}") for word, typed in self.qualifiers[number].items()]
                options += self.nouns[number].items()
                phrase = next((typed for word, typed in options if not any(word in own for own in rivals)), phrase)
            phrases[number] = phrase, bool(rivals)
        return phrases

    def wordings(self, number: int) -> list[str]:
        """Other phrases for an object. A story can match names by code, which no table shows."""
        printed = " ".join(word for word in words_of(self._short_names[number]) if word not in FILLER)
        noun = next(iter(self.nouns[number].values()))
        qualified = [f"{typed} {noun}" for typed in self.qualifiers[number].values() if typed != noun]
        return [*filter(None, dict.fromkeys([*qualified[:1], printed, *self.words[number].values()]))]
