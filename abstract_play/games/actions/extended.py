"""The `extended` action set: `fast`, and commands beyond Jericho's templates or its idea of an effect."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from abstract_play.games.actions.action_table import BEYOND_TEMPLATES, Ranked
from abstract_play.games.actions.scene import Scene
from abstract_play.games.actions.screen import Screened
from abstract_play.games.actions.search import FastSearch
from abstract_play.games.actions.variables import SCRATCH_AFTER
from abstract_play.games.actions.words import Wordings
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.probes import CHANGES, MARKS, OBJECTS, VARIABLES, VOICE


class ExtendedSearch(FastSearch):
    """Finds the `extended` commands of a state."""

    counts_variables = True

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self._wordings, self._idle_change = Wordings(self), (0, 0)

    def _unseen(self, view: View) -> str:
        return self._wordings.unseen(view)

    def _with_words(self, view: View, scene: Scene, screened: Screened) -> Iterator[Ranked]:
        yield from super()._with_words(view, scene, screened)
        commands = self._wordings.commands(view, scene, [pattern for _, pattern in screened.listeners])
        yield from enumerate(dict.fromkeys(commands), start=BEYOND_TEMPLATES)

    def _watch(self, view: View) -> None:
        sandbox = self.game.sandbox
        sandbox.play(view.snapshot, "wait")  # Timers run whatever the command is.
        is_still = np.frombuffer(sandbox.ram(), np.uint8) == np.frombuffer(view.snapshot.ram, np.uint8)
        sandbox.watched[:] = self.screen.variables.likely * is_still | sandbox.world
        self._idle_change = tuple(sandbox.sweep(view.snapshot, ["wait"])[0, [OBJECTS, MARKS]].tolist())

    def _unmarked_moves(self, view: View, tried: list[tuple[Ranked, list[int]]]) -> dict[Hashable, Ranked]:
        return {}  # Their variables are effects here.

    def _label(self, change: tuple[int, int], row: list[int]) -> Hashable:
        if row[VARIABLES] and change in ((0, 0), self._idle_change):
            return _Quiet(row[VARIABLES])
        return super()._label(change, row)

    def _offered(self, view: View, offers: dict[Hashable, Ranked], idle: list[str]) -> tuple[str, ...]:
        quiet = [offers.pop(effect) for effect in [*offers] if isinstance(effect, _Quiet)]
        quiet = sorted(ranked for ranked in quiet if not {"all", "inventory"} & {*ranked[1].split()})
        rows = self.game.sandbox.sweep(view.snapshot, [text for _, text in quiet]).tolist() if quiet else []
        changes = [row[CHANGES : row.index(0, CHANGES)] for row in rows]
        witnesses = defaultdict[int, set[tuple[int, int]]](set)
        for (_, text), row, changed in zip(quiet, rows, changes, strict=True):
            for change in () if self._wordings.is_varied(text) else changed:
                witnesses[change >> 8].add((change, row[VOICE]))
        scratch = {address for address, ways in witnesses.items() if len(ways) >= SCRATCH_AFTER}
        self.game.sandbox.watched[[*scratch]] = 0
        for ranked, changed in zip(quiet, changes, strict=True):
            if kept := tuple(change for change in changed if change >> 8 not in scratch):
                offers.setdefault(("variables", kept), ranked)
        return super()._offered(view, offers, [*idle, "wait"])


class _Quiet(int):
    """The hash of an effect that only variables show."""
