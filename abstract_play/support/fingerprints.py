"""A checksum of a user's function and of all that it reads, which is the same in every process."""

import ast
import dis
import hashlib
import inspect
import site
import sys
import sysconfig
import textwrap
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property, reduce
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
_FLAX_BOOKKEEPING = {"_id", "_state", "_parent_ref"}  # Of a module, which these tell apart from an equal one.


class Opaque(Exception):
    """A value whose contents cannot be read. The argument is the name of its type."""


def fingerprint(function: FunctionType) -> str:
    """Eight hex digits, from the function's source and from the values, helpers and classes that it reaches.

    What comes from an installed library counts by its name alone.
    """
    return f"{zlib.crc32(repr(_Describer(function).function(function)).encode()):08x}"


def class_fingerprint(maker: Any) -> str:
    """The same for a class, or a `functools.partial` of one."""
    describer = _Describer(lambda: None)
    describer.package = getattr(maker, "func", maker).__module__.partition(".")[0]
    return f"{zlib.crc32(describer.describe(maker, frozenset()).encode()):08x}"


def source_fingerprint(function: Any) -> str:
    """Eight hex digits from a callable's source alone, for one that holds state, such as a pretrained model."""
    inner = getattr(function, "func", function)
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    return f"{zlib.crc32(repr(code and _words_of(code)).encode()):08x}"


class _Describer:
    def __init__(self, root: Any) -> None:
        self.package = (root.__module__ or "").partition(".")[0]  # The user's own, even if it is installed.
        self._seen: dict[int, tuple[Any, str]] = {id(root): (root, "itself")}  # Holding a value keeps its id unique.

    def function(self, function: FunctionType) -> tuple[list[str], list[str]]:
        """Its words, and a line for each thing that it reads. Stored runs have labels of this form, so it must last."""
        code, read = function.__code__, list[tuple[Any, Any]](enumerate(function.__defaults__ or ()))
        read += (function.__kwdefaults__ or {}).items()
        read += ((f".{name}", value) for name, value in vars(function).items())
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                read.append((name, cell.cell_contents))
        words = [code.co_qualname]
        if not self._is_library(function.__globals__.get("__name__")):
            words = _words_of(code)
            read += self._globals_of(function)
        attributes = frozenset(name for inner in _nested(code) for name in inner.co_names)
        return words, sorted(f"{name}={self.describe(value, attributes)}" for name, value in read)

    def _globals_of(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        """Less the libraries and what is imported from them by its own name, which the source shows already."""
        steps = {(step.opname, step.argval) for code in _nested(function.__code__) for step in _naming_steps(code)}
        for operation, name in sorted(steps):
            if operation == "IMPORT_NAME":
                package = function.__globals__.get("__package__")
                for module in (name, resolve_name(f".{name}", package)) if package else (name,):
                    with suppress(ImportError, ValueError):
                        if not self._is_library(module):
                            yield module, import_module(module)
            elif name in function.__globals__:
                value = function.__globals__[name]
                is_module = isinstance(value, ModuleType) and self._is_library(value.__name__)
                if not (is_module or (self._library_name(value) or "").endswith(f".{name}")):
                    yield name, value

    def describe(self, value: Any, attributes: frozenset[str]) -> str:
        """`attributes` are those that the reading function names, and so may take from a module."""
        if value is None or isinstance(value, int | float | complex | str | bytes):
            return repr(value)
        if name := self._library_name(value):
            return name
        key = hash((id(value), attributes)) if isinstance(value, ModuleType) else id(value)
        if key not in self._seen:
            self._seen[key] = value, "itself"  # For a value that holds itself.
            parts = repr((type(value).__name__, self._parts(value, attributes)))
            self._seen[key] = value, hashlib.sha256(parts.encode()).hexdigest()
        return self._seen[key][1]

    def _parts(self, value: Any, attributes: frozenset[str]) -> Any:
        def each(*values: Any) -> list[str]:
            return [self.describe(inner, attributes) for inner in values]

        match value:
            case FunctionType():
                return self.function(value)
            case MethodType():
                return each(value.__func__, value.__self__)
            case ModuleType():
                return [each(name, vars(value)[name]) for name in sorted(attributes & vars(value).keys())]
            case type():
                members = [item for item in sorted(vars(value).items()) if _is_authored(*item)]
                return value.__qualname__, each(*value.__bases__, *members)
            case property():
                return each(value.fget)
            case cached_property():
                return each(value.func)
            case set() | frozenset():
                return sorted(each(*value))
            case list() | tuple():
                return each(type(value), *value)
            case Mapping() if self._is_library(type(value).__module__):
                return each(*value.items())
        if is_dataclass(value):
            names = {*getattr(value, "__dict__", ()), *(field.name for field in fields(value))} - _FLAX_BOOKKEEPING
            return each(type(value), *((name, getattr(value, name, None)) for name in sorted(names)))
        if hasattr(value, "__wrapped__"):  # Such as a jitted helper.
            helpers = [
                inner for _, inner in sorted(getattr(value, "__dict__", {}).items()) if inspect.isfunction(inner)
            ]
            return each(value.__wrapped__, *helpers)
        with suppress(TypeError):  # As for a JAX key, which goes on below.
            if hasattr(value, "__array__") and not (array := np.asarray(value)).dtype.hasobject:
                return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        try:
            state = value.__reduce_ex__(4)  # What pickle would store.
        except Exception:
            raise Opaque(type(value).__name__) from None
        if isinstance(state, str):
            return state
        return each(*(list(part) if isinstance(part, Iterator) else part for part in state))

    def _library_name(self, value: Any) -> str | None:
        """For a library's module, or anything that one has a name for. Such a name outlasts a move inside it."""
        if isinstance(value, ModuleType):
            return value.__name__ if self._is_library(value.__name__) else None
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
        if not (isinstance(module, str) and isinstance(name, str) and self._is_library(module)):
            return None
        path = getattr(value, "__qualname__", name).split(".")
        found = reduce(lambda holder, part: getattr(holder, part, None), path, sys.modules.get(module))
        return f"{module.partition('.')[0]}.{name}" if found is value or isinstance(value, type) else None

    def _is_library(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if not package or package in (self.package, "__main__"):
            return False
        if package == "abstract_play":  # It may run from a clone.
            return True
        try:
            spec = find_spec(package)
        except ValueError:  # It was made in memory.
            return False
        places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
        return any(
            place in ("built-in", "frozen") or any(map(Path(place).is_relative_to, _LIBRARIES)) for place in places
        )


def _is_authored(name: str, member: Any) -> bool:
    """Whether a class's member comes from its source, and not from Python's bookkeeping."""
    if name.startswith(("__", "_abc_")):
        code = inspect.unwrap(member).__code__ if inspect.isfunction(member) else None
        return code is not None and code.co_name == name != "__annotate__" and "__create_fn__" not in code.co_qualname
    return not inspect.isdatadescriptor(member) or isinstance(member, property)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _naming_steps(code: CodeType) -> Iterator[dis.Instruction]:
    return (step for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME"))


def _words_of(code: CodeType) -> list[str]:
    """The source's words. Without a source of its own, as for a lambda, the bytecode, which ties it to one Python."""
    with suppress(OSError, SyntaxError):
        if code.co_name != "<lambda>":
            source = inspect.getsource(code)
            # Words lose the indentation, which matters once a function has a block.
            depths = list(_depths(ast.parse(textwrap.dedent(source))))
            return source.split() + [repr(depths)] * (max(depths) > 2)
    constants = [
        [sorted(map(repr, value)) if isinstance(value, frozenset) else value for value in inner.co_consts]
        for inner in _nested(code)
    ]
    return [
        repr((inner.co_code, inner.co_names, [value for value in values if not isinstance(value, CodeType)]))
        for inner, values in zip(_nested(code), constants, strict=True)
    ]


def _depths(node: ast.AST, depth: int = 0) -> Iterator[int]:
    """How many statements each statement lies within, itself included."""
    if isinstance(node, ast.stmt):
        yield (depth := depth + 1)
    for child in ast.iter_child_nodes(node):
        yield from _depths(child, depth)
