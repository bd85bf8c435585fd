"""Plays commands, and lone actions, from one state after another, and compares what they leave. Compiled by Numba."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from abstract_play.games.machine import layout, memo, tables, zmachine
from abstract_play.games.machine.layout import (
    AT,
    AT_PROMPT,
    CALLER,
    COMPARED,
    DECODED,
    FP,
    FRAMES,
    FUEL,
    GAVE_UP,
    MARKER,
    MAX_INSTRUCTIONS,
    NATIVE,
    PAGE_BITS,
    PC,
    PRINTED,
    QUIET,
    RECORDING,
    ROWS,
    RUN,
    SP,
    SPEECH,
    STACK_WORDS,
    STATIC,
    STATUS,
    TRAP,
    TRAPPED,
    TYPED,
    UNBROKEN,
    UNCHANGED,
    Machine,
)
from abstract_play.games.machine.tables import OPTIONS, Numbers, as_int, compiled, word
from abstract_play.games.machine.zmachine import call_native, frames
from abstract_play.support.numba_cache import cached

# A row of `sweep`'s results. OBJECTS, MARKS and VARIABLES are hashes of the changes to the world's objects, the rest of
# the world, and the other watched bytes, or 0 for none. VOICE is the register SPEECH.
# TOOK and BANNER say whether the reply has "(Taken)", and the stars round an ending.
# NOUN and VERDICT are the noun and the action that the parser has chosen, or -1 if it has refused.
ENDING, OBJECTS, MARKS, VARIABLES, VOICE, TOOK, BANNER, NOUN, VERDICT, CHANGES = range(10)
MOST_CHANGES = 40  # They follow as `address << 8 | byte`, and end with a 0.
COLUMNS = CHANGES + MOST_CHANGES + 1
_TAKEN, _STARS = (np.frombuffer(text, np.uint8) for text in (b"(Taken)", b"***"))
_PAGE = 2**PAGE_BITS


@compiled
def mix(digest: int, value: int) -> int:
    """A hash with one more value in it."""
    digest = (digest ^ value) * 0x1E3779B97F4A7C15
    return digest ^ digest >> 29


@compiled
def load(m: Machine, ram: bytes, stack: bytes, start: Numbers) -> None:
    """Makes a snapshot the saved state, and the present one."""
    moved = np.uint8(0)
    for at in range(len(ram)):
        m.memory[at] = m.saved_memory[at] = ram[at]
    for at in range(len(ram)):
        moved = np.uint8(moved | (m.memory[at] ^ m.original[at]) & m.structure[at])
    for at in range(STACK_WORDS):
        m.saved_stack[at] = stack[2 * at] | stack[2 * at + 1] << 8
    for at in range(STATUS):
        m.saved_registers[at] = start[at]
    m.saved_registers[AT], m.saved_registers[NATIVE] = start[PC] - 1, moved == 0
    m.dirty_words[:] = 0
    if m.registers[DECODED] > ROWS * 5 // 8:  # So that the rows do not run out in the middle of a search.
        m.row_at[:], m.registers[DECODED] = 0, 2


@compiled
def restore(m: Machine, stack_end: int) -> None:
    """Returns to the saved state. The stack is put back only below `stack_end`."""
    for eight in range((m.registers[STATIC] >> PAGE_BITS + 3) + 1):
        if m.dirty_words[eight]:
            for page in range(eight * 8, eight * 8 + 8):
                if m.dirty[page]:
                    first = (page & 1023) * _PAGE  # With no sign to check for, the loop is vectorised.
                    for offset in range(_PAGE):
                        m.memory[first + offset] = m.saved_memory[first + offset]
            m.dirty_words[eight] = 0
    for at in range(max(m.saved_registers[SP], 0), min(stack_end, STACK_WORDS)):
        m.stack[at] = m.saved_stack[at]
    for at in range(UNBROKEN):
        m.registers[at] = m.saved_registers[at]
    m.registers[AT], m.registers[NATIVE] = m.saved_registers[AT], m.saved_registers[NATIVE]
    m.registers[SPEECH] = 0


@compiled
def run(m: Machine, fuel: int) -> int:
    """Runs from the registers as they are, and returns how that ended."""
    status = call_native(m.registers[RUN], m, m.registers[SP], m.registers[FP], fuel, m.registers[AT])
    if m.registers[RECORDING]:
        memo.stop(m, m.recording[memo.INSTRUCTIONS] - 1000, -1)
    return status


@compiled
def type_line(m: Machine, lines: bytes, at: int) -> int:
    """Returns to the saved prompt, and types the line that begins at `at`. Returns where the next one begins."""
    for register in range(STATUS, UNBROKEN):
        m.saved_registers[register] = 0
    restore(m, STACK_WORDS)
    length = 0
    while at + length < len(lines) and lines[at + length] != 10:
        m.command[length & 255], length = lines[at + length], length + 1
    m.registers[TYPED] = length
    return at + length + 1


@compiled
def _finish(m: Machine, status: int) -> int:
    """UNCHANGED for a run that has ended at the saved prompt, and AT_PROMPT at another."""
    registers, saved = m.registers, m.saved_registers
    if status != AT_PROMPT:
        return status
    if not 0 <= registers[SP] <= registers[FP] <= STACK_WORDS:
        return GAVE_UP
    registers[FRAMES], callers = frames(m.stack, registers[FP])
    is_same = registers[PC] == saved[PC] and registers[FP] == saved[FP]
    return UNCHANGED if is_same and callers == frames(m.saved_stack, saved[FP])[1] else AT_PROMPT


@compiled
def compare(m: Machine, objects: Numbers, row: Numbers) -> None:
    """Writes how the memory differs from the saved one into a row. `objects` is where their table begins and ends."""
    of_objects = marks = variables = count = 0
    for eight in range((m.registers[STATIC] >> PAGE_BITS + 3) + 1):
        for page in range(eight * 8, eight * 8 + (8 if m.dirty_words[eight] else 0)):
            if not m.dirty[page]:
                continue
            differs, first = np.uint8(0), (page & 1023) * _PAGE
            for offset in range(_PAGE):
                at = first + offset
                differs = np.uint8(differs | (m.memory[at] ^ m.saved_memory[at]) & m.watched[at])
            for at in range(first, first + (_PAGE if differs else 0)):
                flips = as_int((m.memory[at] ^ m.saved_memory[at]) & m.watched[at])
                if flips:
                    change = at << 8 | flips
                    if objects[0] <= at < objects[1]:
                        of_objects = mix(of_objects, change)
                    elif m.world[at]:
                        marks = mix(marks, change)
                    else:
                        variables = mix(variables, change)
                        row[CHANGES + count] = at << 8 | as_int(m.memory[at])
                        count += count < MOST_CHANGES
    row[OBJECTS], row[MARKS], row[VARIABLES], row[CHANGES + count] = of_objects, marks, variables, 0


@compiled
def end_at_return(m: Machine) -> None:
    """Makes a run that is trapped end when that call returns."""
    m.stack[m.registers[FP] + 2 & 2047] = m.stack[m.registers[FP] + 3 & 2047] = m.registers[TRAP] = 0


@compiled
def _has_said(m: Machine, letters: NDArray[np.uint8]) -> bool:
    for first in range(m.registers[PRINTED] - len(letters) + 1):
        length = 0
        while length < len(letters) and m.text[first + length] == letters[length]:
            length += 1
        if length == len(letters):
            return True
    return False


@compiled
def _word_at(m: Machine, place: int) -> int:
    return as_int(m.stack[m.registers[FP] + place & 2047]) if place < 0 else word(m.memory, place)


@cached(njit, imports=[layout, memo, tables, zmachine], nogil=True, **OPTIONS)
def play(
    machines: NDArray[np.void], ram: bytes, stack: bytes, start: Numbers, command: bytes, trap: int, marker: int
) -> int:
    """Plays a command from a snapshot's memory, stack and registers. Returns how that ended.

    With both a `marker` and a `trap`, the marker is followed within that call alone.
    """
    m: Machine = machines[0]
    load(m, ram, stack, start)
    type_line(m, command, 0)
    m.registers[QUIET], m.registers[TRAP], m.registers[COMPARED], status = marker >= 0, trap, 0, TRAPPED
    if marker < 0 or trap:
        status = run(m, MAX_INSTRUCTIONS)
    if marker >= 0 and status == TRAPPED:
        if trap:
            end_at_return(m)
        m.registers[NATIVE], m.registers[MARKER] = 0, marker
        status, m.registers[MARKER] = run(m, MAX_INSTRUCTIONS), -1
    status = _finish(m, status)
    if status <= UNCHANGED:
        m.stack[: m.registers[SP]] = 0
    changed = np.uint8(0)
    for at in range(len(ram)):
        changed = np.uint8(changed | (m.memory[at] ^ m.saved_memory[at]) & m.world[at])
    return AT_PROMPT if changed and status == UNCHANGED else status


@cached(njit, imports=[layout, memo, tables, zmachine], nogil=True, **OPTIONS)
def sweep(
    machines: NDArray[np.void],
    ram: bytes,
    stack: bytes,
    start: Numbers,
    lines: bytes,
    objects: Numbers,
    dispatch: Numbers,
    only_parses: bool,
    results: Numbers,
) -> None:
    """Plays each line from a snapshot. `dispatch` has that call's return address, and its noun's and action's places.

    A place is an address, or minus the number of a local variable.
    """
    m: Machine = machines[0]
    load(m, ram, stack, start)
    m.registers[QUIET], at = only_parses, 0
    for index in range(len(results)):
        at, row = type_line(m, lines, at), results[index]
        m.registers[TRAP] = dispatch[0]
        status, row[NOUN], row[VERDICT] = run(m, MAX_INSTRUCTIONS), -1, -1
        if status == TRAPPED:
            row[NOUN], row[VERDICT], m.registers[TRAP] = _word_at(m, dispatch[1]), _word_at(m, dispatch[2]), 0
            status = status if only_parses else run(m, m.registers[FUEL])
        row[ENDING] = _finish(m, status)
        compare(m, objects, row)
        row[VOICE], row[TOOK], row[BANNER] = m.registers[SPEECH], _has_said(m, _TAKEN), _has_said(m, _STARS)


@cached(njit, imports=[layout, memo, tables, zmachine], nogil=True, **OPTIONS)
def trace(machines: NDArray[np.void], wanted: Numbers, variables: int, calls: Numbers) -> int:
    """Goes on from ANY_CALL's first trap. Lists the calls at whose start the variables hold all the `wanted` values."""
    m: Machine = machines[0]
    count, status, m.registers[NATIVE] = 0, TRAPPED, 0
    while status == TRAPPED and count < len(calls):
        held = 0
        for value in wanted:
            is_held = False
            for at in range(m.registers[SP], m.registers[FP]):
                is_held |= m.stack[at & 2047] == value
            for at in range(variables, variables + (0 if is_held else 480), 2):
                is_held |= m.memory[at] << 8 | m.memory[at + 1] == value
            held += is_held
            if not is_held:
                break
        for index in range(count):
            held *= calls[index] != m.registers[CALLER]
        calls[count] = m.registers[CALLER]
        count += held == len(wanted)
        status = run(m, m.registers[FUEL])
    return count
