"""A Z-machine without a screen, compiled by Numba, that plays one command from one of Frotz's snapshots.

It keeps Frotz's stack layout and random numbers, so it ends in the same state, and it gives up on whatever needs more
than memory and text. Section numbers are those of the Z-Machine Standard 1.1.

No index is checked: each is masked, or cannot exceed the sizes in `layout.py`.
"""

# ruff: noqa: SIM109
# A chain of == compiles to one jump table, and `in` to a loop.

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cfunc, from_dtype, types
from numba.extending import intrinsic

from abstract_play.games.machine import layout, memo, tables
from abstract_play.games.machine.layout import (
    ANY_CALL,
    AT,
    AT_PROMPT,
    BELOW,
    BRANCH_IF,
    CALLER,
    CODE_BYTES,
    COMPARED,
    COUNT,
    COUNTER,
    DECODED,
    DEPTH,
    ENTERED,
    EXTENDED,
    FATAL,
    FP,
    FROM_VARIABLE,
    FUEL,
    GAVE_UP,
    HALTED,
    HAS_READ,
    INDEXED,
    INTERVAL,
    LAYOUT,
    LENGTH,
    LOOPED,
    LOWEST_ROW,
    MARKER,
    MAX_INSTRUCTIONS,
    MOST_COMPARED,
    MUTED,
    NATIVE,
    NEVER,
    NEXT,
    NOWHERE,
    OPCODE,
    OPERANDS,
    PAGE_BITS,
    PC,
    PLACES,
    PRINTED,
    QUIET,
    RANDOM,
    READ,
    READ_KEY,
    RECORDING,
    RETURN_FALSE,
    RETURN_TRUE,
    RETURNED,
    ROW,
    ROWS,
    SP,
    SPEECH,
    STACK_WORDS,
    STATIC,
    STATUS,
    STATUS_ROWS,
    STORE,
    TABLES,
    TARGET,
    TEXT_BYTES,
    TRAP,
    TRAPPED,
    TYPED,
    UNBROKEN,
    UNDECODED,
    WAITING,
    WITH_RESULT,
    WORK,
    Machine,
    site_of,
)
from abstract_play.games.machine.tables import (
    OPTIONS,
    Bytes,
    Numbers,
    Words,
    as_int,
    compiled,
    entry_of,
    last_object_of,
    name_of,
    property_of,
    relative,
    signed,
    word,
)
from abstract_play.support.numba_cache import cached

_site_of = compiled(site_of)
_FROTZ_LONGEST_WORD = 275

_STORES, _BRANCHES = np.zeros((2, 512), np.bool_)
_STORES[[8, 9, *range(15, 26), 129, 130, 131, 132, 136, 142, 224, 231, 236, 247, 248, 258, 259, 260, 265, 268]] = True
_BRANCHES[[*range(1, 8), 10, 128, 129, 130, 191, 247, 255]] = True


@intrinsic
def call_native(_: Any, address: Any, m: Any, sp: Any, fp: Any, fuel: Any, value: Any) -> Any:
    """Calls the machine code at an address, with the machine and four integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int64(types.int64, m, *[types.int64] * 4), generate


@compiled
def write(m: Machine, at: int, value: int, size: int) -> None:
    """Stores a byte or a word."""
    at &= 0xFFFF
    last = at + size - 1 & 0x1FFFF
    if last >= m.registers[STATIC]:
        m.registers[STATUS] = GAVE_UP
    else:
        m.memory[at], m.memory[last] = value >> 8, value
        m.dirty[at >> PAGE_BITS] = m.dirty[last >> PAGE_BITS] = 1
        if m.structure[at] | m.structure[last]:
            m.registers[NATIVE] = 0


@compiled
def _unpack(memory: Bytes, packed: int) -> int:
    return (packed & 0xFFFF) << (1 if memory[0] == 3 else 3 if memory[0] == 8 else 2)


@compiled
def _row(m: Machine, address: int) -> int:
    """The row of the instruction at an address, which is decoded when it is first run."""
    if not m.registers[STATIC] <= address < CODE_BYTES:  # code that can change must not be remembered
        m.registers[STATUS] = GAVE_UP
        return 0
    if m.row_at[address] == 0:
        row = m.registers[DECODED]
        if row == ROWS:
            m.registers[STATUS] = GAVE_UP
            return 0
        m.registers[DECODED], m.row_at[address], m.addresses[row] = row + 1, row, address
        m.code[row, OPCODE] = m.code[row, COUNT] = m.code[row, FROM_VARIABLE] = UNDECODED
        m.row_entries[row], m.heat[row], m.arrivals[row] = m.entries[2 * address], 0, 0
    return as_int(m.row_at[address])


@compiled
def _decode(m: Machine, row: int) -> None:
    """Section 4."""
    memory, code, at = m.memory, m.code, as_int(m.addresses[row])
    opcode, is_late = as_int(memory[at]), memory[0] >= 5
    at += 1
    if opcode < 128:
        types, opcode = (0x8FFF if opcode & 64 else 0x4FFF) | (0x2000 if opcode & 32 else 0x1000), opcode & 31
    elif opcode < 176:
        types, opcode = (opcode >> 4 & 3) << 14 | 0x3FFF, opcode & 143
    elif opcode < 192 and opcode != 190:
        types = 0xFFFF
    else:
        if opcode == 190:
            opcode, at = EXTENDED + memory[at], at + 1
        is_long = opcode == 236 or opcode == 250
        types, at = word(memory, at) | (0 if is_long else 0xFF), at + 1 + is_long
        opcode = opcode & 31 if opcode < 224 else opcode
    count = from_variable = roles = code[row, OPERANDS] = code[row, OPERANDS + 1] = 0
    while count < 8:
        kind = types >> 14 - 2 * count & 3
        if kind == 3:
            break
        code[row, OPERANDS + count] = word(memory, at) if kind == 0 else as_int(memory[at])
        from_variable |= (kind == 2) << count
        roles |= as_int(m.roles[memory[at]]) * (kind == 2)
        at, count = at + 1 + (kind == 0), count + 1
    end, store, branch_if, target = at, NOWHERE, NEVER, 0
    if _STORES[opcode] or (opcode == 143 and not is_late) or (is_late and (opcode == READ or opcode == 185)):
        store, at = as_int(memory[at]), at + 1
    if _BRANCHES[opcode]:
        branch_if, offset, is_short = memory[at] >> 7, memory[at] & 63, memory[at] & 64
        offset = offset if is_short else ((offset << 8 | memory[at + 1]) ^ 0x2000) - 0x2000
        at += 1 if is_short else 2
        target = offset if 0 <= offset <= 1 else _row(m, at + offset - 2)
    if opcode == 178 or opcode == 179:  # the text follows
        while memory[at] < 128 and at < 2**19:
            at += 2
        at += 2
    if opcode == 140 and not from_variable:
        at += signed(code[row, OPERANDS]) - 2
    if memory[at & 0x7FFFF] == 140:  # a tenth of all instructions are jumps, and most need never run
        at += 1 + signed(word(memory, at + 1 & 0x7FFFF))
    following = _row(m, at)
    if opcode == UNDECODED or (opcode == 140 and from_variable) or (225 <= opcode <= 226 and count < 3):
        m.registers[STATUS] = GAVE_UP
    if not m.registers[STATUS]:
        code[row, OPCODE], code[row, COUNT], code[row, FROM_VARIABLE] = opcode, count, roles << 8 | from_variable
        code[row, STORE], code[row, BRANCH_IF], code[row, NEXT], code[row, TARGET] = store, branch_if, following, target
        code[row, LENGTH], m.addresses[row] = end - m.addresses[row], end


@compiled
def _link(m: Machine, number: int, field: int, value: int) -> None:
    size = 1 if m.memory[0] == 3 else 2
    write(m, entry_of(m.memory, number) + 2 + size * (2 + field), value, size)


@compiled
def _move(m: Machine, number: int, holder: int) -> None:
    parent, sibling, child = 0, 1, 2
    former = relative(m.memory, number, parent)
    if former:
        before, field = former, child
        for _ in range(2**12):
            other = relative(m.memory, before, field)
            if other == number:
                _link(m, before, field, relative(m.memory, number, sibling))
                break
            before, field = other, sibling
        else:
            m.registers[STATUS] = LOOPED
    if former or holder:
        _link(m, number, parent, holder)
        _link(m, number, sibling, relative(m.memory, holder, child))
    if holder:
        _link(m, holder, child, number)


@compiled
def _spend(registers: Numbers, work: int) -> None:
    """Counts letters and table entries, as one instruction can pass over thousands."""
    registers[WORK] += work
    if registers[WORK] > MAX_INSTRUCTIONS:
        registers[STATUS] = LOOPED


@compiled
def _show(m: Machine, letter: int) -> None:
    registers = m.registers
    if registers[QUIET] > registers[DEPTH]:
        return
    _spend(registers, 1)
    registers[UNBROKEN] = 0 if letter == 32 or letter == 13 or letter == 45 else registers[UNBROKEN] + 1
    if registers[DEPTH]:
        table = registers[TABLES + registers[DEPTH] - 1]
        length = word(m.memory, table)
        write(m, table + 2 + length, letter, 1)
        write(m, table, length + 1, 2)
    elif not (0 < registers[ROW] <= registers[STATUS_ROWS] or registers[MUTED]) and registers[PRINTED] < TEXT_BYTES - 1:
        # From 256 on, a letter is that much above its code in Latin-1.
        shown = as_int(m.letters[letter & 255]) if letter < 256 else letter & 255
        m.text[registers[PRINTED]] = shown
        registers[PRINTED] += shown != 0
        registers[BELOW] = registers[BELOW] if registers[ROW] else registers[PRINTED]


@compiled
def _print(m: Machine, address: int) -> None:
    """Section 3. A place is an address times four, plus the number of its characters that have been read."""
    memory, registers, place = m.memory, m.registers, 4 * address
    if registers[QUIET] > registers[DEPTH]:
        return
    depth = shift = table = escape = letter = registers[UNBROKEN] = 0
    for _ in range(2**17):
        if place & 3 == 3 and word(memory, place >> 2) >= 0x8000:
            if depth == 0:
                return
            depth -= 1
            place, shift, table, escape = registers[PLACES + depth], 0, 0, 0
            continue
        place += 6 if place & 3 == 3 else 1
        if place >= 2**21 or depth == 16 or registers[UNBROKEN] >= _FROTZ_LONGEST_WORD:
            break
        character = word(memory, place >> 2) >> 15 - 5 * (place & 3) & 31
        if table:
            registers[PLACES + depth] = place
            place = 8 * word(memory, word(memory, 0x18) + 64 * (table - 1) + 2 * character)
            depth, table = depth + 1, 0
        elif escape:
            letter, escape = letter << 5 | character, escape - 1
            if not escape:
                _show(m, letter & 255)
        elif shift == 2 and character == 6:
            letter, escape = 0, 2
        elif character == 0 or character >= 6:
            _show(m, as_int(m.alphabets[26 * shift + character - 6]) if character else 32)
        elif character <= 3:
            table = character
        else:
            shift = character - 3
            continue
        shift = 0
    registers[STATUS] = FATAL  # the story prints what is not text


@compiled
def _say(m: Machine, address: int) -> None:
    """Prints a text that is not a name."""
    registers = m.registers
    if registers[SPEECH] & 7 < 3 and not (registers[QUIET] or registers[DEPTH] or registers[ROW]):
        registers[SPEECH] += 1 + 8 * _site_of(address)
    _print(m, address)


@compiled
def _look_up(m: Machine, start: int, end: int, dictionary: int) -> int:
    """The address of a typed word's entry, or 0 (section 13)."""
    memory, wanted = m.memory, 6 if m.memory[0] == 3 else 9
    characters = count = 0
    while count < wanted:
        bits, more = 5, 1
        if start < end:
            letter = as_int(memory[start])
            bits, more, start = (5 << 5 | 6) << 10 | letter, 4, start + 1
            for index in range(78):
                if m.alphabets[index] == letter:
                    bits, more = (index + 6, 1) if index < 26 else (index // 26 + 3 << 5 | index % 26 + 6, 2)
                    break
        characters, count = characters << 5 * more | bits, count + more
    characters >>= 5 * (count - wanted)
    at = dictionary + 1 + memory[dictionary]
    size, entries = memory[at], signed(word(memory, at + 1))
    low, high = 0, abs(entries) - 1
    while low <= high:
        middle = (low + high) // 2 if entries > 0 else low  # a negative count marks an unsorted dictionary
        entry, stored = at + 3 + size * middle & 0xFFFF, 0
        for part in range(wanted // 3):
            stored = stored << 16 | word(memory, entry + 2 * part)
        key = characters >> 30 << 32 | (characters >> 15 & 0x7FFF) << 16 | characters & 0x7FFF | 0x8000
        if stored == key:
            return entry
        low, high = (middle + 1, high) if stored < key or entries < 0 else (low, middle - 1)
    return 0


@compiled
def _tokenise(m: Machine, text: int, parse: int, dictionary: int, keeps_unknown: bool) -> None:
    memory = m.memory
    dictionary = dictionary or word(memory, 0x08)
    start = text + (2 if memory[0] >= 5 else 1)
    limit, count = start + (memory[text + 1] if memory[0] >= 5 else 255), 0
    while start < limit and memory[start] and count < memory[parse]:
        end = start
        while end < limit and memory[end] and memory[end] != 32:
            separates = False
            for at in range(dictionary + 1, dictionary + 1 + memory[dictionary]):
                separates |= memory[at] == memory[end]
            end += end == start or not separates
            if separates:
                break
        if end > start:
            entry = _look_up(m, start, end, dictionary)
            if entry != 0 or not keeps_unknown:
                write(m, parse + 2 + 4 * count, entry, 2)
                write(m, parse + 4 + 4 * count, end - start << 8 | start - text, 2)
            count += 1
        start = max(end, start + 1)
    write(m, parse + 1, count, 1)


@compiled
def _read(m: Machine, text: int, parse: int) -> None:
    memory, is_late, length = m.memory, m.memory[0] >= 5, m.registers[TYPED]
    if length >= memory[text] - 1 or (is_late and memory[text + 1]):
        m.registers[STATUS] = GAVE_UP
    for index in range(length):
        letter = as_int(m.command[index & 255])
        write(m, text + 1 + is_late + index, letter + 32 * (65 <= letter <= 90), 1)
    write(m, text + 1 + (0 if is_late else length), length * is_late, 1)
    if parse:
        _tokenise(m, text, parse, 0, False)


@compiled
def _random(registers: Numbers, limit: int) -> int:
    if limit == 0:  # reseeds from the emulator's own seed
        registers[STATUS] = GAVE_UP
    elif -1000 < limit < 0:
        registers[INTERVAL], registers[COUNTER] = -limit, 0
    elif limit < 0:
        registers[RANDOM], registers[INTERVAL] = -limit, 0
    elif registers[INTERVAL]:
        drawn = registers[COUNTER]
        registers[COUNTER] = (drawn + 1) % registers[INTERVAL]
        return drawn % limit + 1
    else:
        registers[RANDOM] = (0x015A4E35 * registers[RANDOM] + 1) & 0xFFFFFFFF
        return (registers[RANDOM] >> 16 & 0x7FFF) % limit + 1
    return 0


@compiled
def _compare(m: Machine, a: int, b: int) -> None:
    """Notes what the marker is compared with."""
    marker, count = m.registers[MARKER], m.registers[COMPARED]
    if (a == marker) != (b == marker) and count < MOST_COMPARED:
        for index in range(count):
            if m.compared[index] == a ^ b ^ marker:
                return
        m.compared[count], m.registers[COMPARED] = a ^ b ^ marker, count + 1


@compiled
def _rare(m: Machine, opcode: int, count: int, a: int, b: int) -> int:
    """The instructions that need neither the stack nor speed. Returns the result of those that have one."""
    memory, registers = m.memory, m.registers
    c, d = m.operands[2] if count > 2 else 0, m.operands[3] if count > 3 else 0
    names_object = opcode in (11, 12, 14, 19, 137, 138, 227)
    if names_object and max(a, b * (opcode == 14)) > last_object_of(memory) and a and (b or opcode != 14):
        registers[STATUS] = HALTED
    elif opcode == 11 or opcode == 12:  # set_attr, clear_attr
        at, bit = entry_of(memory, a) + (b >> 3), 128 >> (b & 7)
        if b >= (32 if memory[0] == 3 else 48):
            registers[STATUS] = GAVE_UP
        elif a:
            write(m, at, memory[at] | bit if opcode == 11 else memory[at] & ~bit, 1)
    elif opcode == 14 or opcode == 137:  # insert_obj, remove_obj
        if a and (b or opcode == 137):
            _move(m, a, b if opcode == 14 else 0)
    elif opcode == 19:  # get_next_prop
        return property_of(memory, a, b - 1 if b else 63)[0] if a else 0
    elif opcode == 227:  # put_prop
        found, at, size = property_of(memory, a, b)
        if a and found != b:
            registers[STATUS] = GAVE_UP
        elif a:
            write(m, at, c, min(size, 2))
    elif opcode == 135 or opcode == 141:  # print_addr, print_paddr
        _say(m, a if opcode == 135 else _unpack(memory, a))
    elif opcode == 138:  # print_obj
        if a and memory[name_of(memory, a)]:
            _print(m, name_of(memory, a) + 1)
    elif opcode == 187 or opcode == 229:  # new_line, and print_char, with which Inform blanks the status line
        if registers[DEPTH] or not 0 < registers[ROW] <= registers[STATUS_ROWS]:
            _show(m, 13 if opcode == 187 else a & 255)
    elif opcode == 267:  # print_unicode
        _show(m, a if a < 127 else 256 + a if 160 <= a < 256 else 63)
    elif opcode == 230:  # print_num
        if a >= 0x8000:
            _show(m, 45)
        for unit in (10_000, 1000, 100, 10, 1):
            if abs(signed(a)) >= unit or unit == 1:
                _show(m, 48 + abs(signed(a)) // unit % 10)
    elif opcode == 231:
        return _random(registers, signed(a))
    elif opcode == 235:  # set_window
        registers[ROW] = a != 0
    elif opcode == 239:  # set_cursor
        registers[ROW] = max(signed(a), 1) if registers[ROW] else 0
        registers[LOWEST_ROW] = max(registers[LOWEST_ROW], registers[ROW])
    elif opcode == 243:  # output_stream
        if a == 3 and count == 2 and registers[DEPTH] < 16:
            registers[TABLES + registers[DEPTH]] = b
            registers[DEPTH] += 1
            write(m, b, 0, 2)
        elif signed(a) == -3:
            registers[DEPTH] = max(registers[DEPTH] - 1, 0)
        elif abs(signed(a)) == 1:
            registers[MUTED] = a != 1
        else:
            registers[STATUS] = GAVE_UP
    elif opcode == 247:  # scan_table
        form = d if count > 3 else 0x82
        for index in range(c):
            _spend(registers, 1)
            at = b + index * (form & 127) & 0xFFFF
            entry = word(memory, at) if form & 128 else as_int(memory[at])
            _compare(m, a, entry)
            if entry == a:
                return at
    elif opcode == 251:
        _tokenise(m, a, b, c, d != 0)
    elif opcode == 253:  # copy_table, which fills with zeros if it has no destination
        size = abs(signed(c))
        _spend(registers, size)
        for index in range(size):
            at = index if signed(c) < 0 or a > b else size - 1 - index
            write(m, (b or a) + at, as_int(memory[a + at & 0xFFFF]) if b else 0, 1)
    elif opcode == 254:  # print_table
        for line in range(min(c, 255) if count > 2 else 1):
            for index in range(b):
                _show(m, as_int(memory[a + line * (b + d) + index & 0xFFFF]))
    elif opcode == 258 or opcode == 259:  # log_shift, art_shift
        return a << (b & 31) if signed(b) > 0 else (a if opcode == 258 else signed(a)) >> (-b & 31)
    elif opcode == 260:  # set_font
        return as_int(a <= 1)
    elif opcode == 265:  # save_undo, which Jericho does not provide
        return -1
    elif opcode not in (27, 180, 188, 234, 237, 238, 241, 242, 245):  # these only touch the screen
        registers[STATUS] = GAVE_UP
    return 0


@compiled
def _variable(memory: Bytes, stack: Words, variables: int, number: int, sp: int, fp: int) -> tuple[int, int]:
    """A variable's value, and the stack pointer, as reading variable 0 pops."""
    if number == 0:
        return as_int(stack[sp & 2047]), sp + 1
    return as_int(stack[fp - number & 2047]) if number < 16 else word(memory, variables + 2 * number), sp


@compiled
def frames(stack: Words, fp: int) -> tuple[int, int]:
    """How many calls are unfinished, and a hash of where they were made."""
    count = callers = 0
    while fp < STACK_WORDS and count < STACK_WORDS:
        callers = callers * 1_000_003 + as_int(stack[fp + 3 & 2047] << 9 | stack[fp + 2 & 2047])
        fp, count = stack[fp + 1 & 2047] + 1, count + 1
    return count, callers


def _interpret(m: Machine, sp: int, fp: int, fuel: int, address: int) -> int:
    """Runs from an address, in native code wherever the story has some. Returns how that ended."""
    memory, stack, registers, operands, code = m.memory, m.stack, m.registers, m.operands, m.code
    row, last_object, marker = _row(m, address), last_object_of(memory), registers[MARKER]
    variables = word(memory, 0x0C) - 32
    while True:
        # Native code comes back just before an instruction that it lacks, or that would end the run.
        if m.row_entries[row & 0xFFFF] and registers[NATIVE] and not registers[STATUS] and 16 <= fp <= STACK_WORDS:
            at = call_native(m.row_entries[row & 0xFFFF], m, sp, fp, fuel, 0)
            sp, fp, fuel = registers[SP], registers[FP], registers[FUEL]
            row = at if at < 2 else as_int(m.row_at[at & 0xFFFFF]) or _row(m, at)
            m.arrivals[row & 0xFFFF] |= ENTERED
        if fuel <= 0 or registers[STATUS]:
            return LOOPED if fuel <= 0 else registers[STATUS]
        this = row & 0xFFFF
        if code[this, OPCODE] == UNDECODED:
            _decode(m, this)
            if registers[STATUS]:
                return registers[STATUS]
        fuel -= 1
        m.heat[this] += registers[NATIVE]  # What native code may not run says nothing of what it lacks.
        opcode, count, from_variable = code[this, OPCODE], as_int(code[this, COUNT]), code[this, FROM_VARIABLE]
        if from_variable > 255:
            m.sites[0] += _site_of(as_int(m.addresses[this])) * (from_variable >> 8 & 1)
            m.sites[1] += _site_of(as_int(m.addresses[this])) * (from_variable >> 9 & 1)
        a, b = as_int(code[this, OPERANDS]), as_int(code[this, OPERANDS + 1])
        if from_variable & 1:
            a, sp = _variable(memory, stack, variables, a, sp, fp)
        if from_variable & 2:
            b, sp = _variable(memory, stack, variables, b, sp, fp)
        index = 2
        while index < count:
            value = as_int(code[this, OPERANDS + index & 15])
            if from_variable >> index & 1:
                value, sp = _variable(memory, stack, variables, value, sp, fp)
            operands[index & 7], index = value, index + 1
        store, row, value = as_int(code[this, STORE]), as_int(code[this, NEXT]), 0
        holds = returns = False
        if registers[RECORDING] and not memo.note(m, this, a, b, sp):
            memo.stop(m, fuel, -1)

        if opcode == 1:  # je
            holds = a == b or (count > 2 and a == operands[2]) or (count > 3 and a == operands[3])
            for index in range(min(count, 4) if from_variable > 255 else 0):
                m.met[from_variable >> 9 & 1] |= m.thing_bits[
                    (a if index == 0 else b if index == 1 else operands[index]) & 2047
                ]
            if marker >= 0:
                for index in range(1, min(count, 4)):
                    _compare(m, a, b if index == 1 else operands[index])
        elif opcode == 2:  # jl
            holds = signed(a) < signed(b)
        elif opcode == 3:  # jg
            holds = signed(a) > signed(b)
        elif opcode == 128:  # jz
            holds = a == 0
        elif opcode == 140:  # jump, which NEXT has taken
            continue
        elif opcode == 4 or opcode == 134:  # dec_chk, dec
            value, sp = _variable(memory, stack, variables, a & 255, sp, fp)
            store, value, holds = a & 255, value - 1, signed(value - 1 & 0xFFFF) < signed(b)
        elif opcode == 5 or opcode == 133:  # inc_chk, inc
            value, sp = _variable(memory, stack, variables, a & 255, sp, fp)
            store, value, holds = a & 255, value + 1, signed(value + 1 & 0xFFFF) > signed(b)
        elif opcode == 13:  # store
            store, value, sp = a & 255, b, sp + (a == 0)
        elif opcode == 142:  # load
            value = _variable(memory, stack, variables, a & 255, sp, fp)[0]
        elif opcode == 232:  # push
            store, value = 0, a
        elif opcode == 233:  # pull
            store, value, sp = a & 255, as_int(stack[sp & 2047]), sp + 1 + (a == 0)
        elif opcode == 6:  # jin
            if a > last_object:
                return HALTED
            value = relative(memory, a, 0)
            holds = value == b
            if from_variable > 255:
                m.met[from_variable >> 9 & 1] |= m.thing_bits[value & 2047] | m.thing_bits[a & 2047]
        elif opcode == 7:  # test
            holds = a & b == b
        elif opcode == 8:
            value = a | b
        elif opcode == 9:
            value = a & b
        elif opcode == 10:  # test_attr
            if a > last_object or b >= (32 if memory[0] == 3 else 48):
                return HALTED
            holds = a != 0 and memory[entry_of(memory, a) + (b >> 3) & 0xFFFF] & 128 >> (b & 7) != 0
        elif opcode == 15:  # loadw
            value = word(memory, a + 2 * b & 0xFFFF)
        elif opcode == 16:  # loadb
            value = as_int(memory[a + b & 0xFFFF])
        elif opcode == 225 or opcode == 226:  # storew, storeb
            size = 227 - opcode
            at = a + size * b & 0xFFFF
            write(m, at, operands[2], size)
            if registers[STATUS] or (at + size == 0x12 and operands[2] & 1):  # The second starts a transcript.
                return GAVE_UP
        elif opcode == 17 or opcode == 18:  # get_prop, get_prop_addr
            if a > last_object:
                return HALTED
            found, at, size = property_of(memory, a, b)
            if a and opcode == 18:
                value = at if found == b else 0
            elif a and found == b:
                value = as_int(memory[at]) if size == 1 else word(memory, at)
            elif a:
                value = word(memory, word(memory, 0x0A) + 2 * b - 2 & 0xFFFF)
        elif opcode == 132:  # get_prop_len
            head = as_int(memory[a - 1 & 0xFFFF])
            value = (head >> 5 if memory[0] == 3 else head - 1 & 63 if head & 128 else head >> 6) + 1
        elif opcode == 20:
            value = a + b
        elif opcode == 21:
            value = a - b
        elif opcode == 22:
            value = a * b
        elif opcode == 23 or opcode == 24:  # div and mod round towards zero
            if b == 0:
                return FATAL
            value = int(signed(a) / signed(b))
            value = value if opcode == 23 else a - value * b
        elif opcode == 129 or opcode == 130 or opcode == 131:  # get_sibling, get_child, get_parent
            if a > last_object:
                return HALTED
            value = relative(memory, a, 0 if opcode == 131 else opcode - 128)
            holds = value != 0
        elif opcode == 248 or (opcode == 143 and store != NOWHERE):  # not
            value = ~a
        elif opcode == 255:  # check_arg_count
            holds = a <= stack[fp & 2047] & 255
        elif opcode == 191:  # piracy
            holds = True
        elif opcode == 139:  # ret
            returns, value = True, a
        elif opcode == RETURN_TRUE or opcode == RETURN_FALSE:
            returns, value = True, RETURN_FALSE - opcode
        elif opcode == 184:  # ret_popped
            returns, value = True, as_int(stack[sp & 2047])
        elif opcode == 185 and store == NOWHERE:  # pop
            sp += 1
        elif opcode == 185:  # catch
            value = frames(stack, fp)[0]
        elif opcode == 28:  # throw
            for _ in range(frames(stack, fp)[0] - b):
                fp = stack[fp + 1 & 2047] + 1
            returns, value = True, a
        elif opcode == 178 or opcode == 179:  # print, print_ret
            _say(m, as_int(m.addresses[this]))
            if opcode == 179:
                _show(m, 13)
                returns, value = True, 1
            if registers[STATUS]:
                return registers[STATUS]
        elif opcode in (25, 26, 136, 143, 224, 236, 249, 250):  # the calls
            if a:
                at, back = _unpack(memory, a), m.addresses[this]
                local_count = as_int(memory[at])
                if local_count > 15 or not 32 < sp <= STACK_WORDS or registers[STATUS]:
                    return registers[STATUS] or GAVE_UP
                stack[sp - 1 & 2047], stack[sp - 2 & 2047], stack[sp - 3 & 2047] = back >> 9, back & 511, fp - 1
                stack[sp - 4 & 2047] = (store == NOWHERE) << 12 | local_count << 8 | count - 1
                fp, sp, operands[1] = sp - 4, sp - 4 - local_count, b
                has_defaults = memory[0] < 5
                for index in range(1, local_count + 1):
                    default = word(memory, at + 2 * index - 1) if has_defaults else 0
                    stack[fp - index & 2047] = operands[index & 7] if index < count else default
                at += 1 + 2 * local_count * has_defaults
                if registers[TRAP] == back or registers[TRAP] == ANY_CALL:
                    registers[AT], registers[SP], registers[FP], registers[FUEL] = at, sp, fp, fuel
                    registers[CALLER] = back
                    return TRAPPED
                is_remembered = not m.is_plain[a & 0xFFFF] and registers[NATIVE] and registers[INDEXED]
                value = memo.recall(m, a, count, fp, fuel) if is_remembered else -1
                if value < 0:
                    row = as_int(m.row_at[at & 0xFFFFF]) or _row(m, at)
                    m.arrivals[row & 0xFFFF] |= ENTERED
                    continue
                returns, fuel = True, fuel - (value >> 16)
        elif opcode == READ or opcode == READ_KEY:
            if registers[HAS_READ] or opcode == READ_KEY:
                for index in range(count):  # A snapshot is from before the operands are popped.
                    sp -= from_variable >> index & 1 and code[this, OPERANDS + index & 15] == 0
                registers[PC] = m.addresses[this] - code[this, LENGTH] + 1
                registers[SP], registers[FP], registers[WAITING] = sp, fp, opcode
                registers[PRINTED] = registers[BELOW if opcode == READ and registers[STATUS_ROWS] else PRINTED]
                return registers[STATUS] or (AT_PROMPT if registers[HAS_READ] else GAVE_UP)
            _read(m, a, b if count > 1 else 0)
            registers[HAS_READ], value = 1, 13
        else:
            value = _rare(m, as_int(opcode), count, a, b)
            holds = value != 0
            if registers[STATUS]:
                return registers[STATUS]

        if returns:
            at = (stack[fp + 3 & 2047] << 9 | stack[fp + 2 & 2047]) & 0x7FFFF
            if at == 0:
                registers[FUEL] = fuel
                return RETURNED
            store, at = (NOWHERE, at) if stack[fp & 2047] >> 12 else (as_int(memory[at]), at + 1)
            if registers[RECORDING] and (fp == registers[RECORDING] or not memo.note_result(m, store)):
                memo.stop(m, fuel, value & 0xFFFF if fp == registers[RECORDING] else -1)
            sp, fp, row = fp + 4, stack[fp + 1 & 2047] + 1, as_int(m.row_at[at]) or _row(m, at)
            m.arrivals[row & 0xFFFF] |= ENTERED if store == NOWHERE else WITH_RESULT
            m.heat[row & 0xFFFF] += registers[NATIVE] & (m.row_entries[row & 0xFFFF] != 0)  # It lacks this way in.
        elif code[this, BRANCH_IF] == holds:
            row = as_int(code[this, TARGET])
        if store == NOWHERE:
            continue
        if store == 0:
            sp -= 1
            stack[sp & 2047] = value
        elif store < 16:
            stack[fp - store & 2047] = value
        else:
            write(m, variables + 2 * store, value, 2)


@cache
def interpreter() -> Any:
    """The compiled interpreter. Probes reach it by its `address`, so that it is compiled only once."""
    return cached(
        cfunc, types.int64(from_dtype(LAYOUT), *[types.int64] * 4), imports=[layout, memo, tables], **OPTIONS
    )(_interpret)
