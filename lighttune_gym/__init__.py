"""Gymnasium environments for 5G NR link adaptation. Importing this package registers them."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from lighttune_gym.envs.catalogue import ENV_IDS, register, scenario_of
from lighttune_gym.envs.files import register_scenario

if TYPE_CHECKING:
    from lighttune_gym import jit, nr, phy
    from lighttune_gym.config.scenario import Scenario, ScenarioWarning
    from lighttune_gym.decisions import FAMILIES
    from lighttune_gym.decisions.family import Report
    from lighttune_gym.decisions.info import CellInfo, LinkInfo
    from lighttune_gym.decisions.reader import Outcome, Reader
    from lighttune_gym.envs.appending import AppendObserved
    from lighttune_gym.envs.cells_as_agents import CellsAsAgents
    from lighttune_gym.envs.wrappers import CqiOffsetAction, FixedRankAction, OffsetTable
    from lighttune_gym.simulation.hindsight import CellHindsight, Hindsight
    from lighttune_gym.simulation.rows import Rows
    from lighttune_gym.simulation.simulation import Simulation

__all__ = [
    "ENV_IDS",
    "FAMILIES",
    "SIMULATOR_REVISION",
    "AppendObserved",
    "CellHindsight",
    "CellInfo",
    "CqiOffsetAction",
    "FixedRankAction",
    "Hindsight",
    "LinkInfo",
    "OffsetTable",
    "Outcome",
    "Reader",
    "Report",
    "Rows",
    "Scenario",
    "ScenarioWarning",
    "Simulation",
    "jit",
    "nr",
    "pettingzoo_env",
    "phy",
    "register_scenario",
    "scenario_of",
]

# Raised when a correction changes the trajectories of a released env, so that old and new results are not mixed.
SIMULATOR_REVISION = 4

# These bring numba or pydantic with them, so they are imported on first use.
_MODULE_OF = {
    **dict.fromkeys(("CqiOffsetAction", "FixedRankAction", "OffsetTable"), "envs.wrappers"),
    **dict.fromkeys(("Outcome", "Reader"), "decisions.reader"),
    **dict.fromkeys(("CellInfo", "LinkInfo"), "decisions.info"),
    **dict.fromkeys(("CellHindsight", "Hindsight"), "simulation.hindsight"),
    **dict.fromkeys(("Scenario", "ScenarioWarning"), "config.scenario"),
    "AppendObserved": "envs.appending",
    "FAMILIES": "decisions",
    "Report": "decisions.family",
    "Rows": "simulation.rows",
    "Simulation": "simulation.simulation",
}


def pettingzoo_env(env_id: str, /, **fields: Any) -> "CellsAsAgents":
    """Return a cell or a network as a PettingZoo `AECEnv`, with an agent for each cell. It needs `pettingzoo`."""
    if find_spec("pettingzoo") is None:
        raise ModuleNotFoundError("pettingzoo_env needs PettingZoo: pip install pettingzoo", name="pettingzoo")
    from lighttune_gym.envs.cells_as_agents import CellsAsAgents

    return CellsAsAgents(env_id, **fields)


def __getattr__(name: str) -> Any:
    if name in ("jit", "nr", "phy"):
        return import_module(f"{__name__}.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


for _env_id, (_family, _preset) in ENV_IDS.items():
    if _env_id not in gym.registry:
        register(_env_id, family=_family, preset=_preset)
