import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from abstract_play.nn.vocabulary import END, UNKNOWN, Lists, TextStore


def words_of(store, text):
    index = store.add(text)
    vocabulary = list(store.word_ids)
    return [vocabulary[word] for word in store.texts[index]]


def test_texts_that_differ_only_in_case_and_spacing_share_an_id():
    store = TextStore(100, 100)
    assert store.add("Open the\n mailbox.") == store.add("open the mailbox .") != store.add("open the mailbox")
    assert words_of(store, "It's OPEN.") == ["it", "'", "s", "open", "."]


def test_a_game_cannot_print_a_reserved_word():
    store = TextStore(100, 100)
    assert not {END, UNKNOWN} & set(store.texts[store.add("<end> <unknown>")])


def test_every_cut_and_every_unknown_word_is_counted():
    store = TextStore(max_words=3, max_vocabulary=len(TextStore(1, 16).word_ids) + 4)
    assert words_of(store, "a b c d") == words_of(store, "a b c d") == ["a", "b", "c"]
    assert words_of(store, "e f g") == ["e", "<unknown>", "<unknown>"]
    assert store.counts == {"texts_read": 3, "texts_cut": 2, "unknown_words": 2}


def test_a_frozen_store_learns_no_words_and_leaves_the_original_alone():
    store = TextStore(100, 100)
    store.add("lamp")
    assert words_of(store.frozen(), "lamp sword") == ["lamp", "<unknown>"]
    assert "sword" not in store.word_ids


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 3), max_size=4) | st.just(list(range(1500))), max_size=30))
def test_lists_come_back_as_stored_also_after_saving(added):
    lists, restored = Lists(), Lists()
    ids = np.array([lists.add(values) for values in added], int)
    restored.load_state_dict(lists.state_dict())
    assert len(lists) == len({(), *map(tuple, added)})
    assert [restored[index].tolist() for index in ids] == added
    assert restored.join(ids).tolist() == [value for values in added for value in values]
