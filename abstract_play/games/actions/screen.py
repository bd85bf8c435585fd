"""Narrows a scene's commands to a few that may change something, without the parser where the story allows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from abstract_play.games.actions.action_table import WITH_ALL, ActionTable, Ranked
from abstract_play.games.actions.dispatch import Stage, find_dispatch
from abstract_play.games.actions.scene import Scene, Surveyor
from abstract_play.games.actions.variables import SCRATCH_AFTER, find_variables
from abstract_play.games.machine import screening
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.grammar import Slot, Template
from abstract_play.games.machine.interpreter import Reply
from abstract_play.games.machine.layout import LOOPED
from abstract_play.games.machine.probes import NOUN, VOICE
from abstract_play.games.machine.screening import OF_NOUN, OF_SECOND

_DEAR_ACTION = 4000  # Instructions.


class Screened(NamedTuple):
    """What is left of a scene's commands."""

    commands: list[Ranked]
    classes: list[list[int]]  # Candidates that did the same. The last entry says if that was only to variables.
    listeners: list[tuple[int, str]]  # Ranked patterns that have `{}` for a topic.


class Screen:
    """One story's shortcut past its parser, calibrated on its opening."""

    def __init__(self, game: Game) -> None:
        dispatch, stage = find_dispatch(game)
        self.dispatch = dispatch
        self.variables, self._sandbox = find_variables(game, stage), game.sandbox
        self._attributes = game.objects.attributes
        places = dispatch.places if dispatch else []
        holders = [*places, *dispatch.copies] if dispatch else []
        nouns, seconds = ([at for role, at in holders if role == its and at > 0] for its in (OF_NOUN, OF_SECOND))
        for at in (at + byte for _, at in holders if at > 0 for byte in (0, 1)):
            self.variables.possible[at] = self.variables.likely[at] = game.world_mask[at]
        game.sandbox.go_native(game.objects, nouns, seconds)
        self._every = [(rank << 12, t) for rank, t in enumerate(game.templates) if not t.synonym]
        # An action that also goes without words, as swearing does, takes any and reads none.
        wordless = {t.action for t in game.templates if not t.slots}
        sayings = {
            t.text: rank for rank, t in self._every[::-1] if t.slots == (Slot.TOPIC,) and t.action not in wordless
        }
        self.sayings = [(rank, text) for text, rank in sayings.items()]
        self._every = [(rank, t) for rank, t in self._every if not t.slots or set(t.slots) != {Slot.TOPIC}]
        self._others = [(rank, t) for rank, t in self._every if t.action < 0 or not dispatch]
        self._bare = [(rank, t.text) for rank, t in self._others if not t.slots]
        self._others = [(rank, t) for rank, t in self._others if t.slots]
        self._asking = [(rank, t) for rank, t in self._every if t.text == "ask {} for {}"][:1]
        self.table = ActionTable(game, game.templates if dispatch else [])
        self._screens = np.zeros(1, screening.SCREEN)
        self._parts = parts = {name: self._screens[name] for name in screening.SCREEN.names or ()}
        parts["objects"][:], parts["take"][:] = game.sandbox.objects, self.table.take
        parts["trap"][:], parts["fetches"][:] = (dispatch.trap, dispatch.fetches) if dispatch else (0, 0)
        parts["place_count"][:], parts["places"][0, : len(places)] = len(places), np.reshape(places, (-1, 2))
        if dispatch:
            parts["things"][0, screening.PLAIN_THING, NOUN] = next(iter(stage.props.values()))
            parts["player"][:], parts["globals"][:] = game.rules.player, game.story.globals
            parts["fuel"][:] = 50_000 + 20 * dispatch.instructions
            parts["is_dear"][:] = dispatch.instructions > _DEAR_ACTION
            self._ignore_scratch(game, stage)

    def _ignore_scratch(self, game: Game, stage: Stage) -> None:
        """Stops watching the variables that actions leave in many ways, and that a whole turn may tidy up."""
        view = game.view(game.judge(Reply(stage.snapshot, ""), 0))
        self._sandbox.watched[:] = self.variables.possible
        self(view, Surveyor(game, self.dispatch).survey(view))
        uses = self._parts["uses"][0, : game.story.static]
        self.variables.possible[(uses >= SCRATCH_AFTER) & (game.world_mask == 0)] = 0

    def __call__(self, view: View, scene: Scene) -> Screened:
        """Set the sandbox's `watched` to the variables that count first."""
        parts, count, phrases = self._parts, len(scene.phrases), scene.phrases
        parts["things"][0, :count], parts["parents"][0, :count] = scene.rows, scene.parents
        if alive := self.dispatch and self.dispatch.alive:
            attributes = (self._attributes(view.snapshot.ram, number) for number in scene.rows[:, NOUN].tolist())
            parts["lifeless"][0] = sum((not bits & alive) << index for index, bits in enumerate(attributes))
        state = self._sandbox.state(view.snapshot)
        if not (
            self.dispatch and screening.screen(*state, scene.naming.encode(), self._screens, self.table.rows, count)
        ):
            return self._with_parser(view, scene, self._every, Screened([], [], []))
        found = Screened([*self._bare], parts["members"][0, : parts["class_count"][0]].tolist(), [])
        for lead in parts["leads"][0, : parts["lead_count"][0], 0].tolist():
            kind = found.listeners if self.table.wants_topic(lead) else found.commands
            kind.extend(self.table.follow(lead, phrases, scene.plurals))
        found.commands.extend(self._requests(view, scene) if alive else ())
        return self._with_parser(view, scene, self._others, found)

    def _requests(self, view: View, scene: Scene) -> Iterator[Ranked]:
        """Inform makes an order of "ask guard for key" before the dispatch, so that is played whole.

        A creature is asked for one thing, for what it has, and for what the story compares the first with.
        """
        phrases, met, lifeless = scene.phrases, self._sandbox.parts["met"], int(self._parts["lifeless"][0])
        for (rank, template), asked in product(self._asking, range(len(phrases))):
            if not lifeless >> asked & 1 and len(phrases) > 1 and phrases[asked] != "me":
                met[:], first = 0, int(asked == 0)
                met *= self._sandbox.play(view.snapshot, template.text.format(phrases[asked], phrases[first])) != LOOPED
                wanted, number = int(met[0] | met[1]) | 1 << first, scene.rows[asked, NOUN]
                for index, parent in enumerate(scene.parents):
                    if index != asked and (wanted >> index & 1 or parent == number):
                        yield rank + (asked << 6) + index, template.text.format(phrases[asked], phrases[index])

    def creatures(self, scene: Scene) -> list[bool] | None:
        """Which of the latest scene's things the parser takes as creatures, if that is known."""
        lifeless = int(self._parts["lifeless"][0])
        return (
            [not lifeless >> n & 1 for n in range(len(scene.phrases))]
            if self.dispatch and self.dispatch.alive
            else None
        )

    def outliers(self, view: View, commands: Sequence[str]) -> list[int]:
        """The indices of the commands whose replies do not begin as most do."""
        voices = self._sandbox.sweep(view.snapshot, commands)[:, VOICE].tolist()
        alike = Counter(voices)
        return [index for index, voice in enumerate(voices) if 2 * alike[voice] <= len(voices) or len(voices) < 3]

    def _with_parser(
        self, view: View, scene: Scene, templates: list[tuple[int, Template]], found: Screened
    ) -> Screened:
        """Every command about one thing, and pairs by the screen's rule, with replies to tell who cares."""
        names = list(enumerate(scene.phrases))
        for rank, template in templates:
            text, slots = template.text, template.slots
            if not slots:
                found.commands.append((rank, text))
            elif Slot.TOPIC in slots:
                patterns = [
                    text.format(*(("{}", name) if slots[0] == Slot.TOPIC else (name, "{}"))) for _, name in names
                ]
                odd = self.outliers(view, [pattern.format("me") for pattern in patterns])
                found.listeners.extend((rank + index, patterns[index]) for index in odd)
            elif len(slots) == 1:
                found.commands.extend((rank + (index << 6), text.format(name)) for index, name in names)
                found.commands.extend([(WITH_ALL + rank, text.format("all"))] * template.takes_all)
            elif len(names) > 1:
                partners = [names[index == 0][1] for index, _ in names]
                firsts = self.outliers(view, [text.format(name, partners[index]) for index, name in names])
                seconds = self.outliers(view, [text.format(partners[index], name) for index, name in names])
                found.commands.extend(
                    (rank + (i << 6) + j, text.format(first, second))
                    for (i, first), (j, second) in product(names, names)
                    if i != j and (i in firsts or j in seconds or 0 in (i, j))
                )
                found.commands.extend(
                    (WITH_ALL + rank + j, text.format("all", names[j][1])) for j in seconds if template.takes_all
                )
        return found


_SCREENS = WeakKeyDictionary[Game, Screen]()


def screen_of(game: Game) -> Screen:
    """The one screen that a game's searches share."""
    if game not in _SCREENS:
        halted = game.halted_probes  # Each worker calibrates, and the count must not depend on their number.
        _SCREENS[game], game.halted_probes = Screen(game), halted
    return _SCREENS[game]
