"""The `fast` action set: the plainest command for each distinct change of the world. It depends on the state alone."""

import re
import sys
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from hashlib import sha1

from abstract_play.games.actions.action_table import Ranked
from abstract_play.games.actions.dispatch import naming_pattern
from abstract_play.games.actions.phrases import FILLER
from abstract_play.games.actions.scene import Scene, Surveyor
from abstract_play.games.actions.screen import Screened, screen_of
from abstract_play.games.machine.game import Game, View, first_line
from abstract_play.games.machine.grammar import COMPASS, is_typable
from abstract_play.games.machine.layout import AT_PROMPT, GAVE_UP, TRAPPED, UNCHANGED
from abstract_play.games.machine.probes import BANNER, CHANGES, ENDING, MARKS, OBJECTS, TOOK, VARIABLES

_NOT_PLAY = {"quit", "restart", "restore", "save", "script", "undo"}
MOST_STATES, _MOST_NAMED = 20_000, 12


class FastSearch:
    """Finds the `fast` commands of a state."""

    # Whether a change of a variable is an effect.
    counts_variables = False

    def __init__(self, game: Game) -> None:
        self.game, self.screen = game, screen_of(game)
        self.cache = OrderedDict[bytes, tuple[tuple[str, ...], int]]()  # By a digest of the whole state.
        self._any_command = [naming_pattern(game).format("me")]
        self._surveyor = Surveyor(game, self.screen.dispatch, qualify=self.counts_variables)
        # A word that names no object. What the story compares it with shows the words that would matter in its place.
        named = {word for words in game.objects.nouns + game.objects.adjectives for word in words}
        words = [
            w for w in game.story.words.values() if is_typable(w.text) and w.text.isalpha() and w.text not in FILLER
        ]
        self.marker = max(
            words, key=lambda w: (w.data[0] & 0xF9 == 0x80, len(w.text) > 3, w not in named, w.address), default=None
        )

    def __call__(self, view: View) -> tuple[str, ...]:
        """The valid commands of a state."""
        if not view.takes_commands:
            # A scene may refuse `look` and `inventory` alike, and yet take other commands.
            is_scene = self.game.sandbox.sweep(view.snapshot, self._any_command, only_parses=True)[0, ENDING] == TRAPPED
            return tuple(dict.fromkeys((*self._answers(view), *(self._search(view) if is_scene else ()))))
        if self.counts_variables:  # `explore` needs what its search leaves in the sandbox.
            return self._search(view)
        ram, stack, *registers = view.snapshot
        key = sha1(b"%b%b%a" % (ram, stack, (registers, view.score)), usedforsecurity=False).digest()
        halted = self.game.halted_probes  # It is counted anew, so that the cache changes no log either.
        if key not in self.cache:
            self.cache[key] = self._search(view), self.game.halted_probes - halted
        self.cache.move_to_end(key)
        offers, halts = self.cache[key]
        self.game.halted_probes = halted + halts
        if len(self.cache) > MOST_STATES:
            self.cache.popitem(last=False)
        return offers

    def _search(self, view: View) -> tuple[str, ...]:
        sandbox = self.game.sandbox
        sandbox.watched[:] = self.screen.variables.possible
        scene = self._surveyor.survey(view, self._unseen(view))
        screened = self.screen(view, scene)
        commands = [*screened.commands, *self._with_words(view, scene, screened)]
        self._watch(view)
        offers = self._confirmed(view, scene, commands, screened.classes)
        if sandbox.native:
            sandbox.native.improve()
        return offers

    def _unseen(self, view: View) -> str:
        """Words for things that no text names."""
        return ""

    def _watch(self, view: View) -> None:
        """Leaves the sandbox watching the world, and the variables that may count in this state."""
        self.game.sandbox.watched[:] = self.screen.variables.likely

    def _with_words(self, view: View, scene: Scene, screened: Screened) -> Iterator[Ranked]:
        """The things as topics, where the story looks for one of their words."""
        lookup = self.game.story.lookup
        for rank, pattern in (*self.screen.sayings, *screened.listeners):
            wanted = self.wanted(view, pattern, in_action=True)
            for index, phrase in enumerate(scene.phrases if wanted else scene.phrases[:1]):
                if index == 0 or any((word := lookup(typed)) and word.address in wanted for typed in phrase.split()):
                    yield rank, pattern.format(phrase)

    def wanted(self, view: View, pattern: str, in_action: bool = False) -> list[int]:
        """The values that the story compares a word with, in a pattern's gap."""
        if self.marker is None:
            return []
        return self.game.sandbox.compared(
            view.snapshot, pattern.format(self.marker.text), self.marker.address, in_action
        )

    def _confirmed(self, view: View, scene: Scene, commands: list[Ranked], classes: list[list[int]]) -> tuple[str, ...]:
        """Plays the commands, and each class's members until the parser takes one."""
        # What happens by itself -> a command that lets it happen. In Infocom's games, `wait` lasts several turns.
        idle, offers = dict[Hashable, str](), dict[Hashable, Ranked]()
        table, ways = self.screen.table, [self.screen.table.commands(members, scene.phrases) for members in classes]
        commands = [*commands, (0, "wait")]
        while (tries := [(way, *offer) for way in ways if (offer := next(way, None))]) or commands:
            is_first, commands = bool(commands), [ranked for _, _, ranked in tries] + commands
            effects, rows = self._effects(view, [text for _, text in commands])
            if is_first and (waiting := effects[-1]):
                idle = {self._effects(view, ["inventory"])[0][0]: "inventory"} | {waiting: "wait"}
                idle.pop(None, None)
            if is_first:
                outcomes = zip(commands, effects, rows, strict=True)
                offers |= self._unmarked_moves(view, [(r, row) for r, e, row in outcomes if not e or e in idle])
            for ranked, effect in zip(commands, effects, strict=True):
                if effect and effect not in idle and ranked < offers.setdefault(effect, ranked):
                    offers[effect] = ranked
            ways, commands = (
                [
                    way
                    for (way, candidate, _), effect, row in zip(tries, effects, rows, strict=False)
                    if (not effect or effect in idle) and not table.was_understood(candidate, scene.rows, row)
                ],
                [],
            )
        return self._offered(view, offers, [*reversed(idle.values())])

    def _unmarked_moves(self, view: View, tried: list[tuple[Ranked, list[int]]]) -> dict[Hashable, Ranked]:
        """Directions that change no object, and yet lead on: a desert is one room, with the place in variables."""
        game, title = self.game, first_line(view.look)
        by_change = {row[VARIABLES]: ranked for ranked, row in reversed(tried) if ranked[1] in COMPASS}
        if len(by_change) < 2:
            return {}
        by_change.pop(game.sandbox.sweep(view.snapshot, [game.interpreter.look])[0, VARIABLES], None)
        return {
            ("place", change): ranked
            for change, ranked in by_change.items()
            if change and title in (game.attempt(view, ranked[1]) or "")
        }

    def _offered(self, view: View, offers: dict[Hashable, Ranked], idle: list[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(sys.intern(text) for _, text in sorted(offers.values())), *idle])) or ("wait",)

    def _effects(self, view: View, commands: list[str]) -> tuple[list[Hashable], list[list[int]]]:
        """For each command, a value that is equal for the same effect, or None for none. Also the rows of `sweep`."""
        game = self.game
        game.probes += len(commands)
        effects: list[Hashable] = []
        rows = game.sandbox.sweep(view.snapshot, commands)[:, :CHANGES].tolist()
        for command, row in zip(commands, rows, strict=True):
            change, ending = (row[OBJECTS], row[MARKS]), row[ENDING]
            if row[TOOK]:  # As in Jericho, a command that takes something on the way is left out: `take` offers that.
                effects.append(None)
            elif ending == UNCHANGED and not row[BANNER] and (game.bindings or change[0] or not change[1]):
                effects.append(self._label(change, row))
            elif ending in (AT_PROMPT, UNCHANGED, GAVE_UP):  # Only the whole reply shows an ending.
                effect = game.effect(view, reply := game.attempt(view, command))
                if effect and effect.ends and reply is not None:
                    is_won = game.rules.won(game.prober, reply, view.score + effect.reward)
                    effects.append((effect, is_won, game.rules.ended(game.prober, "")))
                else:
                    is_hashed = ending != GAVE_UP and (game.bindings or change[0])
                    effects.append(change if effect and is_hashed else effect)
            else:
                game.halted_probes += 1
                effects.append(None)
        return effects, rows

    def _label(self, change: tuple[int, int], row: list[int]) -> Hashable:
        return change if change != (0, 0) else None

    def _answers(self, view: View) -> tuple[str, ...]:
        """The game wants a key or an answer, not a command. Offers those that it tells apart, of the usual ones and
        those that it has printed in capitals.
        """
        usual = ["z", "", " ", "y", "n", "q"] if view.snapshot.wants_key else ["wait", "yes", "no", ""]
        named = (word.lower() for word in re.findall(r"\b[A-Z]+\b", view.text[-400:]))
        usual += [word for word in dict.fromkeys(named) if word not in _NOT_PLAY][:_MOST_NAMED]
        by_reply: dict[str, str] = {}
        for answer in (*usual, *"123456789"):
            by_reply.setdefault(self.game.attempt(view, answer) or "", answer)
        return tuple(by_reply.values())
