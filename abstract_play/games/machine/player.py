"""Finds the first prompt that takes commands, and the object that is the player."""

from abstract_play.games.machine.emulator import Emulator
from abstract_play.games.machine.interpreter import Interpreter
from abstract_play.games.machine.objects import ObjectTable
from abstract_play.games.machine.snapshot import Snapshot
from abstract_play.games.machine.story import Story, word_at

_KEYS, _ANSWERS = (" ", "", "n", "1", "y", "q"), ("", "no", "yes", "1", "new", "start", "begin", "male", "pat")
_MOST_PROMPTS = 150
_SELF = ("(self object)", "yourself", "you", "me", "myself", "player", "self", "cretin")


def first_prompt(interpreter: Interpreter, opening: Snapshot) -> Snapshot:
    """Searches past title pages and questions, depth first. Failing that, it returns the opening."""
    pending, seen = [opening], set()
    for _ in range(_MOST_PROMPTS):
        if not pending:
            break
        snapshot = pending.pop()
        if interpreter.takes_commands(snapshot):
            return snapshot
        replies = (interpreter.play(snapshot, answer) for answer in (_KEYS if snapshot.wants_key else _ANSWERS))
        fresh = []
        for reply in replies:
            if reply and not reply.quit and (place := (reply.snapshot.pc, reply.snapshot.sp, reply.text)) not in seen:
                seen.add(place)
                fresh.append(reply.snapshot)
        pending += reversed(fresh)
    return opening


def find_player(
    story: Story, objects: ObjectTable, interpreter: Interpreter, scratch: Emulator, start: Snapshot
) -> int:
    """The object whose contents `inventory` lists, or else one that is named as players are. 0 if there is none."""
    variables = [word_at(start.ram, at) for at in range(story.globals, min(story.globals + 480, story.static - 1), 2)]
    numbers = range(1, objects.count + 1)
    suspects = [n for n in dict.fromkeys([*variables, *numbers]) if n in numbers and objects.parent(start.ram, n)]
    named = [n for name in _SELF for n in (*suspects, *numbers) if objects.short_names[n].lower() == name]
    props = [n for n in numbers if objects.nouns[n] and not objects.children(start.ram, n)]
    usual = interpreter.ask(start, interpreter.inventory)

    def inventory_with(prop: int, holder: int) -> str:
        scratch.restore(start)
        scratch.lib.teleport_obj(prop, holder)
        return interpreter.ask(start._replace(ram=scratch.ram()), interpreter.inventory, on_frotz=False)

    def shows(prop: int, holder: int) -> bool:
        return inventory_with(prop, holder) != usual

    # The player may be among the props, and moving the player anywhere changes the reply.
    sample = props[len(props) // 2 :][:: max(1, len(props) // 8)]
    sample = [prop for prop in sample if not all(shows(prop, other) for other in props[-3:] if other != prop)]
    for suspect in [*(n for n in named if n in suspects), *suspects[:200]]:
        holders = objects.ancestors(start.ram, suspect)
        for prop in sample:
            is_apart = prop != suspect and suspect not in objects.ancestors(start.ram, prop)
            # A bag in the player's hands shows the prop too, but so does its holder.
            if is_apart and shows(prop, suspect) and inventory_with(prop, holders[0])[:200] == usual[:200]:
                return suspect
    return next(iter(named), 0)
