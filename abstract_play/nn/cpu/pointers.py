"""Raw memory for Numba: pointers to words of 8 bytes. The intrinsics exist only in compiled code."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

WORDS = types.CPointer(types.int64)
compiled = register_jitable(no_cfunc_wrapper=True, error_model="numpy", _nrt=False)


@intrinsic
def words_at(typing: Any, address: Any) -> Any:
    """The pointer with this address."""
    return WORDS(address), lambda context, builder, _, values: builder.inttoptr(*values, context.get_value_type(WORDS))


@intrinsic
def address_of(typing: Any, words: Any) -> Any:
    """A pointer's address."""
    return types.int64(words), lambda context, builder, _, values: builder.ptrtoint(*values, cgutils.intp_t)


@intrinsic(prefer_literal=True)
def on_the_stack(typing: Any, count: Any) -> Any:
    """Room for `count` words, which lasts until the calling function returns."""
    return WORDS(count), lambda context, builder, *_: cgutils.alloca_once(builder, cgutils.intp_t, count.literal_value)


@intrinsic(prefer_literal=True)
def symbol(typing: Any, name: Any) -> Any:
    """The memory that `llvmlite.binding.add_symbol` named. Unlike an address, a name can be kept in Numba's cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Any:
        known = builder.module.globals.get(name.literal_value)
        return known or cgutils.add_global_variable(builder.module, cgutils.intp_t, name.literal_value)

    return WORDS(name), emit
