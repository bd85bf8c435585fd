"""The GRU and the decoder's likelihood, in every layout, on weights simple enough to work by hand."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

from abstract_play.nn import padded, ragged
from abstract_play.nn.capacity import Capacities
from abstract_play.nn.cpu import packed
from abstract_play.nn.cpu.packing import pack_targets
from abstract_play.nn.gru import Grus, Readout, cell
from abstract_play.nn.vocabulary import END, Lists, TargetGroup


def test_cell():
    # Reset 3/4, update 1/4, candidate tanh(0.25 + 3/4 * 1).
    state = cell(jnp.array([math.log(3), 0, 0.25]), jnp.array([0, -math.log(3), 1]), jnp.array([2.0]))
    assert state[0] == pytest.approx(0.75 * math.tanh(1) + 0.25 * 2)


@pytest.mark.parametrize("layout", ["packed", "ragged", "padded"])
def test_likelihood_of_a_text(layout):
    # With zero weights a step halves the state. From 4 ln 3, the states are ln 9 and ln 3: word 6's logits.
    grus = Grus(jnp.zeros((1, 1, 3)), jnp.zeros((1, 3)), jnp.zeros((1, 1, 3)), jnp.zeros((1, 3)))
    # Words beyond the 7 known ones would take all the probability if they counted.
    readout = Readout(jnp.zeros((128, 1, 1)).at[6].set(1), jnp.zeros((128, 1)).at[7:].set(50).at[END].set(math.log(2)))
    weights, start, known = (jnp.ones((128, 1)), grus, readout), jnp.array([[4 * math.log(3)]]), jnp.uint32(7)
    lists = Lists()
    group = TargetGroup(0, *(np.array([value]) for value in (lists.add([6]), 0, 2, 1)))
    if layout == "packed":
        loss = packed.decode(*weights, start[None], pack_targets(lists, [group], 1, Capacities()), known)
    elif layout == "ragged":
        targets = [ragged.ragged_targets(lists, group, rows=5, count=2, in_pallas=False)]
        loss = ragged.decode(*weights, [0], start[None], targets, known, "float32")
    else:
        targets = padded.PaddedTargets(padded.Padded(jnp.array([[[6, 0, 0]]]), jnp.array([[1]])), jnp.array([2]))
        loss = padded.decode(*weights, 0, start, targets, known, "float32")
    assert loss[0] == pytest.approx(-math.log(9 / (9 + 2 + 5)) - math.log(2 / (3 + 2 + 5)), rel=1e-5)
