"""How these models are compiled."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax

from abstract_play.nn.compiling import compiler_options, precision


def jit(function: Callable, **arguments: Any) -> Callable:
    """`jax.jit` in float32, with the options that are fastest on a CPU."""

    @wraps(function)
    def in_float32(*values: Any) -> Any:
        with precision():
            return function(*values)

    return jax.jit(in_float32, compiler_options=compiler_options(for_texts=False), **arguments)
