"""Checks each suite game's texts, scores and endings: against the game's own words, and against plain Jericho.

It plays the walkthrough, and then makes detours from it with commands that are drawn from the whole walkthrough.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tyro
from actions_common import RESULTS, Yardstick, print_table, record

from abstract_play import GameState, TextGame
from abstract_play.games.catalogue import SUITE
from abstract_play.games.commands import typable

_COLUMNS = {
    "steps": "Steps",
    "scores_stated": "Scores stated",
    "wrong_scores": "Ours differs",
    "jericho_wrong_scores": "Jericho's differs",
    "missed_endings": "Endings that we miss",
    "jericho_missed_endings": "That Jericho misses",
    "other_texts": "Other texts than Jericho's",
    "other_memory": "Other memory",
}


@dataclass(frozen=True)
class Settings:
    games: tuple[str, ...] = tuple(SUITE)
    detours: int = 60
    """Each starts at a random state of the walkthrough, and has at most 40 moves."""
    out: Path = RESULTS / "agreement.jsonl"
    """Games that this file has are not measured again."""
    show: int = 0
    """Print this many differences of each kind, for each game."""


def check(settings: Settings, name: str) -> dict[str, Any]:
    env, plain, totals = TextGame(name, None, max_moves=None), Yardstick(name), Counter[str]()
    walkthrough = plain.game.bindings.get("walkthrough", "look/wait/ne/nw/take stool/north").split("/")

    def note(kind: str, holds: object, *detail: object) -> None:
        totals[kind] += bool(holds)
        if holds and totals[kind] <= settings.show:
            print(name, kind, *map(repr, detail))

    def said(state: GameState, command: str) -> str:
        plain.go_to(state)
        with plain.limited(1):
            return plain.env.step(command)[0]

    def step(command: str) -> bool:
        before = env.get_state()
        observation, _, terminated, _, info = env.step(command)
        if info["halted"]:
            return False
        state, text = env.get_state(), said(before, typable(command))
        score, done = plain.env.get_score(), plain.env.game_over() or plain.env.victory()
        totals["steps"] += 1
        note("above_maximum", env.max_score is not None and info["score"] > env.max_score, command)
        note(
            "other_memory", not terminated and plain.env._get_ram().tobytes() != state.view.snapshot.ram, command, text
        )
        note("other_texts", text != observation["text"], command, text[-90:], observation["text"][-90:])
        waits = not (state.view.takes_commands or state.view.snapshot.wants_key)
        is_over = waits and re.search(r"(?is)restart.*quit", state.view.look + text[-300:])
        note("missed_endings", (is_over or done) and not terminated, command, text[-200:])
        note("jericho_missed_endings", terminated and not done, command, observation["text"][-120:])
        if not terminated and state.view.takes_commands:
            stated = re.search(r"(?i)(?:scored?|potential|rating|have)[a-z ]{0,15}? (-?\d+)", said(state, "score"))
            if stated:
                totals["scores_stated"] += 1
                wanted = int(stated[1]) * (-1 if "rating" in stated[0] else 1)  # afflicted counts downwards.
                note("wrong_scores", info["score"] != wanted, command, info["score"], stated[0])
                note("jericho_wrong_scores", score != wanted, command, score, stated[0])
        return not terminated

    env.reset()
    states, chance = [env.get_state()], random.Random(0)
    for command in walkthrough:
        if not step(command):
            break
        states.append(env.get_state())
    last = env.get_state()
    for _ in range(settings.detours):
        env.set_state(chance.choice(states))
        all(step(command) for command in chance.choices([*walkthrough, "wait"], k=40))
    return {"score": last.view.score, "maximum": env.max_score, "won": last.won, **totals}


if __name__ == "__main__":
    settings = tyro.cli(Settings, description=__doc__)
    rows = record(settings.out, settings.games, partial(check, settings))
    rows.append({"game": "**all**"} | {key: sum(row.get(key, 0) for row in rows) for key in _COLUMNS})
    print_table(["Game", *_COLUMNS.values()], [[row["game"], *(row.get(key, 0) for key in _COLUMNS)] for row in rows])
