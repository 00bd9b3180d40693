"""What a rule is written with. One source plays in the harness, scores on a log, and is exported as C."""

from lighttune_agents.protocol.agent import BlerTarget, SearchSpace, Share, parameters, within
from lighttune_agents.rules.events import Events
from lighttune_agents.rules.records import (
    MAX_LEVELS,
    MAX_NEIGHBOURS,
    MAX_RANK,
    MAX_SUBBANDS,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    record,
)
from lighttune_agents.rules.rule import Rule
from lighttune_agents.rules.sizes import block_bits, prbs_for
from lighttune_agents.rules.stack import local
from lighttune_agents.rules.table import THRESHOLDS, clipped, fill_thresholds, level_for, threshold_db
from lighttune_gym.channel.streams import uniform
from lighttune_gym.jit import helper

__all__ = [
    "MAX_LEVELS",
    "MAX_NEIGHBOURS",
    "MAX_RANK",
    "MAX_SUBBANDS",
    "THRESHOLDS",
    "BlerTarget",
    "Events",
    "Grant",
    "Link",
    "Outcome",
    "Record",
    "Report",
    "Rule",
    "SearchSpace",
    "Share",
    "block_bits",
    "clipped",
    "fill_thresholds",
    "helper",
    "level_for",
    "local",
    "parameters",
    "prbs_for",
    "record",
    "threshold_db",
    "uniform",
    "within",
]
