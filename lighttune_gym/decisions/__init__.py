"""The families of envs. Each module owns its timing, actions, observation and step kernel."""

from lighttune_gym.decisions import cell, slot, ue
from lighttune_gym.decisions.family import Family

FAMILIES: dict[str, Family] = {family.name: family for family in (ue.FAMILY, slot.FAMILY, cell.FAMILY)}
