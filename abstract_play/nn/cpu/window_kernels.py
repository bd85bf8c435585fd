"""The loops of `windows`, compiled by Numba. They take their arguments, and share their work, as `kernels` do.

Dimension letters: B images, P windows in an image, K places in a window, C and O channels in and out, which are
multiples of WIDTH. A table has room for R rows, or U windows, of which the first `count` are in use.
"""

from typing import Any, NamedTuple

import numpy as np

from abstract_play.nn.cpu.matrices import add_row, clear, gather, set_product, transpose
from abstract_play.nn.cpu.pointers import compiled
from abstract_play.nn.cpu.team import TASK, THREAD, takes_task
from abstract_play.nn.cpu.vectors import ROWS, maximum, vectors, where_positive

type Floats = Any
type Indices = Any
type Member = Any
_OUTPUTS_IN_A_TASK = 2**13
_MIXER = 0x2545F4914F6CDD1D


class Windows(NamedTuple):
    """The distinct windows of a batch of images."""

    values: Any  # [U, K] What each holds at each place: a row of the layer before, or at first four pixels.
    count: Any  # [1]
    grid: Any  # [B, P] Which of them each image has at each position.


@compiled
def find_windows(
    member: Member, images: Indices, lag: Indices, taps: Indices, found: Windows, table: Indices, homes: Indices
) -> None:
    """Numbers the distinct windows of `images` [B, cells] as they first come. `taps` [P, K] has the cells of each.

    A window is looked up only if it differs from that `lag` images before. `table` is a hash table whose size is a
    power of two. An entry counts only if `homes` points back at it, so neither needs clearing.
    """
    while takes_task(member, 1):
        count, places, last_slot = 0, taps.shape[1], len(table) - 1
        for index in range(len(images)):
            earlier = index - lag[()] if index >= lag[()] else index - (index > 0)
            image, before = images[index], images[earlier]
            low, high = 0, len(image) - 1  # Only these cells can differ from the image before.
            while index and low <= high and image[low] == before[low]:
                low += 1
            while index and low < high and image[high] == before[high]:
                high -= 1
            for position in range(len(taps)):
                cells, has_changed = taps[position], index == 0
                if cells[0] <= high and cells[places - 1] >= low:
                    for place in range(places):
                        has_changed |= image[cells[place]] != before[cells[place]]
                if not has_changed:
                    found.grid[index, position] = found.grid[earlier, position]
                    continue
                window, slot = found.values[count], 0
                for place in range(places):
                    window[place] = image[cells[place]]
                    slot = (slot + window[place]) * _MIXER
                    slot ^= slot >> 29
                while True:
                    slot = (slot + 1) & last_slot
                    if table[slot] >= count or homes[table[slot]] != slot:
                        table[slot], homes[count] = count, slot
                        count += 1
                    is_same = True
                    for place in range(places):
                        is_same &= found.values[table[slot], place] == window[place]
                    if is_same:
                        break
                found.grid[index, position] = table[slot]
        found.count[0] = count


@compiled
def find_blocks(
    member: Member,
    frames: Any,
    lag: Indices,
    taps: Indices,
    blocks: Windows,
    pixels: Floats,
    table: Indices,
    homes: Indices,
) -> None:
    """`find_windows` on bytes, four at a time. It also gives each block's `pixels` from 0 to 1, followed by zeros."""
    find_windows(member, frames.view(np.uint32), lag, taps, blocks, table, homes)
    while takes_task(member, 1):
        clear(vectors(pixels), 0, blocks.count[0])
        values = blocks.values.view(np.uint8)
        for block in range(blocks.count[0]):
            for pixel in range(values.shape[1]):
                pixels[block, pixel] = values[block, pixel] * np.float32(1 / 255)


@compiled
def _distinct_rows(windows: Windows, place: int, rows: Indices, uses: Indices, seen: Indices) -> int:
    """Lists in `rows` the distinct rows that windows hold at `place`, and in `uses` which of them each window holds."""
    count = 0
    for window in range(windows.count[0]):
        row = windows.values[window, place]
        if seen[row] >= count or rows[seen[row]] != row:
            seen[row], rows[count] = count, row
            count += 1
        uses[window] = seen[row]
    return count


@compiled
def convolve_forward(
    member: Member,
    table: Floats,  # [R, C]
    windows: Windows,
    kernel: Floats,  # [K, C, O]
    bias: Floats,
    outputs: Floats,  # [U, O]
    rows: Indices,  # [K, U]
    uses: Indices,  # [K, U]
    all_seen: Indices,
    all_inputs: Floats,
    terms: Floats,  # [K, U, O] with room for whole tiles
) -> None:
    """A convolution and ReLU. A row is multiplied once for each place at which it comes, and a window adds up terms."""
    inputs, term, output = all_inputs[member[THREAD]], vectors(terms), vectors(outputs)
    while takes_task(member, len(kernel)):
        place = member[TASK]
        count = _distinct_rows(windows, place, rows[place], uses[place], all_seen[member[THREAD]])
        gather(vectors(inputs)[:count], vectors(table), rows[place], 0)
        set_product(term[place][: (count + ROWS - 1) // ROWS * ROWS], inputs, vectors(kernel)[place])

    size, count = _OUTPUTS_IN_A_TASK // len(bias), windows.count[0]
    while takes_task(member, (count + size - 1) // size):
        first = member[TASK] * size
        last = first + size if first + size < count else count
        clear(output, first, last)
        for place in range(len(kernel)):
            for window in range(first, last):
                add_row(output, window, term[place], uses[place, window])
        for window in range(first, last):
            for j in range(output.shape[1]):
                output[window, j] = maximum(output[window, j] + vectors(bias)[j], 0)


@compiled
def convolve_backward(
    member: Member,
    table: Floats,
    used_rows: Indices,
    windows: Windows,
    kernel: Floats,
    outputs: Floats,
    d_outputs: Floats,
    d_table: Floats,
    d_kernel: Floats,
    d_bias: Floats,  # [1, O]
    rows: Indices,
    uses: Indices,
    counts: Indices,  # [K]
    all_seen: Indices,
    all_inputs: Floats,
    all_d_terms: Floats,
    all_transposed: Floats,
    d_sums: Floats,  # [U, O]
    d_inputs: Floats,  # [K, U, C] with room for whole tiles
) -> None:
    """The gradients of `convolve_forward`."""
    thread, d_sum, d_input = member[THREAD], vectors(d_sums), vectors(d_inputs)
    inputs, d_terms, transposed = all_inputs[thread], all_d_terms[thread], all_transposed[thread]
    while takes_task(member, 1):
        clear(vectors(d_bias), 0, 1)
        for window in range(windows.count[0]):
            for j in range(d_sum.shape[1]):
                d_sum[window, j] = where_positive(vectors(outputs)[window, j], vectors(d_outputs)[window, j])
            add_row(vectors(d_bias), 0, d_sum, window)

    while takes_task(member, len(kernel)):
        place = member[TASK]
        counts[place] = count = _distinct_rows(windows, place, rows[place], uses[place], all_seen[thread])
        gather(vectors(inputs)[:count], vectors(table), rows[place], 0)
        clear(vectors(d_terms), 0, count)
        for window in range(windows.count[0]):
            add_row(vectors(d_terms), uses[place, window], d_sum, window)
        set_product(vectors(d_kernel)[place], inputs.T, vectors(d_terms)[:count])
        transpose(transposed, kernel[place])
        set_product(d_input[place][: (count + ROWS - 1) // ROWS * ROWS], d_terms, vectors(transposed))

    while takes_task(member, 1):
        clear(vectors(d_table), 0, used_rows[0])
        for place in range(len(kernel)):
            for index in range(counts[place]):
                add_row(vectors(d_table), rows[place, index], d_input[place], index)
