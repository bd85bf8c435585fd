"""Speed, recall and precision of an action set under random valid play, beside Jericho's own search.

Every second episode starts from a random state of the walkthrough. Jericho searches a sample of the same states as
the play goes, in the same process. Times are processor time on one core, from a cold start.
"""

import random
import resource
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from time import process_time
from typing import Any

import tyro
from actions_common import PAPER_GAMES, RESULTS, Yardstick, print_table, record, walkthrough_states

from abstract_play import TextGame
from abstract_play.games.episode import ActionSet
from abstract_play.games.state import GameState


@dataclass(frozen=True)
class Settings:
    games: tuple[str, ...] = PAPER_GAMES
    actions: ActionSet = "fast"
    steps: int = 50_000
    samples: int = 30
    """States that Jericho searches, spread evenly over the run."""
    seed: int = 0
    out: Path = RESULTS / "valid_actions.jsonl"
    """Games that this file has are not measured again."""


def compare(yardstick: Yardstick, state: GameState, offered: tuple[str, ...], totals: Counter[str]) -> None:
    yardstick.go_to(state)
    jericho, start = yardstick.env, process_time()
    resets = []
    jericho.reset = lambda: resets.append(type(jericho).reset(jericho))  # which is how its search meets a halt
    with yardstick.limited(30):
        theirs = jericho.get_valid_actions(use_parallel=False)
    seconds = process_time() - start
    del jericho.reset
    if resets:
        totals["jericho_failures"] += 1
        return
    unchanged = yardstick.outcome(state, None)
    wanted = {yardstick.outcome(state, command): command for command in theirs}
    wanted.pop(unchanged, None)
    ours = {yardstick.outcome(state, command) for command in offered}
    logs = []
    for commands in (theirs, offered):
        yardstick.go_to(state)
        with yardstick.limited(5):
            logs.append(set(jericho._filter_candidate_actions(list(commands), use_ctypes=True)) if commands else set())
    totals.update(samples=1, effects=len(wanted), effects_found=len(wanted.keys() & ours))
    totals.update(logs=len(logs[0]), logs_found=len(logs[0] & logs[1]), jericho_microseconds=round(seconds * 1e6))


def bare_seconds(yardstick: Yardstick, played: list[tuple[GameState, str]]) -> float:
    """The limit: plain Jericho's time for a step, `look` and `inventory`, with no search."""
    jericho, total = yardstick.env, 0.0
    for state, command in played:
        yardstick.go_to(state)
        start = process_time()
        with yardstick.limited(1):
            jericho.step(command)
            after = jericho.get_state()
            for free in ("look", "inventory"):
                jericho.step(free)
                jericho.set_state(after)
        total += process_time() - start
    return total / len(played)


def measure(settings: Settings, name: str) -> dict[str, Any]:
    yardstick, chance = Yardstick(name), random.Random(settings.seed)
    has_search = bool(yardstick.game.bindings) and settings.samples > 0
    if has_search:
        yardstick.env._identify_interactive_objects()  # loads spaCy outside the timing
    start = process_time()
    env = TextGame(name, settings.actions)
    seconds = process_time() - start
    starts = [state for state, _ in walkthrough_states(env, yardstick)]
    stride = settings.steps // max(settings.samples, 1)
    sampled = {first + chance.randrange(stride) for first in range(0, settings.steps, stride)} if has_search else ()
    totals: Counter[str] = Counter()
    worlds, played, milestones, over = set(), [], {}, True
    # Its own generator, so that every action set gets the same starts.
    next_start = partial(random.Random(settings.seed).choice, starts)
    for step in range(settings.steps):
        start = process_time()
        if over:
            totals["episodes"] += 1
            _, info = env.reset() if totals["episodes"] % 2 else env.set_state(next_start())
        state, offered = env.get_state(), info["valid_actions"]
        command = chance.choice(offered)
        _, _, terminated, truncated, info = env.step(command)
        seconds += process_time() - start
        over = terminated or truncated
        totals["commands"] += len(offered)
        objects = yardstick.game.objects.entries(state.view.snapshot.ram) & yardstick.game.meter.mask
        worlds.add(hash((objects.tobytes(), state.view.progress)))
        if step % 100 == 37 and not info["halted"]:
            played.append((state, command))
            unchanged = yardstick.outcome(state, None)
            changes = [yardstick.outcome(state, each) != unchanged for each in offered if each != "wait"]
            totals.update(checked=len(changes), checked_change=sum(changes))
        if step in sampled:
            compare(yardstick, state, offered, totals)
        if step + 1 in (2_000, 5_000, 10_000):
            milestones[step + 1] = round(seconds, 2), totals["commands"]
    start = process_time()
    yardstick.env.get_world_state_hash()
    return {
        "hash_seconds": round(process_time() - start, 5),
        **{key: getattr(settings, key) for key in ("actions", "steps", "seed")},
        "seconds": round(seconds, 2),
        "milestones": milestones,
        "bare_seconds": round(bare_seconds(yardstick, played), 6),
        "worlds": len(worlds),
        "probes": env._rig.game.probes,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        **totals,
    }


def report(rows: list[dict[str, Any]]) -> None:
    def share(part: str, whole: str, among: list[dict[str, Any]]) -> str:
        total = sum(row.get(whole, 0) for row in among)
        return f"{sum(row.get(part, 0) for row in among) / total:.1%} of {total:,}" if total else "not run"

    def shares(among: list[dict[str, Any]]) -> list[str]:
        pairs = ("effects_found", "effects"), ("logs_found", "logs"), ("checked_change", "checked")
        return [share(*pair, among) for pair in pairs]

    table, ratios = [], []
    for row in rows:
        ours, columns = row["seconds"] / row["steps"], ["not run"] * 3
        if row.get("samples"):
            theirs = row["jericho_microseconds"] / row["samples"] / 1e6
            cached = row["hash_seconds"] + theirs * row["worlds"] / row["steps"]
            ratios.append((theirs / ours, cached / ours, ours / row["bare_seconds"]))
            columns = [f"{theirs:.2f}", f"{theirs / ours:.0f}x", f"{cached / ours:.0f}x"]
        table.append(
            [
                row["game"],
                f"{row['steps']:,}",
                f"{1 / ours:,.0f}",
                *columns,
                f"{ours / row['bare_seconds']:.1f}x",
                *shares([row]),
            ]
        )
    means = [
        f"{geometric_mean(column):.{digits}f}x"
        for column, digits in zip(zip(*ratios, strict=True), (0, 0, 1), strict=False)
    ]
    table.append(["**all**", "", "", "", *(means or [""] * 3), *shares(rows)])
    header = ["Game", "Steps", "Steps/s", "Jericho s/state", "Over Jericho", "Over cached Jericho", "Time over bare"]
    print_table([*header, "Recall", "Recall of write logs", "Precision"], table)


if __name__ == "__main__":
    settings = tyro.cli(Settings, description=__doc__)
    report(record(settings.out, settings.games, partial(measure, settings)))
