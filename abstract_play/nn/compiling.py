"""How programs are compiled: the precision of their products, and the options that are fastest on a CPU."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import jax
import numpy as np

_TOLERANCE = 1e-4  # Of each array's largest entry. Rounding accounts for a hundredth of that.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # It splits tiny loops between threads.
    # The products take microseconds each, which is less than it takes to wake another thread.
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_prefer_vector_width": 512,
}
_FOR_TEXTS = {
    # Eigen's products and YNNPACK's sums round differently with the number of cores. YNNPACK's products do not.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # Without YNNPACK, the second pass would write out all that a sum is about to add up.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}


def precision(dtype: str = "float32") -> AbstractContextManager:
    """For the products traced in this block. Left to itself, a GPU rounds float32 to TF32, and a TPU to bfloat16."""
    return jax.default_matmul_precision("tensorfloat32" if dtype == "tf32" else "highest")


def require_close(found: Any, expected: Any) -> None:
    """Raises an error unless a kernel's tree of results is the padded kernel's, but for rounding."""
    for ours, theirs in zip(*(jax.tree.leaves(jax.device_get(tree)) for tree in (found, expected)), strict=True):
        if not (abs(ours - theirs) <= _TOLERANCE * abs(theirs).max()).all():
            raise ArithmeticError("its results differ from the padded kernel's")


@cache
def compiler_options(for_texts: bool = True) -> dict[str, Any]:
    """For `jax.jit`. XLA retires options from one release to the next, so those that it refuses are left out."""
    if jax.default_backend() != "cpu":
        return {}
    nothing = jax.jit(lambda value: value).lower(np.float32(0))
    accepted = {}
    for name, value in (_CPU_OPTIONS | (_FOR_TEXTS if for_texts else {})).items():
        try:
            nothing.compile({name: value})
        except jax.errors.JaxRuntimeError:
            continue
        accepted[name] = value
    return accepted
