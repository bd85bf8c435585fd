"""The benchmark's baseline: ExtLang's PPO in plain PyTorch, with the same network, settings and pool of emulators."""

import json
import sys
import time
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from abstract_play.hints.config import Config
from abstract_play.hints.console import ACTIONS
from abstract_play.hints.pool import TaskPool
from abstract_play.hints.ppo.settings import Ppo


class Policy(nn.Module):
    def __init__(self, memory_size: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList([nn.Conv2d(1, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 32, 3, 1)])
        self.features, self.gru = nn.Linear(1568, 512), nn.GRU(512, memory_size)
        self.logits, self.value = nn.Linear(memory_size, ACTIONS), nn.Linear(memory_size, 1)

    def forward(self, frames: Tensor, memory: Tensor, firsts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images = frames.reshape(-1, 1, 84, 84) / 255
        for convolution in self.convolutions:
            images = convolution(images).relu_()
        features = self.features(images.permute(0, 2, 3, 1).reshape(*firsts.shape, -1)).relu_()
        # The GRU reads each stretch between the beginnings of episodes in one call.
        cuts, pieces = sorted({0, len(firsts), *firsts.any(1).nonzero()[:, 0].tolist()}), []
        for start, stop in pairwise(cuts):
            pieces.append(self.gru(features[start:stop], (memory * ~firsts[start, :, None])[None])[0])
            memory = pieces[-1][-1]
        states = torch.cat(pieces)
        return self.logits(states).log_softmax(-1), self.value(states)[..., 0], memory


def policy_with(weights: dict[str, Any], memory_size: int) -> Policy:
    """From the JAX policy's weights, by their paths."""
    policy = Policy(memory_size)
    layers = {"features": "eyes/relu", "logits": "logits", "value": "value"}
    layers |= {f"convolutions.{depth}": f"eyes/convolution_{depth}" for depth in range(3)}
    names = {(f"{layer}.weight", f"{layer}.bias"): path for layer, path in layers.items()}
    names |= {
        (f"gru.weight_{gates}_l0", f"gru.bias_{gates}_l0"): f"gru/{path}"
        for gates, path in [("ih", "input"), ("hh", "hidden")]
    }
    state = policy.state_dict()
    for (weight, bias), path in names.items():
        kernel, shape = torch.tensor(weights[f"policy/{path}/kernel"]).T, state[weight].shape
        state[weight] = kernel.reshape(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
        state[bias] = torch.tensor(weights[f"policy/{path}/bias"])
    policy.load_state_dict(state)
    return policy.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def optimiser_for(policy: Policy, ppo: Ppo) -> torch.optim.Adam:
    return torch.optim.Adam(policy.parameters(), ppo.learning_rate, eps=1e-5, fused=True)


def update(ppo: Ppo, policy: Policy, optimiser: Any, frames: Tensor, rollout: list[Tensor], order: Any) -> None:
    memory, firsts, actions, old, values, rewards, next_values, ends = rollout
    gains = rewards + ppo.discount * next_values - values
    for step in reversed(range(len(gains) - 1)):
        gains[step] += ppo.discount * ppo.gae_lambda * ~ends[step] * gains[step + 1]
    returns, gains = gains + values, (gains - gains.mean()) / (gains.std(correction=0) + ppo.advantage_epsilon)
    width = ppo.num_envs // ppo.minibatches
    for minibatch in order:
        envs = slice(minibatch * width, (minibatch + 1) * width)
        log_probabilities, new_values, _ = policy(frames[:, envs], memory[envs], firsts[:, envs])
        ratios = (log_probabilities.gather(-1, actions[:, envs, None])[..., 0] - old[:, envs]).exp()
        surrogate = torch.min(ratios * gains[:, envs], ratios.clamp(1 - ppo.clip, 1 + ppo.clip) * gains[:, envs]).mean()
        entropy = -(log_probabilities.exp() * log_probabilities).sum(-1).mean()
        error = (new_values - returns[:, envs]).square().mean()
        optimiser.zero_grad()
        (ppo.value_weight * error - surrogate - ppo.entropy_weight * entropy).backward()
        nn.utils.clip_grad_norm_(policy.parameters(), ppo.max_gradient_norm)
        optimiser.step()


def mlp(weights: dict[str, Tensor], name: str, inputs: Tensor) -> Tensor:
    for layer in ("relu_0", "relu_1", "output"):
        inputs = torch.addmm(weights[f"judge/{name}/{layer}/bias"], inputs, weights[f"judge/{name}/{layer}/kernel"])
        inputs = inputs if layer == "output" else inputs.relu_()
    return inputs


def train(arrays: dict[str, Any], task: int, steps: int, ppo: Any, threads: int) -> dict[str, float]:
    """`arrays` has the first policy, R's judge and the encoded hint. Returns the speed after the first ten updates."""
    policy, reward = policy_with(arrays, ppo.memory_size), {name: torch.tensor(array) for name, array in arrays.items()}
    optimiser, random, size = optimiser_for(policy, ppo), np.random.default_rng(0), ppo.num_envs
    memory, firsts = torch.zeros(size, ppo.memory_size), torch.ones(size, dtype=torch.bool)
    counts, totals, times, successes = torch.zeros(size, ACTIONS), torch.zeros(2, size), [], 0
    with TaskPool(task, num_envs=size) as pool, torch.no_grad():
        frames = torch.from_numpy(pool.reset(seed=0)[0])
        for _ in range(steps // (size * ppo.rollout_steps)):
            torch.set_num_threads(1)  # An idle thread would spin on the core that an emulator needs.
            rows, first_memory = [], memory
            for _ in range(ppo.rollout_steps):
                log_probabilities, values, memory = policy(frames, memory, firsts[None])
                actions = torch.multinomial(log_probabilities[0].exp(), 1)
                shown, won, terminated, truncated, info = pool.step(actions[:, 0].numpy())
                ends, final_values = torch.from_numpy(terminated | truncated), torch.zeros(size)
                for env in np.flatnonzero(truncated):
                    last = torch.from_numpy(info["final_obs"][env])
                    final_values[env] = policy(last, memory[env, None], torch.zeros(1, 1, dtype=torch.bool))[1][0, 0]
                counts = (ppo.action_decay * counts * ~firsts[:, None]).scatter_add(1, actions, torch.ones(size, 1))
                encoded = mlp(reward, "actions", counts / counts.sum(1, keepdim=True))
                chances = mlp(reward, "classifier", torch.cat([encoded, reward["hint"].expand(size, -1)], 1)).softmax(1)
                totals, goals = (
                    totals * ~firsts + torch.stack([chances[:, 1], torch.ones(size)]),
                    torch.from_numpy(won) > 0,
                )
                after_death = ppo.death_refund * torch.from_numpy(terminated) * totals[0] / totals[1]
                shaping = torch.lerp(chances[:, 1], after_death, ppo.discount)
                rewards = goals + ppo.shaping_weight * torch.where(goals, 1, shaping)
                chosen = log_probabilities[0].gather(1, actions)[:, 0]
                rows.append((frames, firsts, actions[:, 0], chosen, values[0], rewards, final_values, ends))
                frames, firsts, successes = torch.from_numpy(shown), ends, successes + won.sum()
            seen, *rollout = map(torch.stack, zip(*rows, strict=True))
            following = torch.cat([rollout[3][1:], policy(frames, memory, firsts[None])[1]])
            rollout[5] = torch.where(rollout[6], rollout[5], following)
            order = np.concatenate([random.permutation(ppo.minibatches) for _ in range(ppo.epochs)])
            torch.set_num_threads(threads)
            with torch.enable_grad():
                update(ppo, policy, optimiser, seen, [first_memory, *rollout], order)
            times.append(time.monotonic())
    return {"steady": (len(times) - 10) * size * ppo.rollout_steps / (times[-1] - times[9]), "successes": successes}


if __name__ == "__main__":
    path, (task, steps, memory_size, threads) = sys.argv[1], map(int, sys.argv[2:])
    torch.set_flush_denormal(True)  # As XLA does.
    print(json.dumps(train(dict(np.load(path)), task, steps, Config(memory_size=memory_size).resolved(), threads)))
