"""PPO under a BLER ceiling in plain torch, in one file. It trains on the vector env, and then ranks itself.

    pip install torch
    python ppo_torch.py --seed 0
    lighttune learning-curve --env LinkAdapt-TDLB50-v0 --agent "ppo_torch.py:load:path=runs/*/*.pt"

Link adaptation is almost a contextual bandit: an action changes what is delivered now, and not the channel that comes
next. So there is no discount and no critic. Several links share each channel instead, and their mean reward is the
baseline. That takes the fading out of the advantage, which a critic could only do in part.
"""

import argparse
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from lighttune_benchmarks import as_agent, evaluate
from lighttune_gym import CqiOffsetAction

# An action moves the reported rank and CQI. Of the link's own 60 actions, only these few are ever any good.
OFFSETS = partial(CqiOffsetAction, level_offsets=range(-4, 3), rank_offsets=(-1, 0, 1))


@dataclass
class Args:
    env_id: str = "LinkAdapt-TDLB50-v0"
    seed: int = 0  # the training's number, below 100
    total_steps: int = 400_000
    n_links: int = 512
    links_per_channel: int = 8
    episode_steps: int = 32  # short, so that training meets many channels
    rollout_steps: int = 8
    learning_rate: float = 3e-3
    n_epochs: int = 4
    batch_size: int = 512
    clip_range: float = 0.2
    entropy_weight: float = 0.02
    bler_target: float = 0.07  # well below the ceiling of 0.12, which must hold with confidence
    price_rate: float = 0.2  # of the dual ascent
    n_checkpoints: int = 8
    out: Path = Path("runs")


class Policy(nn.Module):
    """Maps observations [row, field] to a score for each action."""

    def __init__(self, n_fields: int, n_actions: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_fields))
        self.register_buffer("whitening", torch.eye(n_fields))
        self.layers = nn.Sequential(
            nn.Linear(n_fields, 96), nn.Tanh(), nn.Linear(96, 96), nn.Tanh(), nn.Linear(96, n_actions)
        )

    def fit_whitening(self, observations: torch.Tensor) -> None:
        """Decorrelate the fields. The decibel that matters is a small difference between two large ones."""
        variances, axes = torch.linalg.eigh(torch.cov(observations.T))
        self.mean = observations.mean(dim=0)
        self.whitening = axes / torch.sqrt(variances + 0.015**2) @ axes.T

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers((observations - self.mean) @ self.whitening)


def load(path: str):
    """Return a checkpoint as an agent, for `--agent ppo_torch.py:load:path=FILE`."""
    state = torch.load(path, weights_only=True)
    policy = Policy(len(state["mean"]), len(state["layers.4.bias"]))
    policy.load_state_dict(state)
    return as_agent(policy, [OFFSETS])


def collect(envs, policy: Policy, observations: np.ndarray, n_steps: int):
    """Play some steps. Return the last observations, and a dict of tensors [step, link, ...]."""
    steps = []
    while len(steps) < n_steps:
        seen = torch.from_numpy(observations)
        with torch.no_grad():
            choices = torch.distributions.Categorical(logits=policy(seen))
        actions = choices.sample()
        observations, rewards, _, truncated, infos = envs.step(actions.numpy())
        is_first = infos["harq_attempt"] == 1
        blers = (is_first & (infos["harq_feedback"] < 0)).sum(axis=1) / np.maximum(is_first.sum(axis=1), 1)
        step = {"observations": seen, "actions": actions, "log_probs": choices.log_prob(actions)}
        steps.append(step | {"rewards": torch.tensor(rewards).float(), "blers": torch.tensor(blers).float()})
        if truncated.any():  # All links end together. Their next step would be a reset, and no sample.
            observations, _ = envs.reset()
    return observations, {key: torch.stack([step[key] for step in steps]) for key in steps[0]}


def advantages_of(rollout, price: float, links_per_channel: int) -> torch.Tensor:
    """Return the reward less the price of the failed blocks, against the other links of the same channel."""
    rewards = rollout["rewards"].unflatten(1, (-1, links_per_channel))
    blers = rollout["blers"].unflatten(1, (-1, links_per_channel))
    # As a share of the channel's own rate, so that a poor channel counts as much as a good one.
    returns = rewards / (rewards.mean(dim=2, keepdim=True) + 0.02) - price * blers
    advantages = returns - returns.mean(dim=2, keepdim=True)
    return advantages.flatten() / advantages.std()


def update(policy: Policy, optimizer, rollout, advantages: torch.Tensor, args: Args) -> None:
    """Take PPO's clipped steps (Schulman et al., 2017)."""
    samples = {key: values.flatten(0, 1) for key, values in rollout.items()}
    for _ in range(args.n_epochs):
        for batch in torch.randperm(len(advantages)).split(args.batch_size):
            choices = torch.distributions.Categorical(logits=policy(samples["observations"][batch]))
            ratios = (choices.log_prob(samples["actions"][batch]) - samples["log_probs"][batch]).exp()
            clipped = ratios.clamp(1 - args.clip_range, 1 + args.clip_range)
            gain = torch.min(ratios * advantages[batch], clipped * advantages[batch]).mean()
            optimizer.zero_grad()
            (-gain - args.entropy_weight * choices.entropy().mean()).backward()
            nn.utils.clip_grad_norm_(policy.parameters(), 0.5)
            optimizer.step()


def train(args: Args) -> Policy:
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)
    links = gym.make_vec(
        args.env_id,
        args.n_links,
        links_per_channel=args.links_per_channel,
        threads=2,
        episode_steps=args.episode_steps,
        undelayed_reward=True,
    )
    envs = OFFSETS(links)
    policy = Policy(envs.single_observation_space.shape[0], envs.single_action_space.n)
    optimizer = torch.optim.Adam(policy.parameters(), args.learning_rate)
    observations, _ = envs.reset(seed=10_000 * args.seed)  # Seeds below a million are never scored.
    observations, rollout = collect(envs, policy, observations, args.episode_steps // 2)
    policy.fit_whitening(rollout["observations"].flatten(0, 1))

    folder = args.out / f"seed-{args.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    steps_per_update = args.n_links * args.rollout_steps
    n_updates = max(args.total_steps // steps_per_update, 1)
    price = 0.5  # the Lagrange multiplier of the BLER
    for number in range(1, n_updates + 1):
        optimizer.param_groups[0]["lr"] = args.learning_rate * (1 - (number - 1) / n_updates)
        observations, rollout = collect(envs, policy, observations, args.rollout_steps)
        bler = rollout["blers"].mean().item()
        price = max(price + args.price_rate * min(bler / args.bler_target - 1, 1), 0)
        update(policy, optimizer, rollout, advantages_of(rollout, price, args.links_per_channel), args)
        if number * args.n_checkpoints % n_updates < args.n_checkpoints:
            steps = number * steps_per_update
            torch.save(policy.state_dict(), folder / f"{steps}.pt")
            print(f"{steps:>9,} steps: reward {rollout['rewards'].mean():.3f}, BLER {bler:.3f}, price {price:.2f}")
    return policy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for field in fields(Args):
        parser.add_argument(f"--{field.name.replace('_', '-')}", type=field.type, default=field.default)
    args = Args(**vars(parser.parse_args()))
    agents = {"ppo-torch": as_agent(train(args), [OFFSETS]), "lighttune": "lighttune"}
    table = evaluate(agents, envs=args.env_id, summary=True)
    print(table[["rank", "throughput_mbps", "gain", "gain_low", "gain_high", "judged_bler"]].round(3))
