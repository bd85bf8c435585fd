"""Keeps compiled programs between runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
from jax.experimental.compilation_cache import compilation_cache

from abstract_play.support.downloads import writable_cache


@contextmanager
def compile_cache(wanted: bool = True) -> Iterator[None]:
    """Turns on JAX's persistent cache for this block, unless the user has set one up."""
    if not wanted or jax.config.jax_compilation_cache_dir:
        yield
        return
    settings = {
        "jax_compilation_cache_dir": str(writable_cache() / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0.2,
    }
    before = {name: getattr(jax.config, name) for name in settings}

    def apply(values: dict) -> None:
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()  # JAX looks at the settings only once unless told to.

    apply(settings)
    try:
        yield
    finally:
        apply(before)
