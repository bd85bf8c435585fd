"""Plays the same commands on Frotz and on the sandbox, interpreted and then native, and compares the whole machines."""

import json
import random
from pathlib import Path
from typing import Any

import tyro

from abstract_play import TextGame, UserError
from abstract_play.games.machine.grammar import is_typable
from abstract_play.games.machine.layout import UNCHANGED
from abstract_play.games.machine.snapshot import Snapshot


def essentials(snapshot: Snapshot) -> tuple:
    seed, *counters = snapshot.random
    return snapshot.ram, snapshot.stack[2 * snapshot.sp :], *snapshot[2:7], seed % 2**32, *counters


def compare_with_frotz(story: Any, steps: int, seed: int, least_heat: int) -> dict[str, Any]:
    """Each step tries two lines of random words, and the next command of the walkthrough or else a random template."""
    env, chance = TextGame(story, None, require_score=False), random.Random(seed)
    env.reset()
    env.valid_actions()  # which lets the story be compiled
    game, sandbox = env._game, env._game.sandbox
    frotz, words = game.prober, [word for word in game.story.words if is_typable(word)] or ["wait"]
    route, cases = game.bindings.get("walkthrough", "").split("/"), []
    frotz.start(game.default_seed)
    start = frotz.snapshot() if game.bindings else game.first
    for step in range(steps):
        nouns = [word for word in game.interpreter.ask(start, "look").lower().split() if game.story.lookup(word)]
        filled = (
            chance.choice(game.templates).text.format(*chance.choices(nouns or words, k=2)) if game.templates else ""
        )
        command, following = route[step] if step < len(route) - 1 else filled, start
        for typed in (", ".join(chance.choices(words, k=2)), " ".join(chance.choices(words, k=3)), command):
            if (is_compared := sandbox.play(start, typed) <= UNCHANGED) or (typed is command and step < len(route) - 1):
                frotz.restore(start)
                frotz.run(typed)
                cases += [(start, typed, essentials(frotz.snapshot()))] * (is_compared and not frotz.halted)
                following = frotz.snapshot() if typed is command and not frotz.halted else following
        start = following

    def run_all() -> tuple[list[str], int]:
        sandbox.parts["heat"][:] = 0
        different = [
            typed
            for before, typed, theirs in cases
            if sandbox.play(before, typed) > UNCHANGED or essentials(sandbox.snapshot(b"")) != theirs
        ]
        return different, int(sandbox.parts["heat"].sum())

    assert sandbox.native
    sandbox.parts["entries"][:] = sandbox.parts["row_entries"][:] = 0
    interpreted, instructions = run_all()
    sandbox.native.compile(least_heat)
    native, left = run_all()
    return {
        "compared": 2 * len(cases),
        "different": interpreted + native,
        "native_share": round(1 - left / max(instructions, 1), 3),
    }


def main(
    folders: list[Path], /, steps: int = 400, seed: int = 0, least_heat: int = 500, out: Path | None = None
) -> None:
    """Prints a line for each story.

    Args:
        folders: story files.
        steps: states in which commands are compared.
        seed: of the random commands.
        least_heat: an instruction is compiled if it has run this many times.
        out: a JSON Lines file in which to record the results.
    """
    lines = []
    for path in sorted(path for folder in folders for path in folder.glob("*.z*")):
        try:
            result = compare_with_frotz(path, steps, seed, least_heat)
        except UserError:
            result = {"refused": True}
        lines.append(json.dumps({"story": path.name, "steps": steps, "seed": seed, **result}))
        print(lines[-1], flush=True)
    if out:
        out.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    tyro.cli(main)
