"""The `paper` update in PyTorch, written with care, as the benchmarks' baseline.

It uses packed sequences (so cuDNN on a GPU), teacher forcing, one encoder pass shared by every loss, no gradient
through the targets, a softmax over the known words only, and fused Adam. Its batches are on the device beforehand.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_sequence

from abstract_play.config import Config
from abstract_play.dqn.replay import Memory, Transitions
from abstract_play.nn.vocabulary import END, START_MARKERS


class Texts(NamedTuple):
    words: PackedSequence
    present: torch.Tensor  # False for an empty text, which has the zero state. Packing needs one word in its place.


class Targets(NamedTuple):
    inputs: PackedSequence
    wanted: torch.Tensor


class TorchBatch(NamedTuple):
    fields: list[Texts]  # Each of B states, then B next states.
    action: Texts
    next_actions: Texts
    owners: torch.Tensor  # The transition that each next action belongs to.
    skill: torch.Tensor
    reward: torch.Tensor
    commands_twice: Targets  # For Eq. 7 and Eq. 8, in one pass.
    next_texts: Targets


def torch_batch(memory: Memory, batch: Transitions, device: str) -> TorchBatch:
    def pack(texts: list[np.ndarray]) -> PackedSequence:
        packed: Any = pack_sequence([torch.tensor(text).long() for text in texts], enforce_sorted=False)
        return packed.to(device)

    def texts(ids: np.ndarray) -> Texts:
        present = memory.store.texts.lengths(ids) > 0
        words = [
            memory.store.texts[index] if some else np.array([END]) for index, some in zip(ids, present, strict=True)
        ]
        return Texts(pack(words), torch.tensor(present, device=device)[:, None])

    def targets(ids: np.ndarray, markers: np.ndarray) -> Targets:
        words = [memory.store.texts[index] for index in ids]
        both = pack([np.c_[np.r_[marker, text], np.r_[text, END]] for marker, text in zip(markers, words, strict=True)])
        return Targets(both._replace(data=both.data[:, 0].contiguous()), both.data[:, 1].contiguous())

    size, counts = len(batch.action), memory.action_lists.lengths(batch.next_actions)
    return TorchBatch(
        [texts(ids) for ids in np.r_[batch.state, batch.next_state].T],
        texts(batch.action),
        texts(memory.action_lists.join(batch.next_actions)),
        torch.tensor(np.repeat(np.arange(size), counts), device=device),
        torch.tensor(batch.skill, device=device),
        torch.tensor(batch.reward, device=device),
        targets(np.tile(batch.action, 2), np.full(2 * size, START_MARKERS[0])),
        targets(batch.next_state.ravel(), np.tile(START_MARKERS[1:], size)),
    )


class TorchAgent(nn.Module):
    def __init__(self, config: Config, params: dict[str, Any], known_words: int, device: str) -> None:
        """Starts from the JAX agent's `params`, so that the two can be checked against each other."""
        super().__init__()
        self.config = config
        self.words = nn.Embedding.from_pretrained(
            torch.tensor(params["words"]["embedding"][:known_words]), freeze=False
        )
        self.encoders = nn.ModuleList(_gru(params["encoders"], index) for index in range(4))
        self.decoders = nn.ModuleList(_gru(params["decoders"], index) for index in range(2))
        kernel, bias = (params["decoders"][f"output_{name}"][:known_words] for name in ("kernel", "bias"))
        self.readouts = nn.ModuleList(_linear({"kernel": kernel[:, gru].T, "bias": bias[:, gru]}) for gru in range(2))
        self.state, self.skill_head = _linear(params["state"]), _linear(params["skill_head"])
        self.trajectory_head = _linear(params["trajectory_head"])
        self.q = _mlp(params["q"], params["q"]["output"])
        self.inverse_dynamics = _mlp(**params["inverse_dynamics"])
        self.forward_dynamics = _mlp(**params["forward_dynamics"])
        self.to(device)
        assert config.learning_rate is not None
        self.optimiser = torch.optim.Adam(self.parameters(), config.learning_rate, fused=True)

    def encode(self, index: int, texts: Texts) -> torch.Tensor:
        return self.encoders[index](texts.words._replace(data=self.words(texts.words.data)))[1][0] * texts.present

    def decode(self, index: int, starts: torch.Tensor, targets: Targets) -> torch.Tensor:
        states = self.decoders[index](targets.inputs._replace(data=self.words(targets.inputs.data)), starts[None])[0]
        return functional.cross_entropy(self.readouts[index](states.data), targets.wanted)

    def loss(self, batch: TorchBatch) -> torch.Tensor:
        fields = [self.encode(index, texts) for index, texts in enumerate(batch.fields)]
        state, next_state = self.state(torch.cat(fields, 1)).chunk(2)
        action, size = self.encode(3, batch.action), len(state)

        with torch.no_grad():
            context = torch.cat([next_state, batch.skill], 1)[batch.owners]
            values = self.q(torch.cat([context, self.encode(3, batch.next_actions)], 1))[:, 0]
            best = torch.zeros_like(batch.reward).scatter_reduce(0, batch.owners, values, "amax", include_self=False)
        value = self.q(torch.cat([state, batch.skill, action], 1))[:, 0]
        total = functional.mse_loss(value, batch.reward + self.config.discount * best)

        codes = self.skill_head(batch.skill), self.trajectory_head(next_state - state)
        left, right = (functional.batch_norm(code, None, None, training=True) for code in codes)
        correlation = left.T @ right / size
        diagonal = correlation.diagonal()
        off_diagonal = correlation.square().sum() - diagonal.square().sum()
        total = total + (1 - diagonal).square().sum() + self.config.redundancy * off_diagonal
        left, right = (functional.normalize(code) for code in codes)
        total = total + (-2 * torch.cdist(left, right).square()).exp().mean().log()

        inverse = self.inverse_dynamics(torch.cat([state, next_state - state], 1))
        forward = state + self.forward_dynamics(torch.cat([state, action], 1))
        decoded = 2 * self.decode(
            0, torch.cat([inverse, action]), batch.commands_twice
        )  # Two means, each over half the words.
        return total + decoded + self.decode(1, forward.repeat_interleave(3, 0), batch.next_texts)

    def update(self, batch: TorchBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the loss and the gradient's norm."""
        self.optimiser.zero_grad()
        loss = self.loss(batch)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.parameters(), self.config.max_gradient_norm, foreach=True)
        self.optimiser.step()
        return loss.detach(), norm


def _linear(weights: dict[str, np.ndarray]) -> nn.Linear:
    layer = nn.Linear(*weights["kernel"].shape)
    layer.load_state_dict({"weight": torch.tensor(weights["kernel"].T), "bias": torch.tensor(weights["bias"])})
    return layer


def _mlp(hidden: dict[str, np.ndarray], output: dict[str, np.ndarray]) -> nn.Sequential:
    return nn.Sequential(_linear(hidden), nn.ReLU(), _linear(output))


def _gru(stack: dict[str, np.ndarray], index: int) -> nn.GRU:
    gru = nn.GRU(stack["input_kernel"].shape[1], stack["hidden_kernel"].shape[1])
    names = {
        "weight_ih": "input_kernel",
        "bias_ih": "input_bias",
        "weight_hh": "hidden_kernel",
        "bias_hh": "hidden_bias",
    }
    gru.load_state_dict({f"{theirs}_l0": torch.tensor(stack[ours][index].T) for theirs, ours in names.items()})
    return gru
