"""Runs each action on each thing without the parser, and sorts those that change something into classes.

Pairs are too many, so each thing first takes each side against one partner. Things whose runs read the other side at
the same instructions are alike in what they can ask of it, and one of each such group meets every thing. So do all of a
small group, and any thing that has a part in a change of the world. And where the story compares one side with a thing
in sight, as a lock does with its key, that thing takes that side. Each thing also meets the one that holds it.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from abstract_play.games.machine import layout, memo, probes, tables, zmachine
from abstract_play.games.machine.layout import (
    COUNTER,
    FP,
    LOOPED,
    MAX_INSTRUCTIONS,
    NATIVE,
    QUIET,
    RANDOM,
    RETURNED,
    SITE_BITS,
    SP,
    SPEECH,
    STACK_WORDS,
    STATIC,
    TRAP,
    TRAPPED,
    Machine,
)
from abstract_play.games.machine.probes import (
    CHANGES,
    COLUMNS,
    MARKS,
    MOST_CHANGES,
    NOUN,
    OBJECTS,
    VARIABLES,
    compare,
    end_at_return,
    load,
    mix,
    restore,
    run,
    type_line,
)
from abstract_play.games.machine.tables import OPTIONS, Numbers, as_int, compiled
from abstract_play.games.machine.zmachine import write
from abstract_play.support.numba_cache import cached

MOST_THINGS, MOST_CLASSES, MEMBERS, MOST_LEADS = 62, 512, 6, 512
PLAIN_THING = 62  # An object that is not in sight. It shows what the usual reply is, when few things are.
NOBODY = 63  # In a slot that is empty, or holds "all" or a topic.
# A row of `actions`. HELD, ALIVE and MANY have a bit for each such slot. SPOKEN is 1 + the slot of a listener.
ACTION, SLOTS, HELD, ALIVE, SPOKEN, VERB, MANY = range(7)
# The roles of `places`.
OF_ACTION, OF_NOUN, OF_SECOND, OF_VERB = range(4)
_SCRATCH_AFTER = 8  # A variable that takes part in this many classes tells nothing more.
_SMALL_GROUP = 2

# A candidate is `action << 12 | first << 6 | second`, of indices.
type Screen = Any
SCREEN = np.dtype(
    [
        ("objects", np.int64, 2),
        ("globals", np.int64),
        ("trap", np.int64),
        ("fuel", np.int64),  # an action that runs longer is left to the whole command
        ("take", np.int64),  # the row of `actions` that picks a thing up, or -1
        ("fetches", np.int64),  # whether the parser picks up what must be in hand, without saying "(Taken)"
        ("is_dear", np.int64),  # whether the story's actions take so long that fewer pairs must do
        ("place_count", np.int64),
        ("places", np.int64, (64, 2)),  # a role, and where the story keeps it
        ("things", np.int64, (64, COLUMNS)),  # rows of `sweep`, with what the parser changed to name each
        ("parents", np.int64, 64),
        ("player", np.int64),
        ("lifeless", np.int64),  # a bit for each thing that the parser refuses as a creature
        ("takings", np.int64, (64, MOST_CHANGES + 1)),  # what picking each up changes
        ("took", np.int64, 64),  # and the hash of that
        ("result", np.int64, COLUMNS),
        ("reads", np.int64, (2, 64)),  # by side and thing: a hash of where its runs have read the other side
        ("pair_reads", np.int64, (64, 64, 2)),  # the same for each pair
        ("hints", np.int64, (2, 64)),  # by side and partner: a bit for each thing that the story looked for there
        ("changes", np.int64, (64, 64)),  # by pair: a hash of what it did to the world, or 0
        ("voices", np.int64, 64),
        ("tried", np.int64, 64),
        ("tallies", np.int64, (2, 64)),  # by side and partner: a sum of the hashes of changes to objects
        ("uses", np.uint8, 2**16),
        ("muted", np.int64, 2**16),
        ("muted_count", np.int64),
        ("class_count", np.int64),
        ("signatures", np.int64, MOST_CLASSES),
        ("members", np.int64, (MOST_CLASSES, MEMBERS + 1)),  # candidates or -1, and whether only variables changed
        ("lead_count", np.int64),
        ("leads", np.int64, (MOST_LEADS, 2)),  # candidates that need "all" or a topic, and their hashes
    ],
    align=True,
)


@compiled
def _patch(m: Machine, changes: Numbers, at: int) -> None:
    while changes[at]:
        write(m, changes[at] >> 8, changes[at] & 255, 1)
        at += 1


@compiled
def _act(m: Machine, s: Screen, action: Numbers, first: int, second: int, fetched: int) -> int:
    """Runs one action, and leaves its changes in `result`. `fetched` has a bit for each thing to pick up first."""
    noun, other = s.things[first, NOUN], s.things[second, NOUN]
    for side in range(2):
        thing = second if side else first
        _patch(m, s.things[thing], CHANGES)
        if fetched >> side & 1:
            _patch(m, s.takings[thing], 0)
    for index in range(s.place_count):
        role, place = s.places[index, 0], s.places[index, 1]
        value = (
            action[ACTION]
            if role == OF_ACTION
            else noun
            if role == OF_NOUN
            else other
            if role == OF_SECOND
            else action[VERB]
        )
        if place < 0:
            m.stack[m.registers[FP] + place & 2047] = value
        else:
            write(m, place, value, 2)
    status = run(m, s.fuel)
    compare(m, s.objects, s.result)
    if status == LOOPED:  # Native code stops a little later.
        m.sites[:] = m.met[:] = s.result[: CHANGES + 1] = 0
    return status


@compiled
def _reset(m: Machine, status: int) -> None:
    restore(m, m.saved_registers[FP] + 4 if status == RETURNED else STACK_WORDS)


@compiled
def _mute(m: Machine, s: Screen, at: int) -> None:
    if m.watched[at] and not m.world[at]:
        s.muted[s.muted_count], m.watched[at] = at, 0
        s.muted_count += 1


@compiled
def _try(m: Machine, s: Screen, actions: Numbers, index: int, first: int, second: int) -> None:
    """Runs a candidate, and files it by what it changed."""
    action, result, fetched = actions[index], s.result, 0
    for side in range(2):
        thing = second if side else first
        fetched |= as_int(action[HELD] >> side & 1 != 0 and s.takings[thing, 0] != 0) << side
    s.tried[first] |= 1 << second
    s.changes[first, second] = 0
    is_refused = action[ALIVE] & (s.lifeless >> first & 1 | (s.lifeless >> second & 1) << 1)
    if first == second != NOBODY or is_refused or (fetched and not s.fetches):
        return
    status = _act(m, s, action, first, second, fetched)
    # Other random numbers can make the rest of the turn go another way.
    drawn = m.registers[RANDOM] + m.registers[COUNTER] - m.saved_registers[RANDOM] - m.saved_registers[COUNTER]
    drawn *= status == RETURNED
    _reset(m, status)
    if status == RETURNED and not (result[OBJECTS] or result[MARKS] or result[VARIABLES] or drawn):
        return
    if not fetched or result[OBJECTS] != s.took[second if fetched == 2 else first]:
        s.changes[first, second] = result[OBJECTS] ^ result[MARKS] ^ status ^ RETURNED
        at = CHANGES
        while result[at] and not s.is_dear:  # A property counts here, and a global variable does not.
            s.changes[first, second] += result[at] * (not 0 <= (result[at] >> 8) - s.globals < 480)
            at += 1
    s.tallies[0, second] += result[OBJECTS]
    s.tallies[1, first] += result[OBJECTS]
    signature = mix(mix(mix(mix(status, result[OBJECTS]), result[MARKS]), result[VARIABLES]), drawn)
    found = 0
    while found < s.class_count and s.signatures[found] != signature:
        found += 1
    if found == MOST_CLASSES:
        return
    if found == s.class_count:
        s.class_count, s.signatures[found], s.members[found, :] = found + 1, signature, -1
        s.members[found, MEMBERS] = status == RETURNED and not (result[OBJECTS] or result[MARKS])
        at = CHANGES
        while result[at]:
            s.uses[result[at] >> 8] += 1
            if s.uses[result[at] >> 8] == _SCRATCH_AFTER:
                _mute(m, s, result[at] >> 8)
            at += 1
    members, count = s.members[found], 0
    while count < MEMBERS and members[count] >= 0:
        count += 1
    if count < MEMBERS and (count < 2 or members[count - 2] >> 12 != index):
        members[count] = index << 12 | first << 6 | second


@compiled
def _lead(s: Screen, candidate: int, digest: int) -> None:
    for index in range(s.lead_count if digest else 0):
        if s.leads[index, 1] == digest:
            return
    if s.lead_count < MOST_LEADS:
        s.leads[s.lead_count, 0], s.leads[s.lead_count, 1] = candidate, digest
        s.lead_count += 1


@compiled
def _leads_for_all(s: Screen, index: int, slots: int, side: int, count: int) -> None:
    """Where single things have an effect on this side, "all" may have another."""
    tallies = s.tallies[side]
    for other in range(64):
        # "all" leaves out the thing that it is thrown at, so one in hand matters even if any thing would do.
        is_left_out = (
            other < count
            and (tallies[0] != 0 or tallies[1] != 0)
            and s.changes[0, 1] != 0
            and s.parents[other] == s.player
        )
        if tallies[other] or is_left_out:
            pair = other << 6 | NOBODY if side else NOBODY << 6 | other
            _lead(s, index << 12 | pair, mix(tallies[other] + other * is_left_out, slots))


@compiled
def _meet(m: Machine, s: Screen, actions: Numbers, index: int, first: int, second: int) -> None:
    """Runs a pair, unless it has been run, and notes what the story asked of each."""
    if not s.tried[first] >> second & 1:
        m.sites[:] = m.met[:] = 0
        _try(m, s, actions, index, first, second)
        s.pair_reads[first, second, 0], s.pair_reads[first, second, 1] = m.sites[1], m.sites[0]
        s.hints[0, second] |= m.met[0]
        s.hints[1, first] |= m.met[1]


@compiled
def _meet_all(m: Machine, s: Screen, actions: Numbers, index: int, count: int, side: int, thing: int) -> None:
    """Runs a thing on one side against every other, and refines what is known of those."""
    for other in range(count):
        _meet(m, s, actions, index, other if side else thing, thing if side else other)
    if side == 0:
        for other in range(count):
            # A thing cannot meet itself, and takes after its neighbour.
            like = other if other != thing else (other + 1) % count
            s.reads[1, other] = mix(s.reads[1, other], s.pair_reads[thing, like, 1])


@compiled
def _represents(s: Screen, side: int, thing: int, count: int) -> bool:
    earlier = alike = 0
    for other in range(count):
        alike += s.reads[side, other] == s.reads[side, thing]
        earlier += other < thing and s.reads[side, other] == s.reads[side, thing]
    if s.is_dear:  # A run that has read the other side less than the partner's has most likely been refused sooner.
        own = s.pair_reads[0, thing, 1] if side else s.pair_reads[thing, 0, 0]
        return earlier == 0 and own >> SITE_BITS >= s.pair_reads[0, 1, side] >> SITE_BITS
    return earlier == 0 or (alike <= _SMALL_GROUP and s.reads[side, thing] != 0)


@compiled
def _has_part(s: Screen, side: int, thing: int, count: int) -> bool:
    """Whether a change has come about with this thing, that would not with the partner in its place."""
    for other in range(count):
        first, second = (other, thing) if side else (thing, other)
        if s.tried[first] >> second & 1 and s.changes[first, second]:
            a, b = (other, as_int(other == 0)) if side else (as_int(other == 0), other)
            if (
                thing == as_int(other == 0)
                or not s.tried[a] >> b & 1
                or (side and s.changes[a, b] != s.changes[first, second])
            ):
                return True
            # What happens to a first thing names it, so only another way of happening counts.
            is_alike = s.pair_reads[a, b, 0] == s.pair_reads[first, second, 0] and s.changes[a, b] != 0
            if not (side or is_alike):
                return True
    return False


@compiled
def _pairs(m: Machine, s: Screen, actions: Numbers, index: int, count: int) -> None:
    """The partner is thing 0, which is in hand if any is. Its own is thing 1."""
    for thing in range(count if actions[index, ALIVE] else 0):  # Creatures are few, and the partner may be none.
        _meet_all(m, s, actions, index, count, 0, thing)
    _meet_all(m, s, actions, index, count, 1, 0)
    s.reads[1, :] = 0
    _meet_all(m, s, actions, index, count, 0, 0)
    for thing in range(count):
        s.reads[0, thing] = s.pair_reads[thing, as_int(thing == 0), 0]
        s.hints[1, thing] |= m.thing_bits[s.parents[thing] & 2047]
    for side in range(2):
        for thing in range(1, count):
            if _represents(s, side, thing, count):
                _meet_all(m, s, actions, index, count, side, thing)
    for side in (0, 1, 0):
        for first in range(count):
            for second in range(count):
                if (s.hints[0, second] >> first | s.hints[1, first] >> second) & 1:
                    _meet(m, s, actions, index, first, second)
        for thing in range(count):
            if (side or not s.is_dear) and _has_part(s, side, thing, count):
                _meet_all(m, s, actions, index, count, side, thing)


@compiled
def _listeners(m: Machine, s: Screen, action: Numbers, index: int, count: int) -> None:
    """Those that answer, or look at the topic, as most things do not."""
    side, m.registers[QUIET] = action[SPOKEN] - 1, 0
    for thing in range(count + 1):
        m.sites[:], listener = 0, thing if thing < count else PLAIN_THING
        status = _act(m, s, action, NOBODY if side else listener, listener if side else NOBODY, 0)
        # Inform 7's replies vary with the thing, and leave marks on it, so those tell nothing.
        s.voices[thing] = m.sites[side ^ 1] + (0 if s.is_dear or status == LOOPED else m.registers[SPEECH])
        if action[ALIVE] and not s.lifeless >> thing & 1 and (s.result[OBJECTS] or s.result[MARKS] or s.is_dear):
            s.voices[thing] += thing + 1
        _reset(m, status)
    m.registers[QUIET] = 1
    for thing in range(count):
        alike = 0
        for other in range(count + 1):
            alike += s.voices[other] == s.voices[thing]
        is_deaf = (action[ALIVE] and s.lifeless >> thing & 1) or s.things[thing, NOUN] == s.player
        if 2 * alike <= count + 1 and s.voices[thing] != s.voices[count] and not is_deaf:
            _lead(s, index << 12 | (NOBODY << 6 | thing if side else thing << 6 | NOBODY), 0)


@compiled
def _note_takings(m: Machine, s: Screen, action: Numbers, thing: int) -> None:
    status, count = _act(m, s, action, thing, NOBODY, 0), 0
    is_taken = status == RETURNED and s.result[OBJECTS] != 0
    for at in range(s.objects[0], s.objects[1] if is_taken else 0):
        if m.memory[at] != m.saved_memory[at] and count < MOST_CHANGES:
            s.takings[thing, count], count = at << 8 | m.memory[at], count + 1
    s.took[thing] = s.result[OBJECTS]
    # Half of a move would tie the tree in a knot.
    s.takings[thing, count % MOST_CHANGES] = 0
    _reset(m, status)


@compiled
def _singles(m: Machine, s: Screen, actions: Numbers, index: int, count: int) -> None:
    """Runs an action on each thing, or on none. Called from `screen` itself, `_try` would compile a second time."""
    for thing in range(count if actions[index, SLOTS] else 1):
        _try(m, s, actions, index, thing if actions[index, SLOTS] else NOBODY, NOBODY)


@cached(njit, imports=[layout, memo, probes, tables, zmachine], nogil=True, **OPTIONS)
def screen(
    machines: NDArray[np.void],
    ram: bytes,
    stack: bytes,
    start: Numbers,
    command: bytes,
    screens: NDArray[np.void],
    actions: Numbers,
    count: int,
) -> bool:
    """Screens `actions` on the first `count` of `things`, from where `command` is trapped. False if it is not."""
    m: Machine = machines[0]
    s: Screen = screens[0]
    memo.wake(m)
    load(m, ram, stack, start)
    type_line(m, command, 0)
    m.registers[QUIET], m.registers[TRAP] = 1, s.trap
    s.class_count = s.lead_count = s.muted_count = 0
    if run(m, MAX_INSTRUCTIONS) != TRAPPED or not 0 <= m.registers[SP] <= m.registers[FP] <= STACK_WORDS - 4:
        return False
    end_at_return(m)
    for at in range(m.registers[STATIC]):
        m.saved_memory[at], s.uses[at] = m.memory[at], 0
    for at in range(STACK_WORDS):
        m.saved_stack[at] = m.stack[at]
    for at in range(NATIVE + 1):
        m.saved_registers[at] = m.registers[at]
    _reset(m, 0)
    s.takings[:, 0] = m.thing_bits[:] = 0
    for thing in range(count):
        m.thing_bits[s.things[thing, NOUN] & 2047] |= 1 << thing
        at = CHANGES
        while s.things[thing, at]:
            _mute(m, s, s.things[thing, at] >> 8)
            at += 1
    for thing in range(count):
        holder = s.parents[thing]
        for _ in range(0 if s.fetches else 4):  # Infocom's parser is content with a thing inside one that is in hand.
            for other in range(count):
                holder = s.parents[other] if s.things[other, NOUN] == holder != s.player else holder
        if s.take >= 0 and holder != s.player:
            _note_takings(m, s, actions[s.take], thing)
    for index in range(len(actions)):
        action = actions[index]
        s.tried[:] = s.tallies[:] = s.hints[:] = 0
        if action[SPOKEN]:
            _listeners(m, s, action, index, count)
        elif action[SLOTS] == 2:
            _pairs(m, s, actions, index, count * (count > 1))
        else:
            _singles(m, s, actions, index, count)
        for side in range(2):
            if action[MANY] >> side & 1:
                _leads_for_all(s, index, action[SLOTS], side, count)
    for index in range(s.muted_count):
        m.watched[s.muted[index]] = 255
    return True
