"""Chooses kernels. The fast ones lean on parts of JAX and Numba that can change, so each is checked."""

from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from abstract_play.nn import recurrence
from abstract_play.nn.compiling import precision, require_close
from abstract_play.nn.cpu import (
    IncompatibleXla,
    VideoKernels,
    check_packed_kernel,
    check_video_kernels,
    load_video_kernels,
)
from abstract_play.support.errors import UserError
from abstract_play.support.printing import say_once

_HOPPER = 9  # The compute capability of an H100 or H200.


def choose_kernel(wanted: str) -> str:
    """The kernel that a setting means here: packed, pallas or padded.

    auto takes the Pallas kernel only on the generation of GPUs on which it has been run.
    """
    device = jax.local_devices()[0]
    generation = int(float(getattr(device, "compute_capability", 0))) if "NVIDIA" in device.device_kind else 0
    if wanted == "pallas" and generation < _HOPPER:
        raise UserError(f"The pallas kernel needs an NVIDIA GPU from Hopper on, not {device.device_kind}.")
    on_a_gpu = "pallas" if generation == _HOPPER or wanted == "pallas" else None
    fast = "packed" if jax.default_backend() == "cpu" else on_a_gpu
    if wanted == "padded" or fast is None:
        return "padded"
    if (fault := fault_of(check_packed_kernel if fast == "packed" else check_pallas_kernel)) is None:
        return fast
    if wanted == fast:
        raise UserError(f"The {fast} kernel cannot be used here ({fault}). Use --kernel auto or padded.")
    say_once(f"The {fast} kernel cannot be used here ({fault}). Using the padded one, which is slower.")
    return "padded"


def video_kernels() -> VideoKernels:
    """The fastest here. An accelerator is quicker to convolve every window than to find the distinct ones."""
    if jax.default_backend() == "cpu":
        if (fault := fault_of(check_video_kernels)) is None:
            return load_video_kernels()
        say_once(f"The CPU's kernels cannot be used here ({fault}). Using plain ones, which are slower.")
    return VideoKernels()


@cache
def fault_of(check: Callable[[], None]) -> str | None:
    """Why a kernel cannot be built or trusted here, in one line. None if it can."""
    try:
        check()
    except MemoryError:
        raise
    except Exception as error:  # A new Numba or JAX can fail in any way.
        lines = [line for line in str(error).splitlines() if line.strip()]
        cause = " ".join(" ".join(lines[:2]).split())[:200]
        return cause if isinstance(error, IncompatibleXla) else f"{type(error).__name__}: {cause}"
    return None


def check_pallas_kernel() -> None:
    """Raises an error unless its states and gradients are those of the plain loop, on an example."""
    from abstract_play.nn import pallas

    lengths, size, random = np.array([2, 0, 3, 1, 2], np.int32), 8, np.random.default_rng(0)
    shapes = (10, 3 * size), (size, 3 * size), (3 * size,), (len(lengths), size)
    arrays = [random.standard_normal(shape, np.float32) / 2 for shape in shapes]

    def loss(sweep: recurrence.Sweep, arrays: list[Array]) -> Array:
        spans = recurrence.Spans(*map(jnp.asarray, (lengths.cumsum() - lengths, lengths)))
        return jnp.square(recurrence.states_after(sweep, "float32", *arrays, spans)).sum()  # type: ignore[call-arg]

    with precision():
        sweeps = pallas.sweep, partial(recurrence.loop, dtype="float32")
        require_close(*(jax.jit(jax.value_and_grad(partial(loss, sweep)))(arrays) for sweep in sweeps))
