"""Tells a story's own variables and properties from the scratch space of its parser."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from abstract_play.games.machine.game import Game, View
from abstract_play.games.machine.grammar import is_typable, names_things
from abstract_play.games.machine.interpreter import Reply

# A byte that commands change in this many ways, with no other effect, is scratch.
SCRATCH_AFTER = 4
# A parser declares its variables together, so a short gap between two of them holds more of the same.
_LONGEST_GAP = 24


def changed_bytes(watched: NDArray[np.uint8], before: NDArray[np.uint8], after: bytes) -> list[int]:
    """The addresses at which watched bits differ. All three have the length of the story's RAM."""
    return ((np.frombuffer(after, np.uint8) ^ before) & watched).nonzero()[0].tolist()


def find_variables(game: Game) -> NDArray[np.uint8]:
    """A mask of the RAM: objects, properties and global variables, less those that the parser writes to."""
    story, objects = game.story, game.objects
    watched = np.zeros(story.static, np.uint8)
    watched[story.globals : story.globals + 480] = 255
    for properties in objects.properties:
        for value in properties.values():
            watched[value.start : value.stop] = 255
    view = game.view(game.judge(Reply(game.first, ""), 0))
    before = np.frombuffer(view.snapshot.ram, np.uint8)
    trials = [
        (command, game.effect(view, reply), changed_bytes(watched, before, game.prober.ram()))
        for command in _exercises(game, view)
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
    watched[scratch] = 0
    in_globals = [address - (address - story.globals) % 2 for address in scratch if 0 <= address - story.globals < 480]
    for first, second in pairwise([*in_globals, *in_globals[-1:]]):
        watched[first : (second if second - first <= _LONGEST_GAP else first) + 2] = 0
    watched[objects.start : objects.end] = game.meter.mask.ravel()
    return watched


def _exercises(game: Game, view: View) -> list[str]:
    """Commands that take the parser down many of its paths, with things in sight and words that are not."""
    story = game.story
    nouns = [word.text for word in story.words.values() if names_things(story, word) and is_typable(word.text)]
    seen = [noun for noun in nouns if len(noun) > 3 and noun in (view.look + view.inventory).lower()][:3]
    fillers = [*seen, "me", "north", "all", "7", "it", *nouns[:: max(1, len(nouns) // 3)]]
    commands = ["", "zqxj", "look", "inventory", "take", "drop", "open"]
    for index, template in enumerate(template for template in game.templates if not template.synonym):
        for shift in range(len(template.slots) + 1):
            commands.append(template.text.format(*(fillers[(index + shift + n) % len(fillers)] for n in (0, 2))))
    for filler in fillers:
        commands += [f"{filler}, north", f"examine {filler}", f"ask me about {filler}", f"examine me and {filler}"]
    return list(dict.fromkeys(commands))
