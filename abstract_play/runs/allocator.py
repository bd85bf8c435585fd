"""Stops the C library from handing the update's scratch memory back to the system after every call."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -2, -3, -4, -8  # From glibc's malloc.h.
_KEEP = {_TRIM_THRESHOLD: 2**30, _TOP_PAD: 2**26, _MMAP_MAX: 0, _ARENA_MAX: 1}
# glibc has no way to read these. They are its defaults, with the thresholds at which its own tuning settles.
_USUAL = {_TRIM_THRESHOLD: 2**26, _TOP_PAD: 2**17, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 2**16}


@contextmanager
def reuse_freed_memory() -> Iterator[None]:
    """Makes glibc keep freed blocks during this block.

    XLA allocates scratch space anew for each call, and the page faults would take nearly as long as the update.
    Only the main arena can keep a block above 64 MB. Threads that start from here on use it, for good, so enter this
    before JAX starts its own.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option, value in _KEEP.items():
        libc.mallopt(option, value)
    try:
        yield
    finally:
        for option, value in _USUAL.items():
            libc.mallopt(option, value)
        release_freed_memory()


def release_freed_memory() -> None:
    """Gives free memory back to the system. After a rare, large job, its thread would keep it for the whole run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
