import numpy as np
import pytest

from abstract_play.dqn.batches import Batch, Choices
from abstract_play.dqn.replay import FIELDS, Memory, Replay, Transitions, text_store
from abstract_play.nn.encoders import Distinct
from abstract_play.nn.padded import PaddedTargets, pad
from abstract_play.skills.agent import skill_prior


@pytest.fixture(scope="session")
def invented_replay():
    """Makes a memory and a replay with repeats, shared prefixes, empty texts and endings, as real ones have."""

    def invent(config, seed=0, words=200, longest=30):
        random, config = np.random.default_rng(seed), config.resolved()
        memory, skills = Memory(text_store(config)), skill_prior(config)
        replay = Replay(config.replay_size, config.best_share, skills.size)

        def phrase(most):
            return " ".join(f"w{word}" for word in random.integers(words, size=random.integers(most + 1)))

        stems = ["", *(phrase(longest // 2) for _ in range(3))]
        texts = ["", *stems, *(f"{random.choice(stems)} {phrase(longest // 2)}" for _ in range(40))]
        commands = [f"go {phrase(3)}" for _ in range(12)]
        places = [
            memory.read(dict(zip(FIELDS, random.choice(texts, 3), strict=True)), random.choice(commands, count))
            for count in random.integers(6, size=12)
        ]
        moves = [
            (places[i][0], memory.store.add(random.choice(commands)), *places[j])
            for i, j in random.integers(12, size=(14, 2))
        ]
        drawn = [moves[index] for index in random.integers(len(moves), size=64)]
        columns = map(np.array, zip(*drawn, strict=True))
        replay.add(Transitions(*columns, random.normal(size=64), skills.draw(random, 64)))
        return memory, replay

    return invent


@pytest.fixture(scope="session")
def plain_batch():
    """Makes the batch that the kernels' are held to. Every text is padded, and none is shared."""

    def make(memory, drawn, layout):
        store, (states, offers, skill) = memory.store, drawn.situations

        def padded(lists, ids):
            return pad(lists, ids, lists.lengths(ids).max(initial=1))

        def group(ids):
            if layout.encoder == "frozen":
                return Distinct(store.embedder.vectors()[store.texts.tags[ids]])
            return padded(store.texts, ids) if layout.encoder == "gru" else Distinct(padded(store.texts, ids))

        offered, size = padded(memory.action_lists, offers), len(drawn.action)
        texts = tuple(map(group, [*states.T, np.r_[drawn.action, offered.values.ravel()]]))
        actions = size + np.arange(offered.values.size).reshape(size, -1)
        choices = Choices(texts, actions, offered.mask, skill, np.argwhere(offered.mask).T)
        command = PaddedTargets(padded(store.texts, drawn.action[:, None]), np.array([2]))
        next_state = PaddedTargets(padded(store.texts, drawn.next_state), np.array([3, 4, 5]))
        targets = tuple(next_state if term == "forward" else command for term in layout.terms)
        words = np.array([np.sum(each.texts.lengths + 1) for each in targets], np.float32)
        return Batch(choices, np.arange(size), drawn.reward, targets, words, len(store.word_ids), command)

    return make
