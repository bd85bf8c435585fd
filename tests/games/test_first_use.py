"""What is compiled ahead is what the search then calls."""

from numba import njit

from abstract_play import TextGame
from abstract_play.games.machine.first_use import signatures
from abstract_play.support.numba_cache import awaits_compiling, cached


def test_a_search_calls_each_probe_with_the_types_that_are_compiled_ahead():
    game = TextGame()
    game.step(game.reset()[1]["valid_actions"][0])
    for probe, signature in signatures().items():
        assert probe.signatures == [signature]


def test_a_function_awaits_compiling_until_it_is_in_the_cache(tmp_path, monkeypatch):
    (tmp_path / "doubling.py").write_text("def double(number):\n    return 2 * number\n")
    monkeypatch.syspath_prepend(tmp_path)
    from doubling import double

    assert awaits_compiling(first := cached(njit)(double)) and first(2) == 4
    assert not awaits_compiling(cached(njit)(double))
