"""Turns ids into the arrays that the networks read, on the host. Each distinct text comes once."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from abstract_play.dqn.replay import Memory, Situations, Transitions
from abstract_play.nn.capacity import Capacities, pad_to, power_of_two
from abstract_play.nn.cpu import PackedTexts, pack_targets, pack_texts
from abstract_play.nn.encoders import Distinct
from abstract_play.nn.modules import Targets, Texts
from abstract_play.nn.padded import Padded, PaddedTargets, pad
from abstract_play.nn.ragged import RaggedTargets, RaggedTexts, ragged, ragged_targets
from abstract_play.nn.vocabulary import START_MARKERS, Lists, TargetGroup

DECODER_OF = {"inverse": 0, "recovery": 0, "forward": 1}  # Eq. 7 and 8 share the decoder of actions.
_COMMAND_MARKER, *_STATE_MARKERS = START_MARKERS
_USUAL_WORDS = 64
_ROWS_AN_EXAMPLE = 128  # A batch starts with room for texts of the usual length, so that most runs compile once.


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
    pairs: Any  # [2, P] Where `valid` is true, followed by zeros. Only these are scored.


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


def make_choices(
    kernel: str, memory: Memory, situations: Situations, layout: Layout, capacities: Capacities
) -> Choices:
    """States to act in, as `kernel` takes them."""
    return _choices(kernel, memory, situations, situations.actions[:0], layout, capacities, 4 * _ROWS_AN_EXAMPLE)[0]


def make_batch(kernel: str, memory: Memory, batch: Any, layout: Layout, capacities: Capacities) -> Batch:
    """The rows of a table such as `Transitions`, and the texts that the decoders must write, as `kernel` takes them."""
    choices, action = _choices(kernel, memory, batch.situations, batch.action, layout, capacities, _ROWS_AN_EXAMPLE)
    texts, terms, spelt = memory.store.texts, layout.terms, None
    if layout.spells_actions:
        commands = _padded(texts, batch.action[:, None], capacities, "action_words")
        spelt = PaddedTargets(commands, np.array([_COMMAND_MARKER]))  # type: ignore[arg-type]
    groups, size = _distinct_targets(batch, terms) if terms else [], len(batch.action)
    targets: Targets | None = None
    if terms and kernel == "packed":
        least_rows = size * (_ROWS_AN_EXAMPLE if "forward" in terms else 16)
        targets = pack_targets(texts, groups, size, capacities, least_rows)
    elif terms:
        targets = tuple(_ragged_targets(kernel, texts, group, size, capacities) for group in groups)
    words = np.array([(texts.lengths(group.ids) + 1) @ group.weights for group in groups], np.float32)
    return Batch(choices, action, batch.reward, targets, words, np.array(len(memory.store.word_ids), np.uint32), spelt)


def example_batch(examples: Any, layout: Layout, skill_size: int, vector_size: int) -> Batch:
    """A small batch of the class `examples`, in the plain padded layout. It serves to find shapes."""

    def words(*shape: int) -> Any:
        return Padded(np.zeros((*shape, 4), np.int32), np.ones(shape, np.int32))  # type: ignore[arg-type]

    def group(count: int) -> Any:
        if layout.encoder == "frozen":
            return Distinct(np.zeros((count, vector_size), np.float32))
        return words(count) if layout.encoder == "gru" else Distinct(words(count))

    rows = examples.zeros((2,), skill_size)
    (states, _, skill), targets = rows.situations, PaddedTargets(words(2, 1), np.array([_COMMAND_MARKER]))  # type: ignore[arg-type]
    choices = Choices(
        (*[group(len(states))] * 3, group(2)),
        rows.action[:, None],
        np.ones((2, 1), bool),
        skill,
        np.array([[0, 1], [0, 0]]),
    )
    counts = np.ones(len(layout.terms), np.float32)
    return Batch(choices, rows.action, rows.reward, (targets,) * len(layout.terms), counts, np.uint32(1), targets)


def _choices(
    kernel: str,
    memory: Memory,
    situations: Situations,
    taken: np.ndarray,
    layout: Layout,
    capacities: Capacities,
    rows_each: int,
) -> tuple[Choices, np.ndarray]:
    """Also returns where the commands `taken` are among the commands."""
    store, is_gru, least_rows = memory.store, layout.encoder == "gru", len(situations.actions) * rows_each
    columns = [*situations.state.T, np.concatenate([taken, memory.action_lists.join(situations.actions)])]
    distinct, places = zip(*map(_distinct, columns), strict=True)
    # Spare room costs the GRUs little. Other encoders pay for it.
    commands = capacities.fit("commands", len(distinct[3]), 512 if is_gru else 64, headroom=1.5 if is_gru else 1)
    texts: Texts
    if is_gru and kernel == "packed":
        steps, last_rows = pack_texts(store.texts, distinct, capacities, least_rows)
        state_rows = [rows[place] for rows, place in zip(last_rows[:3], places[:3], strict=True)]
        texts = PackedTexts(steps, (*state_rows, pad_to(last_rows[3], commands)))
    elif is_gru:
        words = list(map(store.texts.join, distinct))
        # Spare rows cost as much as the others here, so these start smaller.
        field = (
            capacities.fit("field_rows", max(map(len, words[:3])), max(1024, least_rows // 4), headroom=1),
            len(places[0]),
        )
        sizes = field, field, field, (capacities.fit("command_rows", len(words[3]), 2 * commands, headroom=1), commands)
        groups = zip(words, map(store.texts.lengths, distinct), sizes, strict=True)
        texts = RaggedTexts(
            tuple(ragged(joined, lengths, *size, kernel == "pallas") for joined, lengths, size in groups),
            (*places[:3], None),
        )
    elif store.embedder:
        vectors, rows = store.embedder.vectors(), store.texts.tags
        texts = tuple(Distinct(vectors[rows[ids]]) for ids in (*columns[:3], pad_to(distinct[3], commands)))
    else:
        counts = [capacities.fit(f"texts{n}", len(distinct[n]), len(columns[n]) // 4, headroom=1) for n in range(3)]
        texts = tuple(
            Distinct(_padded(store.texts, pad_to(distinct[n], count), capacities, f"words{n}"), place)
            for n, (count, place) in enumerate(zip([*counts, commands], [*places[:3], None], strict=True))
        )
    lengths = memory.action_lists.lengths(situations.actions)
    shape = len(lengths), capacities.fit("actions", longest := lengths.max(), 128 if is_gru else 32)
    (owners, slots), count = (np.arange(longest) < lengths[:, None]).nonzero(), len(columns[3]) - len(taken)
    actions, valid = np.zeros(shape, np.uint32), np.zeros(shape, bool)
    actions[owners, slots], valid[owners, slots] = places[3][len(taken) :], True
    pairs = np.zeros((2, capacities.fit("pairs", count, max(512, 16 * len(valid)))), np.uint32)
    pairs[:, :count] = owners, slots
    return Choices(texts, actions, valid, situations.skill, pairs), places[3][: len(taken)]


def _distinct(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order, and where each id is among them."""
    ordered, is_new = np.sort(ids), np.ones(len(ids), bool)  # `np.unique` takes three times as long for so few.
    is_new[1:] = ordered[1:] != ordered[:-1]
    return (distinct := ordered[is_new]), distinct.searchsorted(ids).astype(np.uint32)


def _padded(texts: Lists, ids: np.ndarray, capacities: Capacities, name: str) -> Padded:
    """The width seldom changes, but a rare long text widens only its own batch."""
    longest = texts.lengths(ids).max()
    return pad(texts, ids, max(capacities.fit(name, min(longest, _USUAL_WORDS), 4, headroom=1), power_of_two(longest)))


def _ragged_targets(kernel: str, texts: Lists, group: TargetGroup, size: int, capacities: Capacities) -> RaggedTargets:
    """One decoder's groups get one shape, so that they advance together."""
    kinds, usual_words = (3, 32) if group.gru == DECODER_OF["forward"] else (1, 8)
    words = int(texts.lengths(group.ids).sum()) + len(group.ids)
    rows = kinds * capacities.fit(
        f"decoder{group.gru}_rows", -(-words // kinds), max(size, 16) * usual_words, headroom=1
    )
    return ragged_targets(texts, group, rows, size * kinds, kernel == "pallas")


def _distinct_targets(batch: Transitions, terms: Sequence[str]) -> list[TargetGroup]:
    """Transitions that give a decoder the same start and the same texts share one pass, weighted by their count."""
    whole = np.concatenate([batch.state, batch.action[:, None], batch.next_state], axis=1)
    transitions, groups = _firsts_and_counts(whole.view(f"V{whole[0].nbytes}")[:, 0].tolist()), []
    for term in terms:
        firsts, counts = _firsts_and_counts(batch.action.tolist()) if term == "recovery" else transitions
        ids, markers = (batch.next_state, _STATE_MARKERS) if term == "forward" else (batch.action, [_COMMAND_MARKER])
        each, all_markers = len(markers), np.array([markers]).repeat(len(firsts), axis=0).ravel()
        groups.append(
            TargetGroup(DECODER_OF[term], ids[firsts].ravel(), firsts.repeat(each), all_markers, counts.repeat(each))
        )
    return groups


def _firsts_and_counts(keys: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    first: dict[Any, int] = {}
    counts = np.bincount(list(map(first.setdefault, keys, range(len(keys)))))
    return (firsts := counts.nonzero()[0]), counts[firsts]
