"""What the benchmarks of the action sets share: plain Jericho as the yardstick, and resumable result files."""

import json
import os
from collections.abc import Callable, Hashable, Sequence
from ctypes import c_int, c_void_p, cast
from pathlib import Path
from typing import Any

import numpy as np
from jericho import FrotzEnv

from abstract_play import TextGame
from abstract_play.games.catalogue import find_story
from abstract_play.games.machine.game import Game, Turn
from abstract_play.games.machine.watchdog import Guard
from abstract_play.games.state import GameState

PAPER_GAMES = (
    *("balances", "deephome", "inhumane", "jewel", "karn", "library", "ludicorp", "pentari", "reverb", "spellbrkr"),
    *("temple", "tryst205", "yomomma", "zork1", "zork3"),
)
RESULTS = Path(__file__).parents[1] / "results"


class Yardstick:
    """Plain Jericho, put into the states that `TextGame` reached."""

    def __init__(self, name: str) -> None:
        self.game = Game(find_story(name))
        self.env = FrotzEnv(str(self.game.file.path), self.game.default_seed)
        # Its beep prints, which would pass for stray output of ours.
        lib = self.env.frotz_lib
        (c_void_p * 64).in_dll(lib, "var_opcodes")[0x35] = cast(lib.z_nop, c_void_p).value
        self._guard = Guard(c_int.in_dll(self.env.frotz_lib, "emulator_halted"), 120.0)

    def go_to(self, state: GameState) -> None:
        if self.env._emulator_halted():
            self.env.reset()
        ram, stack, *registers, random, prompt = state.view.snapshot
        arrays = (np.frombuffer(bytearray(part), np.uint8) for part in (ram, stack))
        self.env.set_state((*arrays, *registers, random, b""))
        # `set_state` leaves the unprinted end of the last reply in place, where it would lead the next one.
        lib = self.env.frotz_lib
        lib.flush_buffer()
        lib.dumb_clear_screen()
        lib.os_display_string(prompt)

    def limited(self, seconds: float) -> Guard:
        """Jericho never returns from some commands."""
        self._guard.limit_seconds = seconds
        return self._guard

    def outcome(self, state: GameState, command: str | None) -> Hashable:
        """The world after a command: each object's parent and attributes, the special RAM, the score, the ending."""
        self.go_to(state)
        with self.limited(0.5):
            done = False if command is None else self.env.step(command)[2]
        objects = self.game.objects.entries(self.env._get_ram().tobytes()) & self.game.meter.mask
        return objects.tobytes(), self.env._get_special_ram().tobytes(), self.env.get_score(), done


def walkthrough_states(env: TextGame, yardstick: Yardstick) -> list[tuple[GameState, str]]:
    """Each state of the walkthrough, with the command that it gives there. For measuring only."""
    states = []
    game = yardstick.game
    turn: Turn | None = game.start(game.default_seed)
    for command in game.bindings.get("walkthrough", "look").split("/"):
        if turn is None or turn.ended:
            break
        states.append((GameState.at(game, turn, game.default_seed, 0), command))
        turn = game.play(turn, command, game.default_seed)
    return states


def record(path: Path, games: Sequence[str], measure: Callable[[str], dict[str, Any]]) -> list[dict[str, Any]]:
    """Measures the games that the file lacks, on one core, adding a line for each. Returns all of its lines."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()

    def rows() -> list[dict[str, Any]]:
        return [json.loads(line) for line in path.read_text().splitlines()]

    for name in games:
        if all(row["game"] != name for row in rows()):
            line = json.dumps({"game": name, **measure(name)})
            with path.open("a") as file:
                print(line, file=file)
    return sorted(rows(), key=lambda row: row["game"])


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
