"""Keeps Numba's machine code between runs, where there is a place for it."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

_PYTHON = f"{sys.version_info.major}{sys.version_info.minor}"


def cached(
    compiler: Callable[..., Any], *arguments: Any, imports: Sequence[ModuleType] = (), **options: Any
) -> Callable[[Callable], Any]:
    """A decorator like `compiler(*arguments, cache=True, **options)`, for `njit` or `cfunc`.

    Numba sees edits to the function's own file alone, so `imports` names the other modules that get compiled into it.
    Numba refuses to compile if it can write neither beside the source nor in the user's home. This then compiles anew.
    """

    def decorate(function: Callable) -> Any:
        if imports:  # The name is part of the cache's key.
            function.__qualname__ += f"_{crc32(b''.join(Path(str(each.__file__)).read_bytes() for each in imports)):x}"
        try:
            return compiler(*arguments, cache=True, **options)(function)
        except RuntimeError:
            return compiler(*arguments, **options)(function)

    return decorate


def awaits_compiling(function: Any) -> bool:
    """Whether an `njit` function from `cached` has a place in the cache, and is neither there nor compiled here."""
    if function.signatures or not (folder := function.stats.cache_path):
        return False
    return not any(Path(folder).glob(f"*.{function.py_func.__qualname__}-*.py{_PYTHON}*.nbi"))
