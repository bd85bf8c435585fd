"""Everything about one story that its episodes share: tables, rules, and the emulators that try commands."""

from typing import NamedTuple

import numpy as np
from jericho.template_action_generator import TemplateActionGenerator
from numpy.typing import NDArray

from abstract_play.games.machine.changes import Change, ChangeMeter
from abstract_play.games.machine.emulator import HALTED_TEXT, Emulator, Snapshot
from abstract_play.games.machine.grammar import Template, add_listed_templates, read_templates
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.rules import find_rules, jericho_bindings
from abstract_play.games.machine.sandbox import Sandbox
from abstract_play.games.machine.story import Story, StoryFile, read_story_bytes, word_at
from abstract_play.games.machine.zmachine import AT_PROMPT, GAVE_UP, UNCHANGED
from abstract_play.support.errors import UserError


class View(NamedTuple):
    """A state, and what the player can learn of it for free."""

    snapshot: Snapshot
    text: str
    look: str
    inventory: str
    score: int
    progress: bytes

    @property
    def takes_commands(self) -> bool:
        """False while the game waits for a key, or puts one question whatever is typed."""
        return not self.snapshot.wants_key and self.look != self.inventory


class Effect(NamedTuple):
    """What a command did to the world."""

    change: Change
    progress: bytes  # its new value, or empty
    reward: int
    ends: bool


class Game:
    """One story's tables and rules, with the emulators that try commands on copies of a state."""

    def __init__(self, file: StoryFile) -> None:
        self.file = file
        self.probes = self.halted_probes = 0
        try:
            self._read(read_story_bytes(file.path))
        except UserError as error:
            raise UserError(f"Cannot play {file.path}: {error}.") from None
        except (IndexError, ValueError):
            raise UserError(f"Cannot play {file.path}: its tables are not those of Inform or Infocom.") from None

    def view(self, emulator: Emulator, text: str) -> View:
        """The state of `emulator`, which has just printed `text`, with its replies to `look` and `inventory`."""
        snapshot = emulator.snapshot()
        replies = []
        for command in ("look", "inventory"):
            self._viewer.restore(snapshot)
            replies.append(HALTED_TEXT if self.sandbox.is_fatal(snapshot, command) else self._viewer.run(command))
        look, inventory = replies
        return View(snapshot, text, look, inventory, self.rules.score(emulator), self.rules.progress(emulator))

    def room(self, ram: bytes) -> int:
        """The object that is the player's room, or the player's own if there is none."""
        player = self.rules.player
        holders = [word_at(ram, self.story.globals)] if self.story.is_infocom else self.objects.ancestors(ram, player)
        return holders[-1] if holders and 0 < holders[-1] <= self.objects.count else player

    def attempt(self, view: View, command: str, *, on_frotz: bool = False, screen: bool = False) -> str | None:
        """Returns the reply to a command on a copy of the state, or None on a halt. The prober holds the result.

        Frotz runs only what the sandbox gives up on, unless its logs or its exact text are wanted.
        `screen` saves time: it also returns None if the bits in `sandbox.watched` stay as they were.
        """
        prober, sandbox = self.prober, self.sandbox
        self.probes += 1
        status = sandbox.play(view.snapshot, command)
        if status == UNCHANGED and screen:
            return None
        if status in (AT_PROMPT, UNCHANGED) and not on_frotz:
            prober.show_result(sandbox.ram(), text := sandbox.reply())
            return text.decode()
        if status in (AT_PROMPT, UNCHANGED, GAVE_UP):
            prober.restore(view.snapshot)
            reply = prober.run(command)
            if prober.quit or not prober.halted:
                return reply
        self.halted_probes += 1
        return None

    def effect(self, view: View, reply: str | None) -> Effect | None:
        """What the last attempt did, if anything."""
        if reply is None:
            return None
        prober, rules = self.prober, self.rules
        reward, ends = rules.score(prober) - view.score, rules.ended(prober, reply)
        change, progress = self.meter.between(view.snapshot.ram, prober.ram()), rules.progress(prober)
        progress = b"" if progress == view.progress else progress
        return Effect(change, progress, reward, ends) if change or progress or reward or ends else None

    def _read(self, data: bytes) -> None:
        self.story = Story(data)
        self.sandbox = Sandbox(self.story)
        self.objects = ObjectTable(self.story)
        self.bindings = jericho_bindings(self.story)
        self.default_seed: int = self.bindings.get("seed", 1)
        self.templates = self._read_templates()
        # Probes can leave the interpreter's screen in any mode, so `look` and `inventory` have an emulator apart.
        self.prober, self._viewer = Emulator(data, scratch=True), Emulator(data, scratch=True)
        for emulator in (self.prober, self._viewer):
            emulator.start(self.default_seed)
            if emulator.halted:
                raise UserError("it halts before its first prompt")
        self.rules = find_rules(self.story, self.objects, self.prober)
        self.meter = ChangeMeter(self.story, self.objects, self.prober, self.rules.player)
        self.world_mask = self._find_world()
        self.sandbox.watched[:] = self.world_mask

    def _find_world(self) -> NDArray[np.uint8]:
        """A mask of the RAM that an effect is read from. The bindings do not tell their addresses, so it bisects."""
        prober, start = self.prober, self.prober.snapshot()

        def reading(addresses: range) -> tuple[int, bytes]:
            ram = np.frombuffer(start.ram, np.uint8).copy()
            ram[addresses.start : addresses.stop] ^= 0x55
            prober.show_result(ram.tobytes(), b"")
            return self.rules.score(prober), self.rules.progress(prober)

        mask, usual, pending = np.zeros(len(start.ram), np.uint8), reading(range(0)), [range(len(start.ram))]
        mask[self.objects.start : self.objects.end] = self.meter.mask.ravel()
        for addresses in pending:
            if reading(addresses) == usual:
                continue
            if len(addresses) == 1:
                mask[addresses.start] = 255
            else:
                pending += addresses[: len(addresses) // 2], addresses[len(addresses) // 2 :]
        prober.restore(start)
        return mask

    def _read_templates(self) -> list[Template]:
        if not self.bindings:
            return read_templates(self.story, self.objects)
        try:
            read = read_templates(self.story, self.objects)
        except IndexError:  # murdac has a parser of its own
            read = []
        return add_listed_templates(read, TemplateActionGenerator(self.bindings).templates, self.story)
