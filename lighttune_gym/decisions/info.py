"""What an agent is told of its link."""

import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lighttune_gym.config.ceiling import USUAL_CEILING
from lighttune_gym.config.own_scheduler import scheduler_name
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.engine.grants import level_formats
from lighttune_gym.engine.timing import Timing
from lighttune_gym.phy.csi import CQI_STEP_DB
from lighttune_gym.phy.details import details_of
from lighttune_gym.phy.formats import thresholds_db


class ObservationField(NamedTuple):
    """A named part of the observation, in which `low` to `high` is scaled to -1 to 1."""

    start: int
    shape: tuple[int, ...]
    low: float
    high: float
    scale: str = "linear"  # or "integer", or "log": then `low` and `high` are of log10


@dataclass(frozen=True, eq=False)
class CellInfo:
    """The cell as an agent may know it."""

    n_ues: int  # in a network, those of all cells
    scheduler: str
    traffic: str
    budget_ms: float | None
    fields: tuple[str, ...]  # with which the observation continues that of the slot family
    slot_kinds: tuple[int, ...]  # for each slot of the TDD pattern
    sizes_bits: np.ndarray = field(repr=False)  # [kind of slot, action, PRBs from 0]
    data_re_per_prb: tuple[tuple[int, ...], ...] = field(repr=False)  # [kind of slot, rank - 1]
    n_cells: int = 1

    @property
    def tells_new_users(self) -> bool:
        """Whether `info` has `new_user`."""
        return self.n_cells > 1 or self.traffic == "sessions"

    def block_bits(self, slot: int) -> np.ndarray:
        """Return [action, PRBs from 0]: the size of a block in that slot."""
        return self.sizes_bits[self.slot_kinds[slot % len(self.slot_kinds)]]

    def widths(self, slot: int, queue_bits: float, free_prbs: int) -> np.ndarray:
        """Return how many PRBs each action's grant would take."""
        is_enough = self.block_bits(slot)[:, : free_prbs + 1] >= max(queue_bits, 1)
        return np.where(is_enough.any(axis=1), is_enough.argmax(axis=1), free_prbs)


@dataclass(frozen=True, eq=False, repr=False)
class LinkInfo:
    """The link as an agent may know it; nothing here tells the channel. Arrays run over the actions."""

    family: str  # "ue" or "slot"; the latter also in a cell
    level_name: str  # "CQI" or "MCS"
    ranks: tuple[int, ...]
    levels: tuple[int, ...]  # CQI indices in the UE family, MCS indices in the slot family
    action_rank: np.ndarray
    action_level: np.ndarray
    action_mcs: np.ndarray
    block_bits: np.ndarray  # on the whole band; at its power limit a UE gets only `info["max_prbs"]`
    half_point_db: np.ndarray  # [action, attempt]: the AWGN SINR at which half the blocks are still undecoded
    width_db: np.ndarray  # [action, attempt]: of that waterfall, as the deviation of a normal CDF
    level_of_cqi: tuple[int, ...]  # for CQI 0 to 15
    mcs_table: int
    n_prb: int
    slot_ms: float
    csi_period_slots: int
    csi_delay_slots: int
    harq_delay_slots: int
    harq_processes: int
    max_transmissions: int
    gnb_outer_loop: bool  # whether the gNB corrects the agent's reports
    fields: Mapping[str, ObservationField]
    _formats: np.ndarray
    cell: CellInfo | None
    n_ports: int  # of the sender
    dmrs_symbols: int | None  # from which the UE estimates the channel; None with the "fixed" receiver
    peak_bits: float  # the most that a step can deliver, by which the reward is scaled
    round_trip_slots: int  # the longest wait from a transmission until the agent may act on its answer
    direction: str  # "downlink" or "uplink"
    transform_precoding: bool
    bler_ceiling: float | None = USUAL_CEILING  # within which agents are ranked; None on the open board
    observed: tuple[str, ...] = ()  # the scenario's `observe`
    subband_prbs: int = 0  # of each subband but the last, where those or the channel are observed
    n_rx: int = 1
    max_feedback: int = 1  # the length of the `harq_*` arrays
    feedback_disabled_processes: int = 0

    @property
    def formats(self) -> np.ndarray:
        """A copy of each action's transport format, as a record."""
        return self._formats.copy()

    @property
    def data_re_per_prb(self) -> int:
        """The resource elements of a PRB that carry data, at the lowest rank."""
        return int(self._formats["data_re_per_prb"][0])

    def __repr__(self) -> str:
        shown: tuple[str, ...] = (
            "family",
            "direction",
            "ranks",
            "n_actions",
            "mcs_table",
            "n_prb",
            "slot_ms",
        )
        shown += ("csi_period_slots", "csi_delay_slots", "harq_delay_slots", "harq_processes", "bler_ceiling", "cell")
        return f"LinkInfo({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def observation_size(self) -> int:
        """How many numbers the fields take."""
        return sum(math.prod(field.shape) for field in self.fields.values())

    @property
    def n_actions(self) -> int:
        """The size of the action space."""
        return len(self.block_bits)

    def action(self, rank: int, level: int) -> int:
        """Return the action for a rank and a CQI or MCS index."""
        if rank not in self.ranks:
            raise ValueError(f"rank must be a number of layers among {self.ranks}, got {rank!r}")
        if level not in self.levels:
            kind = {"CQI": "a CQI", "MCS": "an MCS"}[self.level_name]
            raise ValueError(f"level must be {kind} index from {self.levels[0]} to {self.levels[-1]}, got {level!r}")
        return self.ranks.index(rank) * len(self.levels) + self.levels.index(level)

    def checked(self, action: Any) -> int:
        """Return an action as a plain int, or raise ValueError."""
        try:
            index = operator.index(action)
        except TypeError:
            index = -1
        if isinstance(action, bool) or not 0 <= index < len(self.block_bits):
            raise ValueError(f"action must be an integer from 0 to {self.n_actions - 1}, got {action!r}")
        return index

    def without_queue(self) -> "LinkInfo":
        """Return a cell's link with only the slot family's fields, which come first in the observation."""
        hidden = self.cell.fields if self.cell else ()
        return replace(self, fields={name: field for name, field in self.fields.items() if name not in hidden})

    def thresholds_db(self, bler: float = 0.1) -> np.ndarray:
        """Return the AWGN SINR at which each action's first transmission has the given block error rate."""
        if not 0 < bler < 1:
            raise ValueError(f"bler must be a share between 0 and 1, got {bler!r}")
        return thresholds_db(self._formats, bler)

    def cqi_sinr_db(self) -> np.ndarray:
        """Return [rank - 1, CQI]: the SINR that a CQI stands for. TS 38.214 5.2.2.1 aims at 0.1, or 1e-5 in table 3."""
        needed_db = self.thresholds_db(1e-5 if self.mcs_table == 3 else 0.1).reshape(len(self.ranks), -1)
        by_rank_db = np.full((4, len(self.level_of_cqi)), np.nan)
        by_rank_db[np.subtract(self.ranks, 1)] = needed_db[:, np.subtract(self.level_of_cqi, self.levels[0])]
        by_rank_db[:, 0] -= CQI_STEP_DB
        return by_rank_db

    def read(self, observation: np.ndarray, name: str) -> Any:
        """Return a field in its physical unit: a number or an array, with a leading axis for a batch."""
        if name not in self.fields:
            if self.cell and name in self.cell.fields:
                raise ValueError(f"the field {name!r} is shown only to an agent whose `families` has 'cell'")
            raise ValueError(f"unknown observation field {name!r}; the fields are {', '.join(self.fields)}")
        start, shape, low, high, scale = self.fields[name]
        slope, middle = (high - low) / 2, (high + low) / 2
        if not shape and observation.ndim == 1:
            value = observation.item(start) * slope + middle
            return round(value) if scale == "integer" else 10**value if scale == "log" else value
        values = observation[..., start : start + (shape[0] if shape else 1)].astype(float) * slope + middle
        values = values if shape else values[..., 0]
        return np.rint(values).astype(int) if scale == "integer" else 10**values if scale == "log" else values


def describe_cell(scenario: Scenario, timing: Timing, fields: Iterable[str], sizes_bits: np.ndarray) -> CellInfo:
    """Build a cell's description."""
    slot_kinds = tuple(timing.phases["slot_kind"].tolist())
    return CellInfo(
        scenario.n_users,
        scheduler_name(scenario.scheduler),
        scenario.traffic_name,
        scenario.budget_ms,
        tuple(fields),
        slot_kinds,
        sizes_bits.copy(),
        tuple(tuple(scenario.data_res(rank, kind) for rank in (1, 2, 3, 4)) for kind in range(scenario.n_slot_kinds)),
        scenario.n_cells,
    )


def describe_link(scenario: Scenario, family: Any, peak_bits: float, cell: CellInfo | None) -> LinkInfo:
    """Build the description, from copies: an agent that writes to it changes nothing else."""
    timing = family.timing(scenario)
    details = details_of(scenario)
    by_cqi = family.level_of_cqi(scenario)
    formats = level_formats(scenario, family.mcs_of_level(scenario))
    # A transport block fails with its first code block, which moves the half point up and narrows the waterfall.
    low_db, half_db, high_db = (
        np.stack([thresholds_db(formats, bler, attempt) for attempt in range(scenario.max_transmissions)], axis=1)
        for bler in (0.8413, 0.5, 0.1587)
    )
    return LinkInfo(
        family=family.side,
        level_name=family.level_name,
        ranks=scenario.ranks,
        levels=tuple(dict.fromkeys(formats["level"].tolist())),
        action_rank=formats["rank"].astype(int),
        action_level=formats["level"].astype(int),
        action_mcs=formats["mcs"].astype(int),
        block_bits=formats["size_bits"].copy(),
        half_point_db=half_db,
        width_db=(high_db - low_db) / 2,
        level_of_cqi=(by_cqi[0], *by_cqi),
        mcs_table=scenario.mcs_table,
        n_prb=scenario.n_prb,
        slot_ms=scenario.slot_ms,
        csi_period_slots=scenario.csi_period_slots,
        csi_delay_slots=scenario.csi_delay_slots,
        harq_delay_slots=scenario.harq_delay_slots,
        harq_processes=scenario.harq_processes,
        max_transmissions=scenario.max_transmissions,
        gnb_outer_loop=scenario.gnb_outer_loop and timing.acts_by_report,
        fields=family.fields(timing),
        cell=cell,
        round_trip_slots=int(timing.phases["feedback_wait_slots"].max()) + timing.agent_lag_slots,
        _formats=formats,
        n_ports=scenario.n_tx,
        n_rx=scenario.n_rx,
        max_feedback=timing.max_feedback,
        observed=scenario.observe,
        subband_prbs=details.subband_prbs if details.n_words else 0,
        feedback_disabled_processes=scenario.feedback_disabled_processes,
        peak_bits=peak_bits,
        direction=scenario.direction,
        transform_precoding=scenario.transform_precoding,
        dmrs_symbols=scenario.dmrs_symbols if scenario.channel_estimation == "wiener" else None,
    )
