"""How many steps of each walkthrough an action set can take, from a cold start.

A step is covered if an offered command leaves the same world: each object's parent and attributes, the special RAM,
the score and the ending. Where the step does no more to those than waiting does, the story's variables and properties
must match too, and a step that changes none of them is covered for every action set.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from actions_common import PAPER_GAMES, RESULTS, Yardstick, print_table, record, walkthrough_states
from jericho.util import unabbreviate
from numpy.typing import NDArray

from abstract_play import TextGame
from abstract_play.games.actions.screen import screen_of
from abstract_play.games.state import GameState

SETS = ("jericho", "fast", "extended")


@dataclass(frozen=True)
class Settings:
    games: tuple[str, ...] = PAPER_GAMES
    out: Path = RESULTS / "action_coverage.jsonl"
    """Games that this file has are not measured again."""


def jericho_commands(yardstick: Yardstick, state: GameState, goal: str) -> Iterator[str]:
    """Jericho's valid commands. The candidates nearest to `goal` are searched first, so that a hit ends the search."""
    jericho, wanted = yardstick.env, {word[:4] for word in unabbreviate(goal).split()}
    yardstick.go_to(state)
    with yardstick.limited(5):
        names = jericho._score_object_names(jericho._identify_interactive_objects(use_object_tree=True))
    candidates = jericho.act_gen.generate_actions(names)
    candidates.sort(key=lambda command: len(wanted ^ {word[:4] for word in command.split()}))
    for batch in (candidates[:10], candidates[10:300], candidates[300:]):
        yardstick.go_to(state)
        with yardstick.limited(30):
            effects = jericho._filter_candidate_actions(batch, use_ctypes=True) if batch else {}
        yield from (command for commands in effects.values() for command in commands[:3])


def covering_sets(
    yardstick: Yardstick, variables: NDArray[np.uint8], state: GameState, goal: str, offers: dict[str, Iterable[str]]
) -> list[str]:
    def result(command: str | None) -> tuple[object, NDArray[np.uint8]]:
        return yardstick.outcome(state, command), yardstick.env._get_ram()

    (world, ram), (unchanged, before), (waited, timers) = result(goal), result(None), result("wait")
    is_quiet = world in (unchanged, waited, result("inventory")[0])
    watched = variables * (before == timers) * is_quiet
    if is_quiet and not ((ram ^ before) & watched).any():
        return list(offers)

    def matches(command: str) -> bool:
        other_world, other_ram = result(command)
        return other_world == world and not ((other_ram ^ ram) & watched).any()

    # Jericho offers nothing for the sake of a variable, so its whole search would be wasted.
    return [
        name
        for name, commands in offers.items()
        if not (name == "jericho" and world == unchanged) and any(map(matches, commands))
    ]


def measure(name: str) -> dict[str, Any]:
    yardstick = Yardstick(name)
    envs = {"fast": TextGame(name, "fast"), "extended": TextGame(name, "extended")}
    variables = screen_of(yardstick.game).variables.likely
    steps = walkthrough_states(envs["fast"], yardstick)
    covered: Counter[str] = Counter()
    missed = []
    for number, (state, goal) in enumerate(steps):
        offers: dict[str, Iterable[str]] = {key: env.set_state(state)[1]["valid_actions"] for key, env in envs.items()}
        offers["jericho"] = jericho_commands(yardstick, state, goal)
        covered.update(sets := covering_sets(yardstick, variables, state, goal, offers))
        missed += [] if "extended" in sets else [number]
    return {"steps": len(steps), **{key: covered[key] for key in SETS}, "extended_missed_steps": missed}


if __name__ == "__main__":
    settings = tyro.cli(Settings, description=__doc__)
    rows = record(settings.out, settings.games, measure)
    rows.append({"game": "**all**", **{key: sum(row[key] for row in rows) for key in ("steps", *SETS)}})
    print_table(
        ["Game", "Steps", *(f"`{key}`" for key in SETS)],
        [[row["game"], row["steps"], *(f"{row[key] / row['steps']:.1%}" for key in SETS)] for row in rows],
    )
