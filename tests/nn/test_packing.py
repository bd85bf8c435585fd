import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from abstract_play.nn.capacity import Capacities
from abstract_play.nn.cpu.packing import CHUNK, LANES, WORD_CHUNK, pack_texts
from abstract_play.nn.vocabulary import Lists

GROUPS = st.lists(st.lists(st.lists(st.sampled_from([6, 7, 263]), max_size=25), max_size=20), min_size=1, max_size=3)
# Enough words for several strips, in families that share their beginnings.
MANY = [[[6 + text % 40] * 3 + [7 + text % 9] * (text % 50) for text in range(200)], [[6]]]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(GROUPS)
@example(MANY)
def test_a_batch_holds_each_prefix_once_and_after_the_state_that_it_needs_in_the_same_strip(groups):
    lists = Lists()
    ids = [np.array([lists.add(text) for text in group], int) for group in groups]
    layout, last_rows = pack_texts(lists, ids, Capacities())
    strips = layout.strips[: layout.strip_count]
    strip_of = {row: strip for strip, span in enumerate(strips) for row in range(*span)}
    assert len(strip_of) == np.diff(strips).sum() == layout.chunks * CHUNK and (groups is not MANY or len(strips) > 4)

    for gru, (group, rows) in enumerate(zip(groups, last_rows, strict=True)):
        visited = set()
        for text, row in zip(group, rows.tolist(), strict=True):
            read = []
            while row:
                place, parent = row - 1, int(layout.parents[row - 1])
                assert place // CHUNK < layout.chunks
                assert layout.grus[place // CHUNK] == layout.word_grus[layout.inputs[place] // WORD_CHUNK] == gru
                assert (parent - 1) // LANES < place // LANES
                assert parent == 0 or strip_of[parent - 1] == strip_of[place]
                read.insert(0, layout.words[layout.inputs[place]])
                visited.add(row)
                row = parent
            assert read == text
        assert len(visited) == len({tuple(text[: end + 1]) for text in group for end in range(len(text))})


def test_a_capacity_changes_only_a_logarithmic_number_of_times():
    capacities = Capacities()
    sizes = [capacities.fit("rows", needed) for needed in range(1, 100_000)]
    assert all(size >= needed for needed, size in enumerate(sizes, 1))
    assert len(set(sizes)) <= 18
    assert capacities.fit("rows", 1) == sizes[-1]
