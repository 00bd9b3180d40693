"""Plays a Stable-Baselines3 model as it was trained, or refuses it with the reason."""

import copy
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from lighttune_gym import FAMILIES, LinkInfo, scenario_of

# These leave observations and actions as they are.
_HARMLESS = {"VecMonitor", "VecCheckNan", "VecVideoRecorder", "Monitor", "TimeLimit", "OrderEnforcing"}
_HARMLESS |= {"PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection"}
_HARMLESS |= {"NormalizeReward", "TransformReward", "ClipReward"}
_ADVICE = "put the model in an agent whose act() does the same"


def _observation_size(env_id: str) -> int:
    scenario, name = scenario_of(env_id)
    return sum(math.prod(field.shape) for field in FAMILIES[name].fields(FAMILIES[name].timing(scenario)).values())


def is_model(agent: Any) -> bool:
    """Return whether it is a Stable-Baselines3 model."""
    return hasattr(agent, "policy") and hasattr(agent, "predict") and not hasattr(agent, "act")


def _wrapper_names(env: Any, normalizer: Any) -> Iterator[str]:
    """Name the wrappers of a training env, but for the normaliser and those that change only the reward."""
    while "venv" in vars(env):
        if env is not normalizer:
            yield type(env).__name__
        env = env.venv
    for inner in vars(env).get("envs", ()):
        while isinstance(inner, gym.Wrapper):
            if not isinstance(inner, gym.RewardWrapper):
                yield type(inner).__name__
            inner = inner.env
    if "remotes" in vars(env):
        if env.closed:
            warnings.warn("the model's env is closed, so any wrappers in its workers are left out", stacklevel=2)
        else:
            yield from re.findall(r"<(\w+)(?=<)", env.env_method("__repr__", indices=0)[0])[:-1]


def _normalizer_of(model: Any) -> Any:
    """Return a copy of the model's VecNormalize, if it has one; refuse what else changed its view of the env."""
    normalizer = model.get_vec_normalize_env()
    if model.get_env() is not None:
        for name in _wrapper_names(model.get_env(), normalizer):
            if name not in _HARMLESS:
                raise ValueError(f"the model was trained behind {name}, which the benchmark does not apply; {_ADVICE}")
    # A saved model keeps this even though it does not keep the statistics.
    was_normalized = model._last_original_obs is not None
    is_fitted = normalizer is not None and (not normalizer.norm_obs or normalizer.obs_rms.count >= 1)
    if was_normalized and not is_fitted:
        raise ValueError(
            "the model was trained under VecNormalize, whose statistics it does not hold;"
            " load it with env=VecNormalize.load(path, env)"
        )
    if normalizer is not None and not was_normalized and model.num_timesteps and normalizer.norm_obs:
        raise ValueError("the model's env has a VecNormalize under which it was not trained; load it without")
    return copy.deepcopy(normalizer)


class ModelAgent:
    """Acts greedily, and carries a recurrent policy's state."""

    def __init__(self, model: Any, test_seeds: range) -> None:
        self._policy, self._normalizer = model.policy, _normalizer_of(model)
        # In a cell's env one model, with one memory, serves all users.
        self.whole_cell = self._policy.observation_space.shape == (_observation_size("LinkAdaptCell-Ftp-v0"),)
        self.families = ("cell",) if self.whole_cell else ("ue", "slot")
        self._seen = model._last_obs if self._normalizer is None else model._last_original_obs
        if (
            model.seed is not None
            and model.num_timesteps
            and any(model.seed + n in test_seeds for n in range(model.n_envs))
        ):
            warnings.warn(
                f"the model was trained with seed={model.seed}, so it has met episodes on which it is now scored;"
                " train with a seed from 1_000_000_000",
                stacklevel=2,
            )

    def __deepcopy__(self, memo: dict[int, Any]) -> "ModelAgent":
        return copy.copy(self)

    def reset(self, link: LinkInfo, seed: int) -> None:
        policy, size = self._policy, link.observation_size
        if policy.action_space != gym.spaces.Discrete(link.n_actions):
            raise ValueError(
                f"the model acts in {policy.action_space}, but this link has {link.n_actions} actions;"
                f" if it was trained behind an action wrapper, {_ADVICE}"
            )
        is_ours = policy.observation_space == gym.spaces.Box(-1, 1, (size,), np.float32)
        if is_ours and self._seen is not None:  # A rank is a whole number, unless a wrapper has rescaled it.
            rank = link.fields["ri"]
            ranks = (self._seen[:, rank.start] + 1) * rank.high / 2
            is_ours = np.allclose(ranks, np.rint(ranks).clip(1, 4), atol=1e-4)
        if not is_ours:
            raise ValueError(
                f"the model was trained on other observations than this link's {size};"
                f" if a wrapper made them, {_ADVICE}"
            )
        self._state = None

    def act(self, observation: np.ndarray, info: dict[str, Any]) -> int:
        if self._normalizer is not None:
            observation = self._normalizer.normalize_obs(observation)
        action, self._state = self._policy.predict(observation, self._state, deterministic=True)
        return int(action)
