"""Gymnasium environments for 5G NR link adaptation. Importing this package registers them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from lighttune_gym.envs.catalogue import ENV_IDS, register
from lighttune_gym.envs.scenario_file import register_scenario

if TYPE_CHECKING:
    from lighttune_gym import phy
    from lighttune_gym.envs.wrappers import CqiOffsetAction, FixedRankAction
    from lighttune_gym.link.info import LinkInfo

__all__ = ["CqiOffsetAction", "FixedRankAction", "LinkInfo", "phy", "register_scenario"]

# These bring numba with them, so they are imported on first use.
_HOMES = {"CqiOffsetAction": "envs.wrappers", "FixedRankAction": "envs.wrappers", "LinkInfo": "link.info"}


def __getattr__(name: str) -> Any:
    if name == "phy":
        return import_module(f"{__name__}.phy")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


for _env_id, (_family, _preset) in ENV_IDS.items():
    if _env_id not in gym.registry:
        register(_env_id, family=_family, preset=_preset)
