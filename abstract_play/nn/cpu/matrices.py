"""Products, copies and sums of matrices whose rows are vectors, for Numba.

They are intrinsics, written straight as LLVM's instructions, which also compiles in a fraction of the time.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from abstract_play.nn.cpu.packing import LANES
from abstract_play.nn.cpu.vectors import FLOATS, MAY_FUSE, ROWS, VECTOR, repeat

_SQUARE = 8  # The side of the blocks that are transposed in registers.


class _Matrix:
    """An array among an intrinsic's arguments."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder, self.kind = context, builder, kind
        self._array = context.make_array(kind)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self._array.shape)

    def at(self, *index: Any) -> Any:
        return cgutils.get_item_pointer(self._context, self._builder, self.kind, self._array, index)

    def __getitem__(self, index: tuple) -> Any:
        return self._builder.load(self.at(*index), align=4)

    def __setitem__(self, index: tuple, value: Any) -> None:
        self._builder.store(value, self.at(*index), align=4)


def _emitting(emit: Callable[..., None], *kinds: Any) -> Any:
    """An intrinsic's signature and body. `emit` gets the builder, then each argument as a `_Matrix` or an integer."""

    def body(context: Any, builder: Any, signature: Any, arguments: list) -> None:
        pairs = zip(signature.args, arguments, strict=True)
        emit(builder, *(_Matrix(context, builder, *pair) if pair[0] != types.intp else pair[1] for pair in pairs))

    return types.none(*(kind if isinstance(kind, types.Array) else types.intp for kind in kinds)), body


@intrinsic
def clear(typing: Any, out: Any, start: Any, stop: Any) -> Any:
    """Sets rows `start` to `stop` of contiguous vectors to zero."""

    def emit(builder: Any, out: _Matrix, start: Any, stop: Any) -> None:
        size = builder.mul(builder.mul(builder.sub(stop, start), out.shape[1]), start.type(4 * FLOATS.count))
        cgutils.memset(builder, out.at(start, start.type(0)), size, 0)

    return _emitting(emit, out, start, stop) if out.layout == "C" and out.dtype == VECTOR else None


@intrinsic
def add_row(typing: Any, out: Any, to: Any, values: Any, row: Any) -> Any:
    """`out[to] += values[row]`."""

    def emit(builder: Any, out: _Matrix, to: Any, values: _Matrix, row: Any) -> None:
        with cgutils.for_range(builder, out.shape[1]) as (j, _):
            out[to, j] = builder.fadd(out[to, j], values[row, j])

    return _emitting(emit, out, to, values, row)


@intrinsic
def gather(typing: Any, out: Any, table: Any, rows: Any, first: Any) -> Any:
    """Fills `out` with `table[rows[first:]]`."""

    def emit(builder: Any, out: _Matrix, table: _Matrix, rows: _Matrix, first: Any) -> None:
        with cgutils.for_range(builder, out.shape[0]) as (to, _):
            row = builder.zext(rows[builder.add(first, to),], to.type)
            with cgutils.for_range(builder, out.shape[1]) as (j, _):
                out[to, j] = table[row, j]

    return _emitting(emit, out, table, rows, first)


@intrinsic
def transpose(typing: Any, out: Any, floats: Any) -> Any:
    """`out[:] = floats.T`, for contiguous floats whose sizes are multiples of 8."""
    line = ir.VectorType(ir.FloatType(), _SQUARE)
    low, high = ([half + n // 2 + n % 2 * _SQUARE for n in range(_SQUARE)] for half in (0, _SQUARE // 2))
    masks = [ir.VectorType(ir.IntType(32), _SQUARE)(mask) for mask in (low, high)]

    def emit(builder: Any, out: _Matrix, floats: _Matrix) -> None:
        def line_at(matrix: _Matrix, row: Any, offset: int, column: Any) -> Any:
            return builder.bitcast(matrix.at(builder.add(row, row.type(offset)), column), line.as_pointer())

        with _steps(builder, floats.shape[0], _SQUARE) as (i, _), _steps(builder, floats.shape[1], _SQUARE) as (j, _):
            lines = [builder.load(line_at(floats, i, n, j), align=4) for n in range(_SQUARE)]
            for _ in range(3):  # Three perfect shuffles transpose a square of 2^3.
                pairs = zip(lines[: _SQUARE // 2], lines[_SQUARE // 2 :], strict=True)
                lines = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
            for n, values in enumerate(lines):
                builder.store(values, line_at(out, j, n, i), align=4)

    return _emitting(emit, out, floats) if out.layout == floats.layout == "C" else None


def _steps(builder: Any, stop: Any, step: int, start: Any = None) -> Any:
    return cgutils.for_range_slice(builder, start or stop.type(0), stop, stop.type(step))


def _product(adds: bool, height: int) -> Any:
    """Its tiles have `height` rows, and as many columns as make ROWS vectors of sums."""

    def emit_tile(builder: Any, out: _Matrix, left: _Matrix, right: _Matrix, rows: list, columns: list) -> None:
        sums = {(row, column): cgutils.alloca_once(builder, FLOATS) for row in rows for column in columns}
        for totals in sums.values():
            builder.store(FLOATS(None), totals)
        with cgutils.for_range(builder, right.shape[0]) as (k, _):
            across, down = {j: right[k, j] for j in columns}, {i: repeat(builder, left[i, k]) for i in rows}
            for (i, j), totals in sums.items():
                term = builder.fmul(down[i], across[j], flags=MAY_FUSE)
                builder.store(builder.fadd(builder.load(totals), term, flags=MAY_FUSE), totals)
        for place, totals in sums.items():
            out[place] = builder.fadd(out[place], builder.load(totals)) if adds else builder.load(totals)

    def emit(builder: Any, out: _Matrix, left: _Matrix, right: _Matrix) -> None:
        width, count = ROWS // height, out.shape[1]
        whole = builder.sub(count, builder.urem(count, count.type(width)))
        with _steps(builder, out.shape[0], height) as (i, _):
            rows = [builder.add(i, i.type(row)) for row in range(height)]
            for stop, step, start in [(whole, width, None), (count, 1, whole)][: 1 + (width > 1)]:
                with _steps(builder, stop, step, start) as (j, _):
                    emit_tile(builder, out, left, right, rows, [builder.add(j, j.type(n)) for n in range(step)])

    @intrinsic
    def product(typing: Any, out: Any, left: Any, right: Any) -> Any:
        """Of floats `left` [M, K] and vectors `right` [K, N], in vectors `out` [M, N]. M is a multiple of `height`."""
        return _emitting(emit, out, left, right) if out.dtype == right.dtype == VECTOR else None

    return product


set_product, add_product = _product(False, ROWS), _product(True, ROWS)
set_step_product, add_step_product = _product(False, LANES), _product(True, LANES)
