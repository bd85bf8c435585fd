"""Writes LLVM's language for the machine's memory, stack and variables. A story's values are i16, and addresses i64."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from abstract_play.games.machine.layout import LAYOUT, NOWHERE, PAGE_BITS
from abstract_play.games.machine.story import Story

_OFFSETS = {name: field[1] for name, field in (LAYOUT.fields or {}).items()}
_PARAMETERS = "(ptr %m, i64 %sp, i64 %fp, i64 %fuel, i64 %result)"

type Value = str | int


class Path(NamedTuple):
    """What differs from the function's arguments, at one place in it."""

    popped: int
    spent: int
    known: dict[tuple[bool, int], Value]  # Words of the stack, by whether they count from fp and by their offset.


class IrWriter:
    """Each method adds lines to the function that is being written, and returns the name of their result."""

    def __init__(self, story: Story) -> None:
        self._story, self._lines, self._names = story, list[str](), (f"%v{number}" for number in count())
        self._path = Path(0, 0, {})
        self._before = self._path, 0  # The path to the present instruction, and its address.
        self._refusal: str | None = None  # The label at which it is left to the interpreter.
        self._refusals = list[tuple[str, Path, int]]()

    def _global(self, variable: int) -> int:
        return self._story.globals + 2 * (variable - 16)

    def _line(self, text: str) -> None:
        self._lines.append(text)

    def _let(self, expression: str) -> str:
        self._lines.append(f"{(name := next(self._names))} = {expression}")
        return name

    def _begin(self, name: str) -> None:
        self._line(f"define internal i64 @{name}{_PARAMETERS} nounwind {{\nstart:")

    def _label(self, name: str) -> None:
        self._line(f"{name[1:]}:")

    def _wide(self, value: Value, kind: str = "i16") -> Value:
        return value if isinstance(value, int) else self._let(f"zext {kind} {value} to i64")

    def _at(self, field: str, offset: int, index: Value = 0, step: int = 1) -> str:
        """A pointer `offset + index * step` bytes into a field."""
        offset += _OFFSETS[field] + (index * step if isinstance(index, int) else 0)
        base = self._let(f"getelementptr i8, ptr %m, i64 {offset}")
        return base if isinstance(index, int) else self._let(f"getelementptr [{step} x i8], ptr {base}, i64 {index}")

    def _load(self, kind: str, pointer: str) -> str:
        return self._let(f"load {kind}, ptr {pointer}, align 1")

    def _put(self, kind: str, value: Value, pointer: str) -> None:
        self._line(f"store {kind} {value}, ptr {pointer}, align 1")

    def _swapped(self, value: Value) -> str:
        return self._let(f"call i16 @llvm.bswap.i16(i16 {value})")

    def _read(self, pointer: str, size: int) -> str:
        if size == 2:
            return self._swapped(self._load("i16", pointer))
        return self._let(f"zext i8 {self._load('i8', pointer)} to i16")

    def _write(self, at: Value, value: Value, size: int) -> None:
        stored = self._swapped(value) if size == 2 else self._let(f"trunc i16 {value} to i8")
        self._put(f"i{8 * size}", stored, self._at("memory", 0, at))
        if isinstance(at, int):
            pages: Iterable[Value] = {at >> PAGE_BITS, at + size - 1 >> PAGE_BITS}
        else:
            pages = [self._let(f"lshr i64 {self._let(f'add i64 {at}, {n}')}, {PAGE_BITS}") for n in range(size)]
        for page in pages:
            self._put("i8", 1, self._at("dirty", 0, page))

    def _within(self, value: Value, low: int, high: int) -> str:
        if isinstance(value, int):
            return str(low <= value <= high).lower()
        return self._let(f"icmp ule i64 {self._let(f'sub i64 {value}, {low}')}, {high - low}")

    def _require(self, condition: str) -> None:
        """Unless it holds, the interpreter takes over from the start of this instruction."""
        if condition == "true":
            return
        if self._refusal is None:
            self._refusal = next(self._names)
            self._refusals.append((self._refusal, *self._before))
        self._line(f"br i1 {condition}, label {(onward := next(self._names))}, label {self._refusal}, !prof !0")
        self._label(onward)

    def _sp(self) -> str:
        return self._let(f"add i64 %sp, {self._path.popped}")

    def _fuel(self) -> str:
        return self._let(f"sub i64 %fuel, {self._path.spent}")

    def _slot(self, variable: int) -> tuple[tuple[bool, int], str]:
        if variable:
            return (True, variable), self._at("stack", -2 * variable, "%fp", 2)
        return (False, self._path.popped), self._at("stack", 0, self._let(f"and i64 {self._sp()}, 2047"), 2)

    def _move_sp(self, words: int) -> None:
        self._path = self._path._replace(popped=self._path.popped + words)

    def _get(self, variable: int) -> Value:
        if variable >= 16:
            return self._read(self._at("memory", self._global(variable)), 2)
        if (value := self._path.known.get((variable > 0, variable or self._path.popped))) is None:
            key, pointer = self._slot(variable)
            self._path = self._path._replace(known=self._path.known | {key: (value := self._load("i16", pointer))})
        self._move_sp(variable == 0)
        return value

    def _set(self, variable: int, value: Value) -> None:
        if 16 <= variable < NOWHERE:
            self._write(self._global(variable), value, 2)
        elif variable < 16:
            self._move_sp(-(variable == 0))
            key, pointer = self._slot(variable)
            self._put("i16", value, pointer)
            # A faulty story can make its locals and its pushed words overlap.
            others = {other: kept for other, kept in self._path.known.items() if variable and other[0]}
            self._path = self._path._replace(known=others | {key: value})
