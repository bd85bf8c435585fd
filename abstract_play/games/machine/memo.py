"""Remembers what calls to a story's routines did, by the bits that they read before writing them. Compiled by Numba.

A call with the same arguments, where those bits are the same, would do the same, so its writes and its result are
played back. That holds from state to state. Most of an action is such calls: walks over the things in scope, and
rulebooks that do not look at its things. A playback costs the same fuel, so the memo changes nothing but speed.

Recording is done by the interpreter, and is slow. Each routine has an account, and is left plain if it does not pay.
"""

from abstract_play.games.machine.layout import (
    BUCKETS,
    CALLS,
    COUNT,
    DEPTH,
    DISPATCH,
    FOOTPRINT_WORDS,
    FOOTPRINTS_USED,
    FROM_VARIABLE,
    INDEXED,
    LONGEST_FOOTPRINT,
    MAX_INSTRUCTIONS,
    NATIVE,
    NOWHERE,
    OPCODE,
    OPERANDS,
    PAGE_BITS,
    QUIET,
    RECORDING,
    RESTING,
    STATIC,
    STORE,
    WAYS,
    WORK,
    Machine,
)
from abstract_play.games.machine.tables import as_int, compiled, entry_of, property_of, word

# A row of `calls`: the routine with its arguments in two numbers, and where its reads and then its writes lie in
# `footprints`. It ran so many instructions, used so much stack and WORK, and may have had text to leave out.
_KEY, _MORE_KEY, _START, _READS, _WRITES, RESULT, INSTRUCTIONS, _STACK, _WORK, _PRINTS = range(10)
# Accounts are in native instructions.
_RECORDING_COST, _LOOK_UP_COST, _LEAST_INSTRUCTIONS, _MOST_RECORDINGS_SAVED_UP = 12, 40, 80, 50
# A routine may owe until it has had so many misses. New arguments are one, and the other kinds promise less.
_TRIAL_MISSES, _MISSES_A_FAILURE, _MISSES_IF_STALE = 48, 16, 8


@compiled
def _keys(m: Machine, routine: int, count: int) -> tuple[int, int]:
    key, more = routine | count << 16, 0
    for index in range(1, count):
        if index < 3:
            key |= (m.operands[index] & 0xFFFF) << 16 + 16 * index
        else:
            more |= (m.operands[index & 7] & 0xFFFF) << 16 * (index - 3)
    return key, more


@compiled
def _bucket(key: int, more: int) -> int:
    return (key ^ key >> 31 ^ more * 0x2545F491) * 0x1E3779B97F4A7C15 >> 40 & BUCKETS - 1


@compiled
def _charge(m: Machine, routine: int, cost: int, misses: int) -> None:
    m.credits[routine] -= cost
    m.gains[routine] -= cost
    m.misses[routine] = min(m.misses[routine] + misses, _TRIAL_MISSES)
    if m.misses[routine] == _TRIAL_MISSES and m.credits[routine] < 0:
        m.is_plain[routine] = 1
        if m.gains[routine] > 0:
            m.resting[m.registers[RESTING] & 0xFFFF] = routine
            m.registers[RESTING] += 1


@compiled
def wake(m: Machine) -> None:
    """Gives the routines that have paid before another chance, in a new state."""
    for index in range(min(m.registers[RESTING], 2**16)):
        routine = m.resting[index]
        m.is_plain[routine], m.credits[routine], m.misses[routine] = 0, 0, _TRIAL_MISSES // 2
    m.registers[RESTING] = 0


@compiled
def recall(m: Machine, routine: int, count: int, fp: int, fuel: int) -> int:
    """Plays back the call that has begun, and returns `instructions << 16 | result`. Or records it, and gives -1."""
    registers, routine = m.registers, routine & 0xFFFF
    if count > 7:
        m.is_plain[routine] = 1
        return -1
    key, more = _keys(m, routine, count)
    bucket, checked, is_stale = _bucket(key, more), _LOOK_UP_COST, False
    for turn in range(WAYS):
        way = m.latest_ways[bucket] - turn & WAYS - 1
        call = m.calls[bucket, way]
        is_audible = call[_PRINTS] and registers[QUIET] <= registers[DEPTH]
        has_room = fp - call[_STACK] > 32 and registers[WORK] + call[_WORK] <= MAX_INSTRUCTIONS
        if call[_KEY] != key or call[_MORE_KEY] != more or is_audible or not has_room:
            continue
        start, differs = call[_START] & FOOTPRINT_WORDS - 1, 0
        for at in range(start, start + call[_READS]):
            read = as_int(m.footprints[at])
            differs |= (m.memory[read >> 16] ^ read) & read >> 8
        checked += call[_READS]
        if differs & 255:
            is_stale = True
            continue
        for at in range(start + call[_READS], start + call[_READS] + call[_WRITES]):
            write = as_int(m.footprints[at])
            m.memory[write >> 16] = m.memory[write >> 16] & ~(write >> 8) | write
            m.dirty[write >> 16 + PAGE_BITS] = 1
        saved = call[INSTRUCTIONS] - checked - call[_WRITES]
        most = _MOST_RECORDINGS_SAVED_UP * _RECORDING_COST * call[INSTRUCTIONS]
        m.credits[routine] = min(m.credits[routine] + saved, max(most, m.credits[routine]))
        m.gains[routine] += saved
        m.latest_ways[bucket], registers[WORK] = way, registers[WORK] + call[_WORK]
        if saved < 0:
            _charge(m, routine, 0, 1)
        return call[INSTRUCTIONS] << 16 | call[RESULT]
    if registers[FOOTPRINTS_USED] > FOOTPRINT_WORDS - 2 * LONGEST_FOOTPRINT:
        m.calls[:, :, _KEY] = registers[FOOTPRINTS_USED] = 0
    _charge(m, routine, checked, is_stale * _MISSES_IF_STALE)
    new = m.recording
    new[_KEY], new[_MORE_KEY], new[_START], new[_WORK] = key, more, registers[FOOTPRINTS_USED], registers[WORK]
    new[INSTRUCTIONS], new[_READS], new[_WRITES], new[_STACK], new[_PRINTS] = fuel, 0, 0, 0, 0
    registers[RECORDING], registers[NATIVE] = fp, 0
    return -1


@compiled
def stop(m: Machine, fuel: int, result: int) -> None:
    """Ends the recording. It is kept if the call has returned `result`, and dropped if that is -1."""
    registers, new = m.registers, m.recording
    start, routine, instructions = new[_START], new[_KEY] & 0xFFFF, new[INSTRUCTIONS] - fuel
    for at in range(start, start + new[_READS]):
        m.touched[m.footprints[at] >> 16] = 0
    for index in range(new[_WRITES]):
        at = as_int(m.writes[index])
        m.footprints[start + new[_READS] + index] = at << 16 | m.written[at] << 8 | m.memory[at] & m.written[at]
        m.touched[at] = m.written[at] = 0
    registers[RECORDING], registers[NATIVE] = 0, 1
    if result < 0 or instructions < _LEAST_INSTRUCTIONS + new[_READS]:
        _charge(m, routine, _RECORDING_COST * instructions * (4 if result < 0 else 1), _MISSES_A_FAILURE)
        return
    new[RESULT], new[INSTRUCTIONS], new[_WORK] = result, instructions, registers[WORK] - new[_WORK]
    bucket = _bucket(new[_KEY], new[_MORE_KEY])
    m.latest_ways[bucket] = way = m.latest_ways[bucket] + 1 & WAYS - 1
    for column in range(_PRINTS + 1):
        m.calls[bucket, way, column] = new[column]
    registers[FOOTPRINTS_USED] += new[_READS] + new[_WRITES]
    _charge(m, routine, _RECORDING_COST * instructions, 1)


@compiled
def _access(m: Machine, first: int, size: int, mask: int, is_write: bool) -> bool:
    """Notes bits of some bytes. False if the recording cannot go on."""
    new = m.recording
    for at in range(first, min(first + size, m.registers[STATIC])):
        if new[_READS] == LONGEST_FOOTPRINT or new[_WRITES] == LONGEST_FOOTPRINT or (is_write and m.structure[at]):
            return False
        fresh = mask & ~as_int(m.touched[at])
        if is_write:
            m.writes[new[_WRITES]] = at
            new[_WRITES] += m.written[at] == 0
            m.written[at] |= mask
        elif fresh:
            m.footprints[new[_START] + new[_READS]] = at << 16 | fresh << 8 | m.memory[at] & fresh
            new[_READS] += 1
        m.touched[at] |= mask
    return True


@compiled
def note(m: Machine, row: int, a: int, b: int, sp: int) -> bool:
    """Notes what an instruction is about to read and write. False if it does more than that."""
    memory, registers, code = m.memory, m.registers, m.code[row]
    opcode, variables, is_sound = as_int(code[OPCODE]), word(memory, 0x0C) - 32, code[FROM_VARIABLE] < 256
    for index in range(code[COUNT]):
        if code[FROM_VARIABLE] >> index & 1 and code[OPERANDS + index] >= 16:
            is_sound &= _access(m, variables + 2 * as_int(code[OPERANDS + index]), 2, 255, False)
    at, size, mask, is_write, store = 0, 0, 255, False, as_int(code[STORE])
    if opcode in (6, 10, 11, 12, 17, 18, 19, 129, 130, 131, 138, 227) and a > registers[INDEXED]:
        return False
    if opcode in (4, 5, 13, 133, 134, 142, 233):  # These name a variable.
        at, size = variables + 2 * (a & 255), 2 * (a & 255 >= 16 and opcode != 13 and opcode != 233)
        store = store if opcode == 142 else a & 255
    elif opcode in (15, 16, 225, 226):
        size, is_write = 1 + opcode % 2, opcode >= 225
        at = a + size * b & 0xFFFF
    elif opcode in (6, 129, 130, 131):
        size = 1 if memory[0] == 3 else 2
        at = entry_of(memory, a) + 2 + size * (2 + (opcode - 128) % 3 * (opcode != 6))
    elif opcode in (10, 11, 12):
        at, size, mask, is_write = entry_of(memory, a) + (b >> 3), as_int(a != 0), 128 >> (b & 7), opcode != 10
    elif opcode == 17 or opcode == 227:
        found, at, size = property_of(memory, a, b)
        at, size = (at, min(size, 2)) if found == b else (word(memory, 0x0A) + 2 * b - 2 & 0xFFFF, 2)
        size, is_write = size * (a != 0), opcode == 227
    elif opcode == 132:
        at, size = a - 1 & 0xFFFF, 1
    elif opcode == 247:  # scan_table, as far as it could go
        at, size = b, m.operands[2] * (m.operands[3] & 127 if code[COUNT] > 3 else 2) + 2
        is_sound &= code[COUNT] > 2 and at + size <= 2**16
    elif opcode in CALLS:
        m.recording[_STACK] = max(m.recording[_STACK], registers[RECORDING] - sp)
        is_sound &= m.addresses[row] != registers[DISPATCH]
    elif opcode in (135, 138, 141, 178, 179, 187, 229, 230, 241):  # These only print.
        m.recording[_PRINTS], is_sound = 1, is_sound and registers[QUIET] > registers[DEPTH]
    elif opcode not in (
        1,
        2,
        3,
        7,
        8,
        9,
        18,
        19,
        20,
        21,
        22,
        23,
        24,
        128,
        139,
        140,
        176,
        177,
        184,
        232,
        248,
        255,
        258,
        259,
    ):
        return False
    is_sound &= _access(m, at, size, mask, is_write)
    # A call stores its result later, unless it is a call to 0, or the opcode's earlier meaning, `not`.
    is_later = opcode in CALLS and a != 0 and not (opcode == 143 and store != NOWHERE)
    return is_sound and (is_later or note_result(m, store))


@compiled
def note_result(m: Machine, variable: int) -> bool:
    """Notes the variable in which a result is about to be stored."""
    return not 16 <= variable < NOWHERE or _access(m, word(m.memory, 0x0C) - 32 + 2 * variable, 2, 255, True)
