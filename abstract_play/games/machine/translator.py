"""Translates the instructions that the interpreter has run most into LLVM's language.

Native code works on the interpreter's own stack and memory, and counts the same instructions. Each function is a tree
of instructions with one way in, and ends in a tail call. Before any instruction that could fault, it checks, and leaves
that instruction to the interpreter. So a run ends alike whichever parts of it are native.
"""

from collections import Counter
from typing import Any, NamedTuple

from abstract_play.games.machine.ir_writer import IrWriter, Path, Value
from abstract_play.games.machine.layout import (
    CALLS,
    CODE_BYTES,
    DEPTH,
    ENTERED,
    FP,
    FUEL,
    IS_BYTE,
    IS_OWN,
    LENGTH,
    NEVER,
    NOWHERE,
    OPCODE,
    OPERANDS,
    QUIET,
    RETURN_FALSE,
    RETURN_TRUE,
    ROW,
    SP,
    STACK_WORDS,
    STATUS_ROWS,
    TRAP,
    UNDECODED,
    WITH_RESULT,
    Machine,
    site_of,
)
from abstract_play.games.machine.story import Story, word_at

_COMPARISONS = {2: "slt", 3: "sgt", 128: "eq"}
_ARITHMETIC = {8: "or", 9: "and", 20: "add", 21: "sub", 22: "mul"}
_STEPS = {4: (-1, "slt"), 134: (-1, "slt"), 5: (1, "sgt"), 133: (1, "sgt")}
_PRINTS = {135, 138, 141, 178, 179, 187, 229, 230}
_NAME_VARIABLES = {*_STEPS, 13, 142, 233}
_OTHERS = {1, 6, 7, 10, 11, 12, 15, 16, 17, 18, 23, 24, 129, 130, 131, 132, 139, 140, 184, 225, 226, 232, 248, 255}
KNOWN = {*_COMPARISONS, *_ARITHMETIC, *_PRINTS, *_NAME_VARIABLES, *_OTHERS, *CALLS, RETURN_TRUE, RETURN_FALSE}
_RETURNS = {139, 179, 184, RETURN_TRUE, RETURN_FALSE}


class _Instruction(NamedTuple):
    opcode: int
    size: int
    from_variable: int
    store: int
    branch_if: int
    following: int
    target: int
    operands: list[int]
    start: int
    end: int


def start_of(m: Machine, rows: Any) -> Any:
    """The address of the instruction in a row, or in each of an array of them."""
    return m["addresses"][rows] - m["code"][rows, LENGTH] * (m["code"][rows, OPCODE] != UNDECODED)


class Translator(IrWriter):
    """Writes one module, whose array `entries` has pairs of an index into the machine's `entries` and a function."""

    def __init__(self, m: Machine, story: Story, objects: int, rows: list[int]) -> None:
        """`objects` is how many have their properties indexed."""
        super().__init__(story)
        self._m, self._objects = m, objects
        fresh = (row for row in (0, 1, *rows) if not m["row_entries"][row])
        self._hot = {row: each for row in fresh if self._is_known(each := self._decoded(row))}
        ways_in = Counter[int]()
        for each in self._hot.values():
            # The interpreter prints aloud, and then needs a way back in.
            is_call = each.opcode in CALLS and each.operands[0] and not each.from_variable & 1
            ways_in[each.following] += 2 if each.opcode in _PRINTS else not (is_call or each.opcode in _RETURNS)
            ways_in[each.target] += each.branch_if != NEVER
            for row in (each.following, each.target):  # A loop may be entered from an instruction that is cold.
                ways_in[row] += row in self._hot and self._hot[row].start <= each.start
        arrivals = {row: int(m["arrivals"][row]) for row in rows if row > 1}
        self._roots = {
            row
            for row, how in arrivals.items()
            if row in self._hot and (how & ENTERED or ways_in[row] + bool(how & WITH_RESULT) != 1)
        }
        self._results = {row for row, how in arrivals.items() if how & WITH_RESULT}
        self._results = {row for row in self._results if self._is_plain(int(m["memory"][self._start(row) - 1]))}
        self._row_at = {self._hot[row].start: row for row in self._roots}

    def module(self) -> tuple[str, int]:
        """The module's text, and how many entries it has."""
        wanted = {2 * self._start(row): row for row in self._roots}
        wanted |= {2 * self._start(row) - 1: row for row in self._results}
        wanted = {index: row for index, row in wanted.items() if index % 2 == 0 or not self._m["entries"][index]}
        self._begin("leave")
        for register, value in ((SP, "%sp"), (FP, "%fp"), (FUEL, "%fuel")):
            self._line(f"store i64 {value}, ptr {self._at('registers', 8 * register)}")
        self._line("ret i64 %result\n}")
        for index, row in wanted.items():
            self._function(index, row)
        pairs = ", ".join(f"ptr inttoptr (i64 {index} to ptr), ptr @f{index}" for index in wanted)
        self._line(f"@entries = global [{2 * len(wanted)} x ptr] [{pairs}]")
        self._line('!0 = !{!"branch_weights", i32 2000, i32 1}')
        return "\n".join(self._lines), len(wanted)

    def _start(self, row: int) -> int:
        return row if row < 2 else int(start_of(self._m, row))

    def _decoded(self, row: int) -> _Instruction:
        words = self._m["code"][row].tolist()
        head, end = words[:OPERANDS], int(self._m["addresses"][row])
        return _Instruction(*head, words[OPERANDS:LENGTH], self._start(row), end)  # type: ignore[call-arg]

    def _is_known(self, each: _Instruction) -> bool:
        if each.opcode in _NAME_VARIABLES and (each.from_variable & 1 or not self._is_plain(each.operands[0] & 255)):
            return False
        is_not = each.opcode == 143 and each.store != NOWHERE
        return each.opcode in KNOWN and not is_not and (each.store == NOWHERE or self._is_plain(each.store))

    def _is_plain(self, variable: int) -> bool:
        """Whether a variable can be written with no check."""
        at = self._global(variable)
        return variable < 16 or (at + 2 <= self._story.static and not self._m["structure"][at : at + 2].any())

    def _tail(self, function: str, sp: str, fp: str, result: Value) -> None:
        arguments = f"ptr %m, i64 {sp}, i64 {fp}, i64 {self._fuel()}, i64 {result}"
        self._line(f"ret i64 {self._let(f'musttail call i64 {function}({arguments})')}")

    def _jump(self, address: Value, sp: str, fp: str) -> None:
        if address in self._row_at:
            return self._tail(f"@f{2 * int(address)}", sp, fp, "poison")
        entry = self._load("ptr", self._at("entries", 0, address, 16))
        found = self._let(f"select i1 {self._let(f'icmp eq ptr {entry}, null')}, ptr @leave, ptr {entry}")
        return self._tail(found, sp, fp, address)

    def _fork(self, condition: Value, row: int, start: int, cleared: int) -> None:
        """If it holds, sets the variable `cleared` to 0 and goes to a row."""
        taken, passed = next(self._names), next(self._names)
        self._line(f"br i1 {condition}, label {taken}, label {passed}")
        self._branches.append((taken, self._path, row, start, cleared))
        self._label(passed)

    def _function(self, index: int, row: int) -> None:
        self._begin(f"f{index}")
        self._path, self._refusals = Path(0, 0, {}), list[tuple[str, Path, int]]()
        self._branches = list[tuple[str, Path, int, int, int]]()
        if index % 2:
            self._set(int(self._m["memory"][index // 2]), self._let("trunc i64 %result to i16"))
        self._follow(self._onward(row, 0) if index % 2 else row)
        while self._branches:
            label, self._path, row, start, cleared = self._branches.pop()
            self._label(label)
            self._set(cleared, 0)
            self._follow(self._onward(row, start))
        for label, path, start in self._refusals:
            self._path = path
            self._label(label)
            self._tail("@leave", self._sp(), "%fp", start)
        self._line("}")

    def _follow(self, row: int | None) -> None:
        while row is not None:
            each = self._hot[row]
            self._before, self._refusal = (self._path, each.start), None
            self._path = self._path._replace(spent=self._path.spent + 1)
            row = self._instruction(each)

    def _onward(self, row: int, start: int) -> int | None:
        """The row, if it belongs to this tree. Otherwise this jumps to it, from the instruction at `start`."""
        if row in self._hot and row not in self._roots:
            return row
        address = self._start(row)
        if address <= start:  # Every loop has such a jump.
            self._before, self._refusal = (self._path, address), None
            self._require(self._let(f"icmp sgt i64 {self._fuel()}, 0"))
        self._jump(address, self._sp(), "%fp")
        return None

    def _return(self, value: Value) -> None:
        flags, caller, low, high = (
            self._wide(self._load("i16", self._at("stack", 2 * word, "%fp", 2))) for word in range(4)
        )
        back = self._let(f"and i64 {self._let(f'or i64 {self._let(f"shl i64 {high}, 9")}, {low}')}, {CODE_BYTES - 1}")
        has_result = self._wide(self._let(f"icmp ult i64 {flags}, 4096"), "i1")
        index = self._let(f"or i64 {self._let(f'shl i64 {back}, 1')}, {has_result}")
        entry, fp = self._load("ptr", self._at("entries", 0, index, 8)), self._let(f"add i64 {caller}, 1")
        self._require(self._let(f"icmp ne ptr {entry}, null"))
        self._require(self._within(fp, 16, STACK_WORDS))
        self._require(self._let(f"icmp sgt i64 {self._fuel()}, 0"))
        self._tail(entry, self._let("add i64 %fp, 4"), fp, self._wide(value))

    def _call(self, each: _Instruction, routine: Value, arguments: list[Value]) -> None:
        data, version, sp = self._story.data, self._story.version, self._sp()
        shift, has_defaults = 1 if version == 3 else 3 if version == 8 else 2, version < 5
        self._require(self._within(sp, 33, STACK_WORDS))
        self._require(self._let(f"icmp sgt i64 {self._fuel()}, 0"))
        self._require(self._let(f"icmp ne i64 {self._load('i64', self._at('registers', 8 * TRAP))}, {each.end}"))
        is_plain = self._load("i8", self._at("is_plain", 0, self._wide(routine)))
        self._require(self._let(f"icmp ne i8 {is_plain}, 0"))  # The interpreter keeps the memo.
        is_fixed = isinstance(routine, int) and self._story.static <= routine << shift < len(data) - 32
        if is_fixed and (size := data[(at := int(routine) << shift)]) <= 15:
            defaults = [word_at(data, at + 1 + 2 * index) * has_defaults for index in range(size)]
            fp = self._push_frame(each, sp, size)
            for index, value in enumerate([*arguments, *defaults[len(arguments) :]][:size], start=1):
                self._put("i16", value, self._at("stack", -2 * index, fp, 2))
            return self._jump(at + 1 + 2 * size * has_defaults, self._let(f"sub i64 {fp}, {size}"), fp)
        start = self._let(f"shl i64 {self._wide(routine)}, {shift}")
        self._require(self._within(start, self._story.static, CODE_BYTES - 33))
        self._require(self._within(words := self._wide(self._load("i8", self._at("memory", 0, start)), "i8"), 0, 15))
        fp = self._push_frame(each, sp, words)
        done = next(self._names)
        for index in range(1, 16):
            is_full, more = self._let(f"icmp ult i64 {words}, {index}"), next(self._names)
            self._line(f"br i1 {is_full}, label {done}, label {more}")
            self._label(more)
            default = self._read(self._at("memory", 2 * index - 1, start), 2) if has_defaults else 0
            self._put("i16", [*arguments[index - 1 :], default][0], self._at("stack", -2 * index, fp, 2))
        self._line(f"br label {done}")
        self._label(done)
        body = self._let(
            f"add i64 {self._let(f'add i64 {start}, 1')}, {self._let(f'mul i64 {words}, {2 * has_defaults}')}"
        )
        return self._jump(body, self._let(f"sub i64 {fp}, {words}"), fp)

    def _push_frame(self, each: _Instruction, sp: str, size: Value) -> str:
        fp = self._let(f"sub i64 {sp}, 4")
        flags = self._let(f"or i64 {self._let(f'shl i64 {size}, 8')}, {(each.store == NOWHERE) << 12 | each.size - 1}")
        for word, value in enumerate((flags, self._let("sub i64 %fp, 1"), each.end & 511, each.end >> 9)):
            self._put("i16", self._let(f"trunc i64 {value} to i16"), self._at("stack", 2 * word, fp, 2))
        return fp

    # Objects.

    def _object(self, number: Value, least: int = 1) -> Value:
        self._require(self._within(wide := self._wide(number), least, self._objects) if self._objects else "false")
        return wide

    def _entry(self, number: Value) -> str:
        """The address of an object's attributes."""
        first, size = (53, 9) if self._story.version == 3 else (112, 14)
        offset = self._let(f"mul i64 {self._object(number)}, {size}")
        return self._let(f"add i64 {offset}, {self._story.object_table + first}")

    def _relative(self, number: Value, field: int) -> str:
        size = 1 if self._story.version == 3 else 2
        return self._read(self._at("memory", 2 + size * (2 + field), self._entry(number)), size)

    def _attribute(self, number: Value, attribute: Value) -> tuple[str, str]:
        """The address of its byte, and its bit."""
        self._require(self._within(wide := self._wide(attribute), 0, 31 if self._story.version == 3 else 47))
        at = self._let(f"add i64 {self._entry(number)}, {self._let(f'lshr i64 {wide}, 3')}")
        return at, self._let(f"lshr i16 128, {self._let(f'and i16 {attribute}, 7')}")

    def _property(self, number: Value, wanted: Value, gives_address: bool) -> str:
        self._require(self._within(wide := self._wide(wanted), 1, 63))
        index = self._let(f"add i64 {self._let(f'shl i64 {self._object(number, 0)}, 6')}, {wide}")
        entry = self._load("i32", self._at("properties", 0, index, 4))
        at, flag = self._let(f"trunc i32 {entry} to i16"), IS_OWN if gives_address else IS_BYTE
        is_set = self._let(f"icmp ne i32 {self._let(f'and i32 {entry}, {flag}')}, 0")
        if gives_address:
            return self._let(f"select i1 {is_set}, i16 {at}, i16 0")
        word = self._read(self._at("memory", 0, self._wide(at)), 2)
        word = self._let(f"select i1 {self._let(f'icmp eq i16 {number}, 0')}, i16 0, i16 {word}")
        return self._let(f"select i1 {is_set}, i16 {self._let(f'lshr i16 {word}, 8')}, i16 {word}")

    def _note_met(self, roles: int, numbers: list[Value]) -> None:
        for number in numbers if roles else ():
            bits = self._load("i64", self._at("thing_bits", 0, self._let(f"and i64 {self._wide(number)}, 2047"), 8))
            pointer = self._at("met", 8 * (roles >> 1))
            self._put("i64", self._let(f"or i64 {self._load('i64', pointer)}, {bits}"), pointer)

    def _require_plain(self, at: Value, size: int) -> None:
        self._require(self._within(at, 0x12, self._story.static - size))
        self._require(self._let(f"icmp eq i{8 * size} {self._load(f'i{8 * size}', self._at('structure', 0, at))}, 0"))

    def _instruction(self, each: _Instruction) -> int | None:
        """Returns the row that follows in this tree, if any."""
        opcode, store, let = each.opcode, each.store, self._let
        roles = each.from_variable >> 8
        for pointer in [self._at("sites", 8 * role) for role in (0, 1) if roles >> role & 1]:
            self._put("i64", let(f"add i64 {self._load('i64', pointer)}, {site_of(each.end)}"), pointer)
        values = [
            self._get(operand) if each.from_variable >> index & 1 else operand
            for index, operand in enumerate(each.operands[: each.size])
        ]
        a, b, c, *_ = *values, 0, 0, 0
        value: Value = 0
        holds: Value = "false"
        if opcode == 1:
            self._note_met(roles, values[:4])
            for other in [b, *values[2:4]]:
                holds = let(f"or i1 {holds}, {let(f'icmp eq i16 {a}, {other}')}")
        elif opcode in _COMPARISONS:
            holds = let(f"icmp {_COMPARISONS[opcode]} i16 {a}, {0 if opcode == 128 else b}")
        elif opcode in _ARITHMETIC:
            value = let(f"{_ARITHMETIC[opcode]} i16 {a}, {b}")
        elif opcode in _STEPS:
            store, value = int(a) & 255, let(f"add i16 {self._get(int(a) & 255)}, {_STEPS[opcode][0]}")
            holds = let(f"icmp {_STEPS[opcode][1]} i16 {value}, {b}")
        elif opcode in (13, 233):  # store, pull
            store, value = int(a) & 255, b if opcode == 13 else self._get(0)
            self._move_sp(a == 0)
        elif opcode == 142:  # load
            value = self._get(int(a) & 255)
            self._move_sp(-(int(a) & 255 == 0))
        elif opcode == 232:  # push
            store, value = 0, a
        elif opcode == 6:  # jin
            holds = let(f"icmp eq i16 {(parent := self._relative(a, 0))}, {b}")
            self._note_met(roles, [parent, a])
        elif opcode == 7:  # test
            holds = let(f"icmp eq i16 {let(f'and i16 {a}, {b}')}, {b}")
        elif opcode in (10, 11, 12):  # test_attr, set_attr, clear_attr
            at, bit = self._attribute(a, b)
            byte = self._read(self._at("memory", 0, at), 1)
            holds = let(f"icmp ne i16 {(masked := let(f'and i16 {byte}, {bit}'))}, 0")
            if opcode != 10:
                self._require_plain(at, 1)
                self._write(at, let(f"or i16 {byte}, {bit}" if opcode == 11 else f"xor i16 {byte}, {masked}"), 1)
        elif opcode in (15, 16, 225, 226):  # loadw, loadb, storew, storeb
            size = 1 + opcode % 2
            address = self._wide(let(f"add i16 {a}, {let(f'mul i16 {b}, {size}')}"))
            if opcode < 225:
                value = self._read(self._at("memory", 0, address), size)
            else:
                self._require_plain(address, size)
                self._write(address, c, size)
        elif opcode in (17, 18):
            value = self._property(a, b, gives_address=opcode == 18)
        elif opcode == 132:  # get_prop_len
            head = self._read(self._at("memory", 0, self._wide(let(f"sub i16 {a}, 1"))), 1)
            value = let(f"lshr i16 {head}, {5 if self._story.version == 3 else 6}")
            if self._story.version > 3:
                long = let(f"and i16 {let(f'sub i16 {head}, 1')}, 63")
                value = let(f"select i1 {let(f'icmp uge i16 {head}, 128')}, i16 {long}, i16 {value}")
            value = let(f"add i16 {value}, 1")
        elif opcode in (23, 24):  # div, mod. Dividing by 0 or -1 can trap.
            self._require(let(f"icmp ugt i16 {let(f'add i16 {b}, 1')}, 1"))
            value = let(f"{'sdiv' if opcode == 23 else 'srem'} i16 {a}, {b}")
        elif opcode in (129, 130, 131):  # get_sibling, get_child, get_parent
            value = self._relative(a, (opcode - 128) % 3)
            holds = let(f"icmp ne i16 {value}, 0")
        elif opcode == 248:
            value = let(f"xor i16 {a}, -1")
        elif opcode == 255:  # check_arg_count
            given = let(f"and i16 {self._load('i16', self._at('stack', 0, '%fp', 2))}, 255")
            holds = let(f"icmp ule i16 {a}, {given}")
        elif opcode in _PRINTS:
            quiet, depth, row, rows = (
                self._load("i64", self._at("registers", 8 * n)) for n in (QUIET, DEPTH, ROW, STATUS_ROWS)
            )
            if opcode in (187, 229):
                in_status = self._wide(let(f"icmp ult i64 {let(f'sub i64 {row}, 1')}, {rows}"), "i1")
                quiet = let(f"or i64 {quiet}, {in_status}")
            self._require(let(f"icmp sgt i64 {quiet}, {depth}"))
            if opcode == 138:
                self._object(a)
        elif opcode in CALLS and (each.operands[0] or each.from_variable & 1):
            if each.from_variable & 1:  # A call to 0 gives 0.
                self._fork(let(f"icmp eq i16 {a}, 0"), each.following, each.start, store)
            self._call(each, a, values[1:])
            return None
        if opcode in _RETURNS:
            self._return(a if opcode == 139 else self._get(0) if opcode == 184 else int(opcode != RETURN_FALSE))
            return None
        self._set(store, value)
        if each.branch_if != NEVER:
            self._fork(holds if each.branch_if else let(f"xor i1 {holds}, true"), each.target, each.start, NOWHERE)
        return self._onward(each.following, each.start)
