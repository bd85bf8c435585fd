"""Keeps Numba's machine code between runs, where there is a place for it."""

from collections.abc import Callable
from typing import Any


def cached(compiler: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[[Callable], Any]:
    """A decorator like `compiler(*arguments, cache=True, **options)`, for `njit` or `cfunc`.

    Numba refuses to compile if it can write neither beside the source nor in the user's home. This then compiles anew.
    """

    def decorate(function: Callable) -> Any:
        try:
            return compiler(*arguments, cache=True, **options)(function)
        except RuntimeError:
            return compiler(*arguments, **options)(function)

    return decorate
