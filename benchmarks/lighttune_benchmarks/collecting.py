"""Writes an agent's episodes as a Minari data set, for offline RL."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from filelock import FileLock, Timeout

from lighttune_agents import require
from lighttune_agents.seeds import first_training_seed
from lighttune_benchmarks.console import progress_bar
from lighttune_benchmarks.harness.digests import code_digest
from lighttune_benchmarks.harness.enrolment import entrant_of
from lighttune_benchmarks.harness.entrant import Entrant
from lighttune_benchmarks.harness.generators import restoring_generators, seed_all
from lighttune_benchmarks.harness.live import live_entrant
from lighttune_benchmarks.harness.options import jsonable
from lighttune_benchmarks.harness.store import differences, summarised
from lighttune_benchmarks.harness.suite import Row, Suite, conditions_of
from lighttune_gym import LinkInfo

MAX_EPISODES, MAX_EPISODE_STEPS = 1_000_000, 1_000_000
_MOST_LEVEL_STEPS = {"ue": 2, "slot": 4}  # of exploration; a CQI is about two MCS
_RANK_CHANGE_SHARE = 0.25
Arrays = dict[str, np.ndarray]


def _nearby(link: LinkInfo, action: int, rng: np.random.Generator) -> int:
    rank_index, level_index = divmod(action, len(link.levels))
    if rng.random() < _RANK_CHANGE_SHARE:
        rank_index = np.clip(rank_index + rng.choice([-1, 1]), 0, len(link.ranks) - 1)
    steps = rng.choice([-1, 1]) * rng.integers(1, _MOST_LEVEL_STEPS[link.family] + 1)
    return int(rank_index * len(link.levels) + np.clip(level_index + steps, 0, len(link.levels) - 1))


def _credits(infos: Arrays) -> Arrays:
    """Count for each step the outcomes of the blocks that its action began, however late they came."""
    n_rows = len(infos["slot"])
    users = infos.get("ue", np.zeros(n_rows, int))
    rows, entries = infos["harq_attempt"].nonzero()
    # `harq_step` counts each user's own steps.
    by_user, first_of_user = np.argsort(users, kind="stable"), np.cumsum([0, *np.bincount(users)])
    steps = by_user[first_of_user[users[rows]] + infos["harq_step"][rows, entries]]
    is_ack, is_first = infos["harq_feedback"][rows, entries] > 0, infos["harq_attempt"][rows, entries] == 1
    kinds = {"first_acks": is_ack & is_first, "first_nacks": ~is_ack & is_first, "acks": is_ack, "nacks": ~is_ack}
    return {name: np.bincount(steps[chosen], minlength=n_rows) for name, chosen in kinds.items()}


def _episode(env: Any, entrant: Entrant, seed: int, explore: float) -> dict[str, Any]:
    """Return the fields of Minari's `EpisodeBuffer`."""
    observation, info = env.reset(seed=seed)
    link, rng = env.link, np.random.default_rng([seed, 1])
    seed_all(seed % 2**32)
    agent = entrant.started(0, env.simulation.describe(), seed, env.simulation.hindsight())
    observations, infos, intended, actions, rewards, has_ended = [observation], [info], [], [], [], False
    while not has_ended:
        shown = {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in info.items()}
        intended.append(link.checked(agent.act(observation.copy(), shown)))
        actions.append(_nearby(link, intended[-1], rng) if rng.random() < explore else intended[-1])
        observation, reward, _, has_ended, info = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
        infos.append(info)
    stacked = {key: np.array([one[key] for one in infos]) for key in info}
    return {
        "seed": seed,
        "observations": np.array(observations),
        "actions": np.array(actions),
        "rewards": np.array(rewards),
        "terminations": np.zeros(len(actions), bool),
        "truncations": np.arange(1, len(actions) + 1) == len(actions),
        "infos": stacked | _credits(stacked) | {"intended_action": np.array([*intended, -1])},
    }


def _storage(folder: Path, env: Any, origin: dict[str, Any]) -> Any:
    """Start the data set, or open the one that the same collection began."""
    import minari
    from minari.dataset.minari_storage import MinariStorage

    if (folder / "data/metadata.json").exists():
        storage = MinariStorage.read(folder / "data")
        if found := list(differences(storage.metadata.get("origin"), origin)):
            raise ValueError(
                f"{folder} holds another data set; choose another --out. There against here: {summarised(found)}"
            )
        return storage
    storage = MinariStorage.new(folder / "data", env.observation_space, env.action_space, env.spec, data_format="hdf5")
    about = {"dataset_id": f"lighttune/{origin['agent']['name']}-v0", "minari_version": minari.__version__}
    storage.update_metadata(about | {"algorithm_name": origin["agent"]["name"], "origin": origin})
    return storage


def collect(
    agent: Any,
    env: str,
    episodes: int,
    out: str | Path,
    *,
    explore: float = 0.0,
    fields: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Any:
    """Do what `lighttune collect` does, and return the `MinariDataset`. The agent may also be an object."""
    require("offline")
    from minari import MinariDataset
    from minari.data_collector import EpisodeBuffer

    if not 1 <= episodes <= MAX_EPISODES:
        raise ValueError(f"episodes must be a count from 1 to {MAX_EPISODES}, got {episodes}")
    if not 0 <= explore <= 1:
        raise ValueError(f"explore must be a share from 0 to 1, got {explore}")
    if not 0 <= seed < 2**31:
        raise ValueError(f"seed must be a number from 0 to {2**31 - 1}, got {seed}")
    (condition,) = conditions_of(Suite(name="collected", scenarios=[Row(env=str(env), fields=dict(fields or {}))]))
    scenario = condition.resolved()
    if (
        n_steps := scenario.episode_slots if condition.family == "cell" else scenario.episode_steps
    ) > MAX_EPISODE_STEPS:
        raise ValueError(f"a collected episode may have {MAX_EPISODE_STEPS} steps, got {n_steps}")
    entrant = entrant_of(agent) if isinstance(agent, str) else live_entrant(agent, range(0))
    if condition.family not in entrant.plays_in:
        raise ValueError(f"agent {entrant.label!r} runs only in the {' and '.join(entrant.families)} family")
    made = gym.make(condition.env_id, **json.loads(json.dumps(condition.fields, default=jsonable)))
    origin = {
        "agent": entrant.identity(),
        "env": condition.identity(),
        "explore": explore,
        "seed": seed,
        "code": code_digest(),
    }
    folder = Path(out).absolute()  # Minari fails on a relative path.
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", blocking=False), restoring_generators(), progress_bar("Episodes") as show:
            storage = _storage(folder, made, origin)
            if storage.total_episodes and entrant.live:
                raise ValueError(f"{folder} holds an object's data set, which cannot be resumed; choose another out")
            for number in range(storage.total_episodes, episodes):
                played = _episode(made.unwrapped, entrant, first_training_seed(seed) + number, explore)
                storage.update_episodes([EpisodeBuffer(id=number, **played)])
                show(number + 1, episodes)
    except Timeout:
        raise ValueError(f"another collection is writing to {folder}; wait for it, or choose another --out") from None
    return MinariDataset(folder / "data")
