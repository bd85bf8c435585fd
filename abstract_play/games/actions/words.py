"""Commands that hold words as well as things: topics, answers, numbers, orders and spells.

The words come from the story: it is given a marker in their place, and is watched for what it compares that with.
"""

import re
from collections import Counter
from collections.abc import Iterator

from abstract_play.games.actions.dispatch import naming_pattern
from abstract_play.games.actions.phrases import FILLER, words_of
from abstract_play.games.actions.scene import Scene
from abstract_play.games.actions.search import FastSearch
from abstract_play.games.machine.game import View
from abstract_play.games.machine.grammar import DIRECTION, WAYS, Slot, is_typable
from abstract_play.games.machine.interpreter import Reply

_MOST_WORDS, _MOST_NUMBERS, _MOST_SPELLS, _ORDER_VERBS = 150, 12, 24, 8
_OATHS = {"fuck", "shit", "damn", "bother"}  # Inform's library takes any words after these, and reads none.
_NUMBER = 937  # A marker.
_PARSER_WORDS = {"again", "g", "oops", "o", "undo", "then", "but", "except", "me", "myself", "self", "amusing"}
# Infocom's grammar does not mark topics, so they go by the wording.
_SPOKEN = re.compile(r"(?:say|answer|reply|learn|cast|read about) \{\}$|.*\{\} about \{\}$")
_DEAF = re.compile(r"(?i)(?:can't|cannot) (?:talk|see)|animate|talk to someone|talking to|don't understand|no verb")
_SETTING = re.compile(r"(?:set|turn|dial) \{\} to \{\}$")


class Wordings:
    """Proposes such commands in a state."""

    def __init__(self, search: FastSearch) -> None:
        self._search, game = search, search.game
        story, self._templates = game.story, [template for template in game.templates if not template.synonym]
        words = (word for word in story.words.values() if is_typable(word.text))
        self._words = {word.address: word for word in words if word.text not in FILLER | _PARSER_WORDS}
        self._directions = [template.text for template in self._templates if template.action == DIRECTION]
        self._ways = {story.lookup(way) for way in (*self._directions, *WAYS)}
        self._verbs = {template.text.split()[0] for template in game.templates}
        topical = [t for t in self._templates if {Slot.TOPIC, Slot.SCOPE} & {*t.slots} or _SPOKEN.match(t.text)]
        self._sayings = [
            *dict.fromkeys(t.text for t in topical if len(t.slots) == 1 and t.text.split()[0] not in _OATHS)
        ]
        # A thing fills `{0}`, and what is left is a pattern for the word.
        self._topics = [
            *dict.fromkeys(
                t.text.format(*(("{{}}", "{0}") if t.slots[0] in (Slot.TOPIC, Slot.SCOPE) else ("{0}", "{{}}")))
                for t in topical
                if len(t.slots) == 2
            )
        ]
        self._settings = [*dict.fromkeys(t.text for t in game.templates if _SETTING.match(t.text))][:2]
        bare = [template for template in self._templates if not template.slots and template.action >= 0]
        self._order = max(bare, key=lambda template: (" " not in template.text, template.action), default=None)
        self._naming, opening = naming_pattern(game), game.view(game.judge(Reply(game.first, ""), 0))
        # A word that many objects share may mean another of them elsewhere.
        owners = Counter(word.text for words in game.objects.nouns for word in words)
        self._everywhere = {word for word in self._wanted_words(opening, self._naming) if owners[word] < 3}

    def unseen(self, view: View) -> str:
        """Infocom's rooms share scenery that is in no room's tree. These are its words, less those known everywhere."""
        if not self._search.game.story.is_infocom:
            return ""
        return " ".join(word for word in self._wanted_words(view, self._naming) if word not in self._everywhere)

    def is_varied(self, command: str) -> bool:
        """Moves through a maze and spells change one variable in many ways, and yet it is not scratch."""
        verb = command.split()[0]
        return (
            command in self._directions
            or verb.startswith(("learn", "memori"))
            or not (verb in self._verbs or "," in verb)
        )

    def commands(self, view: View, scene: Scene, listeners: list[str]) -> Iterator[str]:
        """`listeners` are patterns whose gap takes a topic."""
        search, phrases = self._search, scene.phrases
        talkers = self._talkers(view, scene)
        talks = [topic.format(talker) for talker in talkers for topic in self._topics]
        for pattern in dict.fromkeys((*self._sayings, *listeners, *talks)):
            yield from map(pattern.format, self._wanted_words(view, pattern, pattern in listeners))
        shown = [word for word in words_of(view.text + view.look + view.inventory) if word.isdigit() and len(word) <= 4]
        player, is_infocom = search.game.rules.player, search.game.story.is_infocom
        loose = [
            phrase for phrase, parent in zip(phrases, scene.parents, strict=True) if parent != player and phrase != "me"
        ]
        dials = [pattern for pattern in listeners if pattern.startswith(("set ", "turn ", "dial "))]
        for setting in self._settings if is_infocom else ():  # The screen finds Inform's.
            odd = search.screen.outliers(view, [setting.format(phrase, _NUMBER) for phrase in loose])
            dials += [setting.format(loose[index], "{}") for index in odd]
        for pattern in (*dials, *(text for _, text in search.screen.sayings)):
            wanted = search.game.sandbox.compared(view.snapshot, pattern.format(_NUMBER), _NUMBER)
            numbers = dict.fromkeys([*shown, *(str(value) for value in wanted if 0 < value < 10_000)])
            yield from map(pattern.format, [*numbers][:_MOST_NUMBERS])
        for talker in talkers:
            yield from (f"{talker}, {order}" for order in self._orders(view, talker, phrases))
        yield from self._spells(view, phrases)

    def _talkers(self, view: View, scene: Scene) -> list[str]:
        game, creatures = self._search.game, self._search.screen.creatures(scene)
        room = game.room(view.snapshot.ram)

        def listens(index: int) -> bool:
            if creatures is not None:
                return creatures[index]
            is_here = scene.parents[index] in (room, game.rules.player) or not self._search.screen.dispatch
            return is_here and not _DEAF.search(
                game.interpreter.ask(view.snapshot, f"{scene.phrases[index]}, jump", False)
            )

        return [phrase for index, phrase in enumerate(scene.phrases) if phrase != "me" and listens(index)]

    def _wanted_words(self, view: View, pattern: str, in_action: bool = False) -> list[str]:
        words = (self._words.get(value) for value in self._search.wanted(view, pattern, in_action))
        return [word.text for word in words if word and word not in self._ways][:_MOST_WORDS]

    def _orders(self, view: View, talker: str, phrases: list[str]) -> Iterator[str]:
        """The commonest, and those whose action the story looks for."""
        yield from (*self._directions[:12], "follow me")
        wanted = set[int]()
        if order := self._order:
            wanted = {*self._search.game.sandbox.compared(view.snapshot, f"{talker}, {order.text}", order.action)}
        known = [t for t in self._templates if t.action in wanted]
        yield from (template.text for template in known if not template.slots)
        singles = dict.fromkeys(["take {}", "give me {}", *(t.text for t in known if len(t.slots) == 1)])
        for text in [*singles][:_ORDER_VERBS]:
            yield from (text.format(phrase) for phrase in phrases if phrase not in (talker, "me"))

    def _spells(self, view: View, phrases: list[str]) -> Iterator[str]:
        """An Inform story may take a word as a verb that its grammar lacks. Spells and passwords are made so."""
        story = self._search.game.story
        words = [] if story.is_infocom else [story.words[text] for text in self._wanted_words(view, "{}")]
        compass = {word for nouns in self._search.game.objects.nouns if self._ways & {*nouns} for word in nouns}
        for word in [word for word in words if not word.data[0] & 1 and word not in compass][:_MOST_SPELLS]:
            yield from (word.text, *(f"{word.text} {phrase}" for phrase in phrases))
