"""Tells a story's own variables and properties from the scratch space of its parser."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.actions.dispatch import Stage
from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.grammar import is_typable, names_things
from abstract_play.games.machine.interpreter import Reply

# A byte that commands change in this many ways, with no other effect, is scratch.
SCRATCH_AFTER = 4
# A parser declares its variables together, so a short gap between two of them holds more of the same.
_LONGEST_GAP = 24


def changed_bytes(watched: NDArray[np.uint8], before: NDArray[np.uint8], after: bytes) -> list[int]:
    """The addresses at which watched bits differ. All three have the length of the story's RAM."""
    return ((np.frombuffer(after, np.uint8) ^ before) & watched != 0).nonzero()[0].tolist()


class Variables(NamedTuple):
    """Masks of the RAM: the world, with the properties and global variables that the parser does not write to."""

    possible: NDArray[np.uint8]
    likely: NDArray[np.uint8]  # Also without those that lie among the parser's own, or outside the objects' tables.


def find_variables(game: Game, stage: Stage) -> Variables:
    """Finds them by commands that change nothing else."""
    story, objects = game.story, game.objects
    watched = np.zeros(story.static, np.uint8)
    for properties in objects.properties:
        for value in properties.values():
            watched[value.start : value.stop] = 255
    kept = watched * story.is_infocom | game.world_mask  # Infocom's parser names a minor thing by a property.
    watched[story.globals : story.globals + 480] = 255
    common = watched.copy()
    if not story.is_infocom:  # Inform keeps further properties after the objects' tables.
        watched[objects.end : story.globals] = 255
    view = game.view(game.judge(Reply(stage.snapshot, ""), 0))
    before = np.frombuffer(view.snapshot.ram, np.uint8)
    trials = [
        (command, game.effect(view, reply), changed_bytes(watched, before, game.prober.ram()))
        for command in _exercises(game, view, [*stage.props])
        if (reply := game.attempt(view, command)) is not None
    ]
    # What nearly any command does, as when a scene plays out or a parser marks an object, is no effect of its own.
    idle = {None, *(game.effect(view, game.attempt(view, command)) for command in ("wait", "inventory"))}
    idle.update(effect for effect, _ in Counter(effect for _, effect, _ in trials).most_common(1))
    writers: dict[int, set[str]] = defaultdict(set)
    for command, effect, addresses in trials:
        for address in addresses if effect in idle else ():
            writers[address].add(command)
    scratch = sorted(address for address, commands in writers.items() if len(commands) > 2)
    watched[scratch] = watched[objects.start : objects.end] = 0
    possible = watched | kept
    in_globals = [address - (address - story.globals) % 2 for address in scratch if 0 <= address - story.globals < 480]
    for first, second in pairwise([*in_globals, *in_globals[-1:]]):
        watched[first : (second if second - first <= _LONGEST_GAP else first) + 2] = 0
    return Variables(possible, watched & common | game.world_mask)


def _exercises(game: Game, view: View, props: list[str]) -> list[str]:
    """Commands that take the parser down many of its paths, with things in sight and words that are not."""
    story = game.story
    nouns = [word.text for word in story.words.values() if names_things(story, word) and is_typable(word.text)]
    seen = [noun for noun in nouns if len(noun) > 3 and noun in (view.look + view.inventory).lower()][:3]
    fillers = [*seen, "me", "north", "all", "7", "it", *nouns[:: max(1, len(nouns) // 3)]]
    commands = ["", "zqxj", "look", "inventory", "take", "drop", "open"]
    for index, template in enumerate(template for template in game.templates if not template.synonym):
        for shift in range(len(template.slots) + 1):
            commands.append(template.text.format(*(fillers[(index + shift + n) % len(fillers)] for n in (0, 2))))
        if props:
            commands.append(template.text.format(*(props[(index + n) % len(props)] for n in (0, 1))))
    for filler in (*props, *fillers):
        commands += [f"{filler}, north", f"examine {filler}", f"ask me about {filler}", f"examine me and {filler}"]
    return list(dict.fromkeys(commands))
