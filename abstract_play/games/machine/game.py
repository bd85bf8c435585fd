"""Everything about one story that its episodes share: tables, rules, and the emulators that try commands."""

import hashlib
import threading
from typing import NamedTuple

import numpy as np
from jericho.template_action_generator import TemplateActionGenerator
from numpy.typing import NDArray

from abstract_play.games.machine.changes import Change, ChangeMeter
from abstract_play.games.machine.emulator import Emulator
from abstract_play.games.machine.grammar import Template, add_listed_templates, guessed_templates, read_templates
from abstract_play.games.machine.interpreter import Interpreter, Reply
from abstract_play.games.machine.layout import AT_PROMPT, GAVE_UP, UNCHANGED
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.player import first_prompt
from abstract_play.games.machine.rules import Rules, jericho_bindings
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.machine.story import Story, StoryFile, read_story_bytes, word_at
from abstract_play.support.errors import UserError

_LONGEST_TITLE = 60


def first_line(text: str) -> str:
    """The first line that is not blank. A room's description has its title there."""
    return text.strip().partition("\n")[0]


class Turn(NamedTuple):
    """Where a command has led."""

    snapshot: Snapshot
    text: str
    score: int
    ended: bool = False
    won: bool = False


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
        self.lock = threading.Lock()  # For environments that share it.
        try:
            self._read(read_story_bytes(file.path))
        except UserError as error:
            raise UserError(f"Cannot play {file.path}: {error}.") from None
        except (IndexError, ValueError):
            raise UserError(f"Cannot play {file.path}: its dictionary or its table of objects is damaged.") from None

    def start(self, seed: int) -> Turn:
        """The opening under an emulator seed."""
        return self.judge(self.interpreter.start(seed), self._first_score)

    def play(self, before: Turn | View, command: str, seed: int) -> Turn | None:
        """Plays a command in an episode with that emulator seed. None if the story crashes or loops."""
        reply = self.interpreter.play(before.snapshot, command, seed)
        return reply and self.judge(reply, before.score)

    def judge(self, reply: Reply, last_score: int) -> Turn:
        """Reads the score and the ending. A score that cannot be read now stays `last_score`."""
        (snapshot, text, has_quit), prober, rules = reply, self.prober, self.rules
        prober.show_result(snapshot.ram, text.encode("latin-1", "replace"))
        ended = has_quit or rules.ended(prober, "")
        if not ended and ("***" in text or "quit" in text.lower()):
            ended = self._awaits_restart(snapshot, rules.ended(prober, text))
        score = rules.score(prober, snapshot.ram)
        score = rules.asked_score(snapshot, text, ended) if score is None else score
        score = last_score if score is None else score
        return Turn(snapshot, text, score, ended, ended and rules.won(prober, text, score))

    def view(self, turn: Turn) -> View:
        """A state with its replies to `look` and `inventory`."""
        snapshot, ask = turn.snapshot, self.interpreter.ask
        look, inventory = ask(snapshot, self.interpreter.look), ask(snapshot, self.interpreter.inventory)
        return View(snapshot, turn.text, look, inventory, turn.score, self.rules.progress(snapshot.ram))

    def world(self, view: View) -> bytes:
        """A digest of what counts as the world: objects, the marks of progress, the score and the kind of prompt."""
        objects = np.frombuffer(view.snapshot.ram, np.uint8, len(self._object_mask), self.objects.start)
        digest = hashlib.sha1((objects & self._object_mask).data, usedforsecurity=False)
        digest.update(b"%b %d %d" % (view.progress, view.score, view.snapshot.sp))
        return digest.digest()

    def room_name(self, view: View) -> str:
        """The title of the room's description. Without one, as in the dark, the name of the room's object."""
        room = self.room(view.snapshot.ram)
        name = "" if room == self.rules.player else self.objects.short_names[room]
        title = first_line(view.look).strip(" -=[]*")
        is_title = view.takes_commands and 0 < len(title) <= _LONGEST_TITLE and title[-1] not in '.!?"'
        return title if is_title and not (name and title.startswith((f"{name},", f"{name} ("))) else name

    def room(self, ram: bytes) -> int:
        """The object that is the player's room, or the player's own if there is none."""
        player = self.rules.player
        holders = [word_at(ram, self.story.globals)] if self.story.is_infocom else self.objects.ancestors(ram, player)
        return holders[-1] if holders and 0 < holders[-1] <= self.objects.count else player

    def attempt(self, view: View, command: str, *, on_frotz: bool = False) -> str | None:
        """Returns the reply to a command on a copy of the state, or None on a halt. The prober holds the result.

        Frotz runs only what the sandbox gives up on, unless its logs or its exact text are wanted.
        """
        prober, sandbox = self.prober, self.sandbox
        self.probes += 1
        status = sandbox.play(view.snapshot, command)
        if status in (AT_PROMPT, UNCHANGED) and not on_frotz:
            prober.show_result(sandbox.ram(), text := sandbox.reply())
            return text.decode("latin-1")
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
        ram = self.prober.ram()
        reward, ends = self.reward(view, ram), self.rules.ended(self.prober, reply)
        change, progress = self.meter.between(view.snapshot.ram, ram), self.rules.progress(ram)
        progress = b"" if progress == view.progress else progress
        if reward and not (change or self.bindings):  # Only properties tell a sliced potato from a diced onion.
            progress = ram[self.objects.end : self.story.globals]
        return Effect(change, progress, reward, ends) if change or progress or reward or ends else None

    def reward(self, view: View, ram: bytes) -> int:
        """The change of score from `view` to the last attempt, which left `ram`. 0 for a score that is computed."""
        score = self.rules.score(self.prober, ram)
        return 0 if score is None else score - view.score

    def _awaits_restart(self, snapshot: Snapshot, says_so: bool) -> bool:
        """Whether the story takes `restart` and no command. Unless it `says_so` as usual, no answer either."""
        if snapshot.wants_key or (snapshot.pc, snapshot.sp) == (self.first.pc, self.first.sp):
            return False
        others = ("look", "inventory") if says_so else ("look", "inventory", "yes", "no", "1", "new")
        refusals = {self.interpreter.ask(snapshot, command) for command in others}
        return len(refusals) == 1 and self.interpreter.ask(snapshot, "restart") not in refusals

    def _read(self, data: bytes) -> None:
        self.story = story = Story(data)
        self.objects, self.bindings = ObjectTable(story), jericho_bindings(story)
        self.default_seed: int = self.bindings.get("seed", 1)
        self.templates = self._read_templates()
        self.interpreter = interpreter = Interpreter(story, self.default_seed)
        self.sandbox, self.prober = interpreter.sandbox, Emulator(data, seconds=0.1)
        self.prober.start(self.default_seed)
        self.first = first_prompt(interpreter, interpreter.start(self.default_seed).snapshot)
        interpreter.measure_status_line(self.first)
        self.rules = Rules(story, self.objects, interpreter, self.prober, self.first)
        self._first_score = self.judge(Reply(self.first, ""), 0).score
        self.prober.restore(self.first)
        self.meter = ChangeMeter(story, self.objects, interpreter, self.prober, self.rules.player)
        self._object_mask, self.world_mask = self.meter.mask.ravel(), self._find_world()
        self.sandbox.world[:] = self.sandbox.watched[:] = self.world_mask
        self.sandbox.objects[:] = self.objects.start, self.objects.end

    def _find_world(self) -> NDArray[np.uint8]:
        """A mask of the RAM that an effect is read from. The bindings do not tell their addresses, so it bisects."""
        prober, start = self.prober, self.prober.snapshot()

        def reading(addresses: range) -> tuple[int | None, bytes]:
            ram = np.frombuffer(start.ram, np.uint8).copy()
            ram[addresses.start : addresses.stop] ^= 0x55
            prober.show_result(changed := ram.tobytes(), b"")
            return self.rules.score(prober, changed), self.rules.progress(changed)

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
        try:
            read = read_templates(self.story, self.objects)
        except (IndexError, ValueError):  # The story has a parser of its own.
            read = [] if self.bindings else guessed_templates(self.story)
        if not self.bindings:
            return read
        return add_listed_templates(read, TemplateActionGenerator(self.bindings).templates, self.story)
