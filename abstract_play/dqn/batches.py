"""Turns ids into the arrays that the networks read: packed on the host, or padded on the device."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from abstract_play.dqn.replay import Memory, Situations, Transitions
from abstract_play.nn.capacity import Capacities, pad_to, power_of_two
from abstract_play.nn.cpu import PackedTexts, TargetGroup, pack_targets, pack_texts
from abstract_play.nn.encoders import Distinct
from abstract_play.nn.modules import Targets, Texts
from abstract_play.nn.padded import Padded, PaddedTargets, gather
from abstract_play.nn.vocabulary import START_MARKERS, Lists

DECODER_OF = {"inverse": 0, "recovery": 0, "forward": 1}  # Eq. 7 and 8 share the decoder of actions.
_COMMAND_MARKER, *_STATE_MARKERS = START_MARKERS
_USUAL_WORDS = 64
_ROWS_AN_EXAMPLE = 128  # A packed batch starts with room for texts of the usual length, so that most runs compile once.


class Layout(NamedTuple):
    """What a model needs of a batch."""

    encoder: str = "gru"  # An `EncoderKind`.
    terms: tuple[str, ...] = ()  # The loss terms that need texts to write.
    spells_actions: bool = False  # Whether it needs `Batch.action_words`.


class Choices(NamedTuple):
    """States and the commands to choose from in each."""

    texts: Texts  # The states' three texts, then U commands.
    actions: Any  # [N, A] Indices into the commands.
    valid: Any  # [N, A] False for padding.
    skill: Any  # [N, Z]


class Batch(NamedTuple):
    """What one update reads."""

    choices: Choices  # Of the examples' `situations`.
    action: Any  # [B] An index into the commands.
    reward: Any  # [B]
    targets: Targets | None  # One group for each decoding term that is on.
    target_words: Any  # [groups] Words to predict in each group.
    known_words: Any  # [] Words in the vocabulary so far.
    action_words: PaddedTargets | None = None  # Each transition's command, for a decoder to write on its own.


def decoding_terms(terms: Collection[str]) -> list[str]:
    """Those of the loss terms that need a decoder."""
    return [term for term in DECODER_OF if term in terms]


def analysis_batch(kernel: str, memory: Memory, batch: Any, layout: Layout) -> Batch:
    """One batch outside training, as `kernel` takes it."""
    return pack_batch(memory, batch, layout, Capacities()) if kernel == "packed" else plain_batch(memory, batch, layout)


def pack_choices(memory: Memory, situations: Situations, layout: Layout, capacities: Capacities) -> Choices:
    """Packs states to act in, on the host."""
    return _pack(memory, situations, situations.actions[:0], layout, capacities, 4 * _ROWS_AN_EXAMPLE)[0]


def pack_batch(memory: Memory, batch: Any, layout: Layout, capacities: Capacities) -> Batch:
    """Packs the rows of an `Examples` table on the host, with the texts that the decoders must write."""
    choices, action = _pack(memory, batch.situations, batch.action, layout, capacities, _ROWS_AN_EXAMPLE)
    terms, spelt = layout.terms, None
    if layout.spells_actions:
        commands = _pad_on_host(memory.store.texts, batch.action[:, None], capacities, "action_words")
        spelt = PaddedTargets(commands, np.array([_COMMAND_MARKER]))  # type: ignore[arg-type]
    groups = [_distinct_targets(batch, term) for term in terms]
    size, targets = len(batch.action), None
    if terms:
        least_rows = size * (_ROWS_AN_EXAMPLE if "forward" in terms else 16)
        targets = pack_targets(memory.store.texts, groups, size, capacities, least_rows)
    words = np.array([(memory.store.texts.lengths(group.ids) + 1) @ group.weights for group in groups], np.float32)
    return Batch(choices, action, batch.reward, targets, words, np.array(len(memory.store.word_ids), np.uint32), spelt)


def _pack(
    memory: Memory, situations: Situations, taken: np.ndarray, layout: Layout, capacities: Capacities, rows_each: int
) -> tuple[Choices, np.ndarray]:
    """Also returns where the commands `taken` are among the commands."""
    store, is_gru = memory.store, layout.encoder == "gru"
    columns = [*situations.state.T, np.concatenate([taken, memory.action_lists.join(situations.actions)])]
    distinct, places = zip(*(np.unique(column, return_inverse=True) for column in columns), strict=True)
    # Spare room costs the packed GRUs nothing. Other encoders pay for it.
    commands = capacities.fit("commands", len(distinct[3]), 512 if is_gru else 64, headroom=1.5 if is_gru else 1)
    texts: Texts
    if is_gru:
        steps, last_rows = pack_texts(store.texts, distinct, capacities, len(situations.actions) * rows_each)
        state_rows = [rows[place] for rows, place in zip(last_rows[:3], places[:3], strict=True)]
        texts = PackedTexts(steps, (*state_rows, pad_to(last_rows[3], commands)))
    elif store.embedder:
        vectors, rows = store.embedder.vectors(), store.texts.tags
        texts = tuple(Distinct(vectors[rows[ids]]) for ids in (*columns[:3], pad_to(distinct[3], commands)))
    else:
        counts = [capacities.fit(f"texts{n}", len(distinct[n]), len(columns[n]) // 4, headroom=1) for n in range(3)]
        texts = tuple(
            Distinct(_pad_on_host(store.texts, pad_to(distinct[n], count), capacities, f"words{n}"), place)
            for n, (count, place) in enumerate(zip([*counts, commands], [*places[:3], None], strict=True))
        )
    lengths = memory.action_lists.lengths(situations.actions)
    valid = np.arange(capacities.fit("actions", lengths.max(), 128 if is_gru else 32)) < lengths[:, None]
    actions = np.zeros(valid.shape, np.uint32)
    actions[valid] = places[3][len(taken) :]
    return Choices(texts, actions, valid, situations.skill), places[3][: len(taken)].astype(np.uint32)


def _pad_on_host(texts: Lists, ids: np.ndarray, capacities: Capacities, name: str) -> Padded:
    """The width seldom changes, but a rare long text widens only its own batch."""
    lengths = texts.lengths(ids)
    usual = capacities.fit(name, min(lengths.max(), _USUAL_WORDS), 4, headroom=1)
    words = np.zeros((*ids.shape, max(usual, power_of_two(lengths.max()))), np.int32)
    words[np.arange(words.shape[-1]) < lengths[..., None]] = texts.join(ids.ravel())
    return Padded(words, lengths)  # type: ignore[arg-type]


def _distinct_targets(batch: Transitions, term: str) -> TargetGroup:
    """Transitions that give a decoder the same start and the same texts share one pass, weighted by their count."""
    keys = (
        batch.action[:, None] if term == "recovery" else np.column_stack([batch.state, batch.action, batch.next_state])
    )
    # As one string of bytes a row, because `axis=0` is far slower.
    _, firsts, counts = np.unique(keys.view(f"V{keys[0].nbytes}"), return_index=True, return_counts=True)
    ids, markers = _texts_to_write(batch, term)
    starts, weights = np.repeat([firsts, counts], len(markers), axis=1)
    return TargetGroup(DECODER_OF[term], ids[firsts].ravel(), starts, np.tile(markers, len(firsts)), weights)


def _texts_to_write(batch: Transitions, term: str) -> tuple[np.ndarray, list[int]]:
    return (batch.next_state, _STATE_MARKERS) if term == "forward" else (batch.action[:, None], [_COMMAND_MARKER])


class Tables(NamedTuple):
    """A `Memory` as arrays on a device."""

    words: Any
    text_offsets: Any
    commands: Any
    list_offsets: Any
    vector_rows: Any = None  # With a frozen encoder, each text's row in `vectors` [rows, D].
    vectors: Any = None


class Widths(NamedTuple):
    """The sizes to pad to."""

    state: int
    command: int
    actions: int


def tables_of(memory: Memory) -> Tables:
    """The arrays of a `Memory`, still on the host."""
    texts, lists = memory.store.texts, memory.action_lists
    frozen = (texts.tags, memory.store.embedder.vectors()) if memory.store.embedder else ()
    return Tables(texts.values, texts.offsets, lists.values, lists.offsets, *frozen)


def plain_batch(memory: Memory, batch: Any, layout: Layout) -> Batch:
    """One batch, padded to its own longest texts. For analysis and tests: each new shape would compile anew."""
    texts, lists = memory.store.texts, memory.action_lists
    states, offers, _ = batch.situations
    lengths = texts.lengths(states), texts.lengths(np.r_[batch.action, lists.join(offers)]), lists.lengths(offers)
    widths = Widths(*(int(sizes.max(initial=1)) for sizes in lengths))
    pad = jax.jit(pad_batch, static_argnums=(2, 4))
    return pad(tables_of(memory), batch, layout, len(memory.store.word_ids), widths)


def pad_choices(tables: Tables, situations: Situations, layout: Layout, widths: Widths) -> Choices:
    """Pads states to act in, inside a jitted function."""
    return _pad(tables, situations, situations.actions[:0], layout, widths)


def pad_batch(tables: Tables, batch: Any, layout: Layout, known_words: Any, widths: Widths) -> Batch:
    """Pads the rows of an `Examples` table inside a jitted function, as `pack_batch` packs them."""
    choices = _pad(tables, batch.situations, batch.action, layout, widths)
    targets = []
    for term in layout.terms:
        ids, markers = _texts_to_write(batch, term)
        texts = _pad_texts(tables, ids, widths.state if term == "forward" else widths.command)
        targets.append(PaddedTargets(texts, jnp.array(markers)))
    words = jnp.array([jnp.sum(group.texts.lengths + 1) for group in targets], jnp.float32)
    spelt = None
    if layout.spells_actions:
        spelt = PaddedTargets(_pad_texts(tables, batch.action[:, None], widths.command), jnp.array([_COMMAND_MARKER]))
    return Batch(choices, jnp.arange(len(batch.action)), batch.reward, tuple(targets), words, known_words, spelt)


def _pad(tables: Tables, situations: Situations, taken: np.ndarray, layout: Layout, widths: Widths) -> Choices:
    def read(ids: Any, width: int) -> Any:
        if layout.encoder == "frozen":
            return Distinct(tables.vectors[tables.vector_rows[ids]])
        return _pad_texts(tables, ids, width) if layout.encoder == "gru" else Distinct(_pad_texts(tables, ids, width))

    offered = gather(tables.commands, tables.list_offsets, jnp.asarray(situations.actions), widths.actions)
    commands = read(jnp.concatenate([taken, offered.values.reshape(-1)]), widths.command)
    fields = [read(ids, widths.state) for ids in situations.state.T]
    actions = len(taken) + jnp.arange(offered.values.size).reshape(offered.values.shape)
    return Choices((*fields, commands), actions, offered.mask, situations.skill)


def _pad_texts(tables: Tables, ids: Any, width: int) -> Padded:
    return gather(tables.words, tables.text_offsets, ids, width)
