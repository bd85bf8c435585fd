"""The actions that the screen runs, and the commands that its candidates stand for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.actions.dispatch import verb_of
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.grammar import COMPASS, Slot, Template
from abstract_play.games.machine.probes import NOUN, TOOK, VERDICT
from abstract_play.games.machine.screening import MANY, MEMBERS, NOBODY, SPOKEN

# A command after its rank, by which the plainest is chosen: the template's place, and then its things'.
type Ranked = tuple[int, str]

WITH_ALL, BEYOND_TEMPLATES = 2**30, 2**31  # Ranks start from these.
_PUSH = "push {} {}"


class ActionTable:
    """Templates that ask the same of the story are one of its `rows`. The parser may take only some of them."""

    def __init__(self, game: Game, templates: Sequence[Template]) -> None:
        meanings = defaultdict[tuple[int, ...], list[tuple[int, Template]]](list)
        for rank, template in enumerate(templates):
            if template.action >= 0 and (not template.slots or set(template.slots) != {Slot.TOPIC}):
                meanings[_meaning(game, template)].append((rank << 12, template))
            if template.text == _PUSH:  # Its direction is found as a topic is.
                meanings[template.action, 2, 0, 0, 1].append(
                    (rank << 12, replace(template, slots=(Slot.THING, Slot.TOPIC)))
                )
        self._screened = [same[0] for same in meanings.values()]
        self._wordings = [sorted(same, key=lambda each: each[1].synonym)[:3] for same in meanings.values()]
        self._with_all = [max(same, key=lambda each: _many(each[1])) for same in meanings.values()]
        rows = [
            (*meaning, verb_of(game, same[0][1]), _many(with_all))
            for (meaning, same), (_, with_all) in zip(meanings.items(), self._with_all, strict=True)
        ]
        self.rows = np.array(rows, np.int64).reshape(-1, 7)
        takes = (index for index, (_, template) in enumerate(self._screened) if template.text in ("take {}", "get {}"))
        self.take, self._ways = next(takes, -1), [t.text for t in templates if t.text in COMPASS]

    def commands(self, members: list[int], phrases: list[str]) -> Iterator[tuple[int, Ranked]]:
        """Ways to ask for the change that a class makes, the plainest first, each after its candidate."""

        def is_ambiguous(candidate: int) -> bool:
            return candidate & 63 != NOBODY and phrases[candidate & 63] == phrases[candidate >> 6 & 63]

        for candidate in members[:1] if members[MEMBERS] else members[:MEMBERS]:
            if candidate >= 0 and not is_ambiguous(candidate):
                yield candidate, _worded(self._screened[candidate >> 12], candidate, phrases)
        for wording in () if members[MEMBERS] or is_ambiguous(members[0]) else self._wordings[members[0] >> 12][1:]:
            yield members[0], _worded(wording, members[0], phrases)

    def was_understood(self, candidate: int, things: NDArray[np.int64], row: list[int]) -> bool:
        """Whether a row of `sweep` shows the candidate's own action and noun."""
        first = candidate >> 6 & 63
        is_noun = first == NOBODY or row[NOUN] == things[first, NOUN]
        return is_noun and row[VERDICT] == self._screened[candidate >> 12][1].action and not row[TOOK]

    def wants_topic(self, lead: int) -> bool:
        """Whether a lead is a listener."""
        return bool(self.rows[lead >> 12, SPOKEN]) and self._screened[lead >> 12][1].text != _PUSH

    def follow(self, lead: int, phrases: list[str], plurals: Sequence[str]) -> list[Ranked]:
        """A lead's commands: with "all" and the like, with each direction, or with `{}` for a topic."""
        if self.rows[lead >> 12, MANY]:
            several = (_worded(self._with_all[lead >> 12], lead, phrases, word) for word in ("all", *plurals))
            return [(WITH_ALL + rank, command) for rank, command in several]
        words = ["{}"] if self.wants_topic(lead) else self._ways
        return [_worded(self._screened[lead >> 12], lead, phrases, word) for word in words]


def _meaning(game: Game, template: Template) -> tuple[int, ...]:
    """The columns ACTION to SPOKEN."""
    slots = template.slots[::-1] if template.is_reversed else template.slots
    # Inform's parser lets "drop" and the like through with any thing.
    wants_held = [Slot.HELD in slot and (game.story.is_infocom or Slot.MANY not in slot) for slot in slots]
    spoken = 2 - slots.index(Slot.TOPIC) if Slot.TOPIC in slots else 0
    held, alive = (
        sum(is_so << side for side, is_so in enumerate(wants))
        for wants in (wants_held, [Slot.CREATURE in slot for slot in slots])
    )
    return template.action, len(slots), held, alive, spoken


def _many(template: Template) -> int:
    """The column MANY."""
    slots = template.slots[::-1] if template.is_reversed else template.slots
    return 0 if Slot.TOPIC in slots else sum((Slot.MANY in slot) << side for side, slot in enumerate(slots))


def _worded(wording: tuple[int, Template], candidate: int, phrases: list[str], nobody: str = "") -> Ranked:
    """A candidate's command, with `nobody` in a slot that holds no thing."""
    (rank, template), first, second = wording, candidate >> 6 & 63, candidate & 63
    names = nobody if first == NOBODY else phrases[first], nobody if second == NOBODY else phrases[second]
    is_reversed = template.is_reversed and len(template.slots) == 2
    return rank + (candidate & 4095), template.text.format(*names[:: -1 if is_reversed else 1])
