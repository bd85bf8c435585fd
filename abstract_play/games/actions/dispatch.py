"""Finds, by experiment, the call with which a story carries out a parsed command, and where it keeps the command."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice, permutations
from typing import NamedTuple

from jericho.util import clean, recognized

from abstract_play.games.actions.phrases import FILLER, noun_phrases
from abstract_play.games.machine.game import Game
from abstract_play.games.machine.grammar import Slot, Template, is_typable
from abstract_play.games.machine.layout import TRAPPED, UNCHANGED
from abstract_play.games.machine.probes import ENDING, NOUN, TOOK
from abstract_play.games.machine.screening import OF_ACTION, OF_NOUN, OF_SECOND, OF_VERB
from abstract_play.games.machine.snapshot import Snapshot

_PROPS, _MOST_PROPS_TRIED, _TEMPLATES, _MOST_CALLS_TRIED, _MOST_PLACES = 3, 16, 10, 120, 64
_MOST_STAGES = 3
# A story may open with a scene in which commands do not work as usual.
_OPENING_MOVES = ("wait", "turn on light", "stand", "out", "north", "south", "east", "west", "up", "down") * 3


class Stage(NamedTuple):
    """A state in which the player can name a few objects."""

    snapshot: Snapshot
    props: dict[str, int]  # phrase -> object


class Dispatch(NamedTuple):
    """A place is a global variable's address, or minus the number of one of the call's local variables."""

    trap: int  # the call's return address
    places: list[tuple[int, int]]  # each with its role
    copies: Sequence[tuple[int, int]] = ()  # the places that hold a role while or after the action runs
    instructions: int = 0  # in an action, on average
    alive: int = 0  # the attributes that make an object a creature to Inform's parser
    fetches: bool = True  # False if the parser says "(Taken)" when it picks up what a command needs
    absent: int = 0  # the object that Infocom's later parsers give for anything that is not here


class _Example(NamedTuple):
    command: str
    values: tuple[int, int, int, int]  # by role


def naming_pattern(game: Game) -> str:
    """A command that only needs its thing to be in sight."""
    plain = [t.text for t in game.templates if t.slots in ((Slot.THING,), (Slot.MANY,))]
    return next((text for text in ("examine {}", "x {}", "look at {}") if text in plain), "examine {}")


def find_dispatch(game: Game) -> tuple[Dispatch | None, Stage]:
    """Also returns the stage that it was found on, and tells the sandbox."""
    stages = _stages(game)
    first = next(stages, Stage(game.first, {}))
    for stage in islice((stage for stage in chain([first], stages) if len(stage.props) > 1), _MOST_STAGES):
        if dispatch := _calibrate(game, stage):
            return dispatch, stage
    return None, first


def _stages(game: Game) -> Iterator[Stage]:
    snapshot = game.first
    for index, move in enumerate(_OPENING_MOVES if any(t.action >= 0 for t in game.templates) else ()):
        if index % 6 == 0 and game.interpreter.takes_commands(snapshot):
            yield _with_props(game, snapshot)
        if game.sandbox.play(snapshot, move) <= UNCHANGED:
            snapshot = game.sandbox.snapshot(snapshot.prompt)


def _chosen(game: Game, snapshot: Snapshot, phrase: str) -> dict[int, int]:
    """The global variables after a thing is named, where the parser leaves the object. Empty if it was refused."""
    reply = game.interpreter.ask(snapshot, naming_pattern(game).format(phrase), on_frotz=False)
    is_understood = "do you mean" not in reply and recognized(clean(reply))
    return game.sandbox.variables() if is_understood else {}


def _with_props(game: Game, snapshot: Snapshot) -> Stage:
    """Puts objects in the player's hands or, where they have no words, takes those that the room's text names."""
    objects, player, props = game.objects, game.rules.player, dict[str, int]()
    owners = Counter(word.text for words in objects.nouns for word in set(words))
    loose = [
        (names[0], number)
        for number, words in enumerate(objects.nouns)
        if (names := [w.text for w in words if owners[w.text] == 1 and is_typable(w.text) and w.text not in FILLER])
        and not objects.children(snapshot.ram, number)
        and number != player
    ]
    loose = loose[len(loose) // 3 :]  # The library's own objects, such as the compass, come first.
    for phrase, number in loose[:: max(1, len(loose) // _MOST_PROPS_TRIED)] if player else ():
        game.prober.restore(snapshot)
        game.prober.lib.teleport_obj(number, player)
        holding = snapshot._replace(ram=game.prober.ram())
        if len(props) < _PROPS and number in _chosen(game, holding, phrase).values():
            snapshot, props[phrase] = holding, number
    if len(props) < _PROPS:
        places = [at for at, word in _chosen(game, snapshot, "me").items() if word == player]
        text = game.interpreter.ask(snapshot, game.interpreter.look) + game.interpreter.ask(snapshot, "inventory")
        for phrase in noun_phrases(game.story, text)[:_MOST_PROPS_TRIED]:
            words = _chosen(game, snapshot, phrase)
            votes = Counter(words[at] for at in places if words and 0 < words[at] != player)
            if votes and len(props) < _PROPS and (number := votes.most_common(1)[0][0]) not in props.values():
                props[phrase] = number
    return Stage(snapshot, props | ({"me": player} if player and len(props) == 1 else {}))


def _examples(game: Game, stage: Stage, slots: int) -> list[_Example]:
    def is_plain(template: Template) -> bool:
        is_special = any(slot & (Slot.CREATURE | Slot.TOPIC | Slot.SCOPE) for slot in template.slots)
        return len(template.slots) == slots and template.action >= 0 and not (is_special or template.is_reversed)

    # A text with several actions could mean any of them.
    texts = Counter(text for text, _ in {(template.text, template.action) for template in game.templates})
    templates = [t for t in game.templates if is_plain(t) and not t.synonym and texts[t.text] == 1]
    examples = []
    for template, pair in zip(templates[:_TEMPLATES], cycle(permutations(stage.props, 2))):
        numbers = stage.props[pair[0]], stage.props[pair[1]] * (slots == 2)
        examples.append(_Example(template.text.format(*pair), (template.action, *numbers, verb_of(game, template))))
    return examples


def verb_of(game: Game, template: Template) -> int:
    """The address of its verb in the dictionary."""
    word = game.story.lookup(template.text.split()[0])
    return word.address if word else 0


def _places(reached: dict[_Example, dict[int, int]]) -> list[tuple[int, int]]:
    """The variables that hold the value of a role in most of the examples, each after its role."""
    places = []
    for role in (OF_ACTION, OF_NOUN, OF_SECOND, OF_VERB):
        cases = [(example.values[role], words) for example, words in reached.items() if example.values[role]]
        holding = Counter(at for value, words in cases for at, word in words.items() if word == value)
        if len({value for value, _ in cases}) > 1:
            places += [(role, at) for at, count in holding.most_common() if count >= 0.75 * len(cases)]
    return places


def _holds(game: Game, stage: Stage, trap: int, example: _Example) -> bool:
    """Whether the first call from there has the action and the noun."""
    is_reached = game.sandbox.play(stage.snapshot, example.command, trap) == TRAPPED
    return is_reached and {*example.values[:2]} <= {*game.sandbox.words_at_trap().values()}


def _calibrate(game: Game, stage: Stage) -> Dispatch | None:
    sandbox, singles, pairs = game.sandbox, _examples(game, stage, 1), _examples(game, stage, 2)
    votes = Counter[int]()  # In the order of the calls.
    for command, values in pairs or singles:
        votes.update(sandbox.calls_holding(stage.snapshot, command, [value for value in values[2::-1] if value]))
    likely = (trap for trap, count in votes.items() if 2 * count >= max(votes.values()))
    for trap in islice(likely, _MOST_CALLS_TRIED):
        if not any(_holds(game, stage, trap, example) for example in singles[:2]):
            continue
        reached = {
            example: sandbox.words_at_trap()
            for example in singles + pairs
            if sandbox.play(stage.snapshot, example.command, trap) == TRAPPED
        }
        places = _places(reached)
        surest = dict(places[::-1])
        is_whole = surest.keys() >= {OF_ACTION, OF_NOUN, *[OF_SECOND] * bool(pairs)} and len(places) <= _MOST_PLACES
        if is_whole and (dispatch := _verified(game, stage, Dispatch(trap, places), list(reached))):
            sandbox.dispatch[:] = trap, surest[OF_NOUN], surest[OF_ACTION]
            if game.story.is_infocom:
                return dispatch._replace(fetches=_fetches(game, stage), absent=_absent(game, stage))
            return dispatch._replace(alive=_alive(game, stage))
    return None


def _verified(game: Game, stage: Stage, dispatch: Dispatch, examples: list[_Example]) -> Dispatch | None:
    """None unless most actions, written into another command's call, print what their own commands do."""
    sandbox, base = game.sandbox, naming_pattern(game).format(next(iter(stage.props)))
    agreed, spent, afterwards, midway = 0, 0, {}, {}
    for example in examples:
        if sandbox.play(stage.snapshot, base, dispatch.trap) != TRAPPED:
            return None
        text, instructions = sandbox.finish_call(words := {at: example.values[role] for role, at in dispatch.places})
        afterwards[example], spent = sandbox.variables(), spent + instructions
        sandbox.play(stage.snapshot, base, dispatch.trap)
        sandbox.finish_call(words, instructions * 2 // 3)
        midway[example] = sandbox.variables()
        sandbox.play(stage.snapshot, example.command)
        agreed += bool(text.strip()) and text.strip()[:24] in sandbox.reply()
    copies = _places(afterwards)
    # Some of Infocom's stories keep a thing in a global variable only while the action runs.
    in_globals = {role for role, at in (*dispatch.places, *copies) if at > 0}
    copies += [(role, at) for role, at in _places(midway) if role in {OF_NOUN, OF_SECOND} - in_globals]
    found = dispatch._replace(copies=copies, instructions=spent // len(examples))
    return found if agreed >= 0.7 * len(examples) > 2 else None


def _alive(game: Game, stage: Stage) -> int:
    objects = game.objects
    # One template that addresses a creature, and one that only names it.
    patterns = {
        t.slots: t.text for t in game.templates[::-1] if t.slots in ((Slot.CREATURE,), (Slot.CREATURE, Slot.TOPIC))
    }
    for phrase, number in stage.props.items():
        commands, at = (
            [text.format(phrase, phrase) for text in patterns.values()],
            objects.start + (number - 1) * objects.entry_bytes,
        )

        def passes(attributes: int, commands: list[str] = commands, at: int = at) -> bool:
            ram = stage.snapshot.ram
            ram = ram[:at] + attributes.to_bytes(objects.attribute_bytes) + ram[at + objects.attribute_bytes :]
            return TRAPPED in game.sandbox.sweep(stage.snapshot._replace(ram=ram), commands, True)[:, ENDING]

        if number <= objects.count and not passes(own := objects.attributes(stage.snapshot.ram, number)):
            return sum(1 << bit for bit in range(8 * objects.attribute_bytes) if passes(own | 1 << bit))
    return 0


def _fetches(game: Game, stage: Stage) -> bool:
    nouns = [(words[0].text, number) for number, words in enumerate(game.objects.nouns) if words]
    patterns = [t.text for t in game.templates if len(t.slots) == 1 and Slot.HELD in t.slots[0] and not t.synonym]
    for noun, number in nouns[:: max(1, len(nouns) // _MOST_PROPS_TRIED)]:
        game.prober.restore(stage.snapshot)
        game.prober.lib.teleport_obj(number, game.room(stage.snapshot.ram))
        lying = stage.snapshot._replace(ram=game.prober.ram())
        if game.sandbox.sweep(lying, [pattern.format(noun) for pattern in patterns])[:, TOOK].any():
            return False
    return True


def _absent(game: Game, stage: Stage) -> int:
    nouns = [words[0].text for words in game.objects.nouns if words and is_typable(words[0].text)]
    commands = [naming_pattern(game).format(noun) for noun in nouns[:: max(1, len(nouns) // 12)]]
    results = game.sandbox.sweep(stage.snapshot, commands, True)
    found = Counter(results[results[:, ENDING] == TRAPPED, NOUN].tolist())
    return next((number for number, count in found.items() if count > max(2, len(commands) // 3)), 0)
