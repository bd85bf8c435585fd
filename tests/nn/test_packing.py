import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from abstract_play.nn.capacity import Capacities
from abstract_play.nn.cpu.packing import CHUNK, LANES, WORD_CHUNK, pack_texts
from abstract_play.nn.vocabulary import Lists

GROUPS = st.lists(st.lists(st.lists(st.sampled_from([6, 7, 263]), max_size=25), max_size=20), min_size=1, max_size=3)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(GROUPS)
def test_a_tape_holds_each_prefix_once_and_after_the_state_that_it_needs(groups):
    lists = Lists()
    ids = [np.array([lists.add(text) for text in group], int) for group in groups]
    layout, last_rows = pack_texts(lists, ids, Capacities())

    for gru, (group, rows) in enumerate(zip(groups, last_rows, strict=True)):
        visited = set()
        for text, row in zip(group, rows.tolist(), strict=True):
            read = []
            while row:
                place, parent = row - 1, int(layout.parents[row - 1])
                assert place // CHUNK < layout.chunks
                assert layout.grus[place // CHUNK] == layout.word_grus[layout.inputs[place] // WORD_CHUNK] == gru
                assert (parent - 1) // LANES < place // LANES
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
