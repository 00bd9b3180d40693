"""What a rule is told: its link, and the reports, outcomes and grants. Kernels and C read their fields by name.

A *level* counts a rank's formats from 0. At a gNB it is the MCS, and at a UE the CQI less one.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Protocol, get_args

import numpy as np

from lighttune_gym import LinkInfo
from lighttune_gym.nr import mcs_schemes
from lighttune_gym.phy.waterfall import tail_bends

MAX_RANK = 4
MAX_LEVELS = 29
MAX_ATTEMPTS = 8
MAX_PRBS = 275
N_CQI = 16
MAX_NEIGHBOURS = 4
MAX_SUBBANDS = 19
_BY_FORMAT = (MAX_RANK, MAX_LEVELS)


def record(**fields: Any) -> np.dtype:
    """Return the type of a record with those fields. Each is a type, or a pair of a type and a shape."""
    listed = []
    for name, kind in fields.items():
        element, shape = kind if isinstance(kind, tuple) else (kind, ())
        is_flags = element is bool and shape != ()  # Numba has no arrays of bool within a record.
        listed.append((name, np.int8 if is_flags else element, shape))
    return np.dtype(listed, align=True)


def record_of(declared: type) -> np.dtype:
    """Return the type of a record with a class's fields. An annotated one gives its element's type, and any shape."""
    fields = {}
    for name, hint in declared.__annotations__.items():
        _, element, *shape = get_args(hint) or (hint, hint)
        fields[name] = element, shape[0] if shape else ()
    return record(**fields)


class Record(Protocol):
    """A value of a type that `record` has made, such as a rule's state. Its fields are attributes."""

    def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None: ...


class Format:
    """A rank and a level on the whole band, in white noise. It is the header's `la_format`."""

    bits: float
    code_rate: float
    threshold_db: float  # the SINR at a BLER of 0.1
    code_half_db: float  # These three describe one code block's errors.
    code_width_db: float
    code_tail_bend: float
    half_db: Annotated[np.ndarray, np.float32, MAX_ATTEMPTS]  # where half the blocks are undecoded after each attempt
    width_db: Annotated[np.ndarray, np.float32, MAX_ATTEMPTS]  # of that waterfall, as the deviation of a normal CDF
    n_code_blocks: Annotated[int, np.int32]
    bits_per_symbol: Annotated[int, np.int32]


FORMAT = record_of(Format)


class Link:
    """What is configured of a link, and its formats."""

    slot_ms: float
    bler_ceiling: float  # 0 for none
    n_ranks: int
    ranks: Annotated[np.ndarray, int, MAX_RANK]  # ascending
    n_levels: int
    n_prb: int
    n_ports: int
    mcs_table: int
    data_re_per_prb: int  # in a full slot, at the lowest rank
    dmrs_symbols: int  # 0 if the channel's estimate is not modelled
    max_transmissions: int
    harq_processes: int
    harq_delay_slots: int
    csi_period_slots: int
    csi_delay_slots: int
    is_ue: bool  # The agent then measures every rank, and decides once a period.
    is_uplink: bool
    transform_precoding: bool
    gnb_outer_loop: bool  # At a UE: the gNB corrects its reports, and may so send any MCS.
    level_of_cqi: Annotated[np.ndarray, np.int8, N_CQI]
    n_carried: int  # levels that the gNB may send
    formats: Annotated[np.ndarray, FORMAT, _BY_FORMAT]  # [rank - 1, level]
    carried: Annotated[
        np.ndarray, FORMAT, _BY_FORMAT
    ]  # the formats that the gNB may send; the same but for `gnb_outer_loop`
    cqi_sinr_db: Annotated[np.ndarray, float, (MAX_RANK, N_CQI)]  # [rank - 1, CQI]
    if TYPE_CHECKING:
        model: Record  # of a rule that has one


LINK = record_of(Link)
# In C these are pointers to what all users share, and so is the rule's own `model`.
REFERENCED = ("formats", "carried", "cqi_sinr_db", "model")


class Report:
    """A CSI report, or a sounding."""

    slot: int  # the first for which it can be used
    measured_slot: int
    rank: int
    cqi: int  # -1 in a report that was overtaken
    sinr_db: float  # effective, of each layer at that rank
    sinr_db_by_rank: Annotated[
        np.ndarray, float, MAX_RANK
    ]  # A UE measures each. A gNB takes the others to have the same capacity.
    mean_rank: float  # of the recent reports, at a gNB
    is_overtaken: bool  # A later one follows at once. Only a rule that `takes_every_report` is told of these.
    is_stand_in: bool  # Nothing was measured yet, so this is a guess: for a new user, a low CQI at the lowest rank.
    subband_prbs: int  # of each subband but the last; 0 if the report has none
    subband_cqi: Annotated[np.ndarray, np.int8, MAX_SUBBANDS]
    mean_sinr_db_by_rank: Annotated[np.ndarray, float, MAX_RANK]  # From here on, only a UE knows them.
    capacity_sinr_db: Annotated[np.ndarray, float, MAX_RANK]
    snr_db: float
    delay_spread_ns: float
    doppler_hz: float


REPORT = record_of(Report)


class Outcome:
    """The ACK or NACK of a transmission."""

    slot: int  # of the transmission
    chosen_slot: int  # for which a first transmission's format was chosen
    is_ack: bool
    attempt: int  # from 1
    rank: int
    level: int
    mcs: int  # that was sent
    sinr_db: float  # measured on the block; NaN if it was not


OUTCOME = record_of(Outcome)


class Grant:
    """What the scheduler knows as it asks for a format."""

    slot: int
    is_repeat: bool  # `on_slot` has seen this slot before, and more has been heard since
    is_new_block: bool  # or a retransmission takes the slot
    rank: int  # 0 if the rule may choose it
    max_prbs: int  # that the UE's power allows
    free_prbs: int  # In a log, those of the block.
    first_prb: int  # of the free ones; 0 if that is not known
    power_headroom_db: float  # on the uplink
    queue_bits: float  # 0 if the queue is not known, or never ends
    time_left_ms: float  # until the oldest packet's deadline; NaN without one
    slots_since_grant: int  # 0 if that is not known
    data_re_per_prb: Annotated[np.ndarray, int, MAX_RANK]  # in this kind of slot, by rank - 1; known with the queue
    n_neighbours: int  # cells that the scheduler knows of, the strongest first
    neighbour_db: Annotated[np.ndarray, float, MAX_NEIGHBOURS]  # their power at the UE over the own cell's
    neighbour_load: Annotated[np.ndarray, float, MAX_NEIGHBOURS]  # the share of the band that each is known to take


GRANT = record_of(Grant)
_AS_IN_LINK_INFO = (
    "slot_ms",
    "bler_ceiling",
    "n_prb",
    "n_ports",
    "mcs_table",
    "data_re_per_prb",
    "dmrs_symbols",
    "max_transmissions",
    "harq_processes",
    "harq_delay_slots",
    "csi_period_slots",
    "csi_delay_slots",
    "transform_precoding",
    "gnb_outer_loop",
)


def _with_schemes(link: LinkInfo, mcs_by_level: list[int]) -> np.ndarray:
    """Return FORMATs [rank of the link, level] that have their modulation and code rate."""
    schemes = mcs_schemes(link.mcs_table, link.transform_precoding)
    formats = np.zeros((len(link.ranks), len(mcs_by_level)), FORMAT)
    formats["code_rate"] = [schemes[mcs].rate_x1024 / 1024 for mcs in mcs_by_level]
    formats["bits_per_symbol"] = [schemes[mcs].bits_per_symbol for mcs in mcs_by_level]
    return formats


def _formats_of(link: LinkInfo) -> np.ndarray:
    by_rank = _with_schemes(link, link.action_mcs[: len(link.levels)].tolist())
    simulated = link.formats
    formats = by_rank.reshape(-1)
    formats["bits"] = link.block_bits
    formats["threshold_db"] = link.thresholds_db()
    formats["code_half_db"] = simulated["half_db"][:, 0]
    formats["code_width_db"] = simulated["width_db"][:, 0]
    formats["code_tail_bend"] = tail_bends()[simulated["modulation"]]
    formats["n_code_blocks"] = simulated["n_code_blocks"]
    formats["half_db"][:, : link.max_transmissions] = link.half_point_db
    formats["width_db"][:, : link.max_transmissions] = link.width_db
    return by_rank


def _of_every_mcs(link: LinkInfo, of_cqis: np.ndarray) -> np.ndarray:
    """Return a UE's idea of the formats between those of its CQIs: their sizes and waterfalls are interpolated."""
    from scipy.interpolate import make_interp_spline

    every_mcs = list(mcs_schemes(link.mcs_table, link.transform_precoding))
    formats = _with_schemes(link, every_mcs)
    known_mcs, levels = np.unique(link.action_mcs[: len(link.levels)], return_index=True)
    for name in "bits", "half_db", "width_db":
        formats[name] = make_interp_spline(known_mcs, of_cqis[name][:, levels], k=1, axis=1)(every_mcs)
    return formats


@lru_cache(maxsize=16)
def link_record(link: LinkInfo) -> np.ndarray:
    """Return an array of one LINK, which is not to be written to."""
    links = np.zeros(1, LINK)
    first_link, rows = links[0], np.subtract(link.ranks, 1)
    for name in _AS_IN_LINK_INFO:
        first_link[name] = getattr(link, name) or 0
    first_link["n_ranks"] = len(link.ranks)
    first_link["n_levels"] = len(link.levels)
    first_link["ranks"][: len(link.ranks)] = link.ranks
    first_link["is_ue"] = link.family == "ue"
    first_link["is_uplink"] = link.direction == "uplink"
    first_link["level_of_cqi"] = np.subtract(link.level_of_cqi, link.levels[0])
    first_link["cqi_sinr_db"] = np.nan_to_num(link.cqi_sinr_db())
    formats = _formats_of(link)
    carried = _of_every_mcs(link, formats) if link.gnb_outer_loop else formats
    first_link["formats"][rows, : len(link.levels)] = formats
    first_link["n_carried"] = carried.shape[1]
    first_link["carried"][rows, : carried.shape[1]] = carried
    return links


def with_model(links: np.ndarray, model: np.ndarray | None) -> np.ndarray:
    """Return an array of one LINK that also has a rule's `model`, which is an array of one record."""
    if model is None:
        return links
    names = LINK.names or ()
    joined = np.zeros(1, record(**{name: LINK[name] for name in names}, model=model.dtype))
    for name in names:
        joined[name] = links[name]
    joined["model"] = model
    return joined


def packed(**values: Any) -> np.ndarray:
    """Return an array of one record that holds those numbers, arrays and records."""
    arrays = {name: np.asarray(value) for name, value in values.items()}
    records = np.zeros(1, record(**{name: (array.dtype, array.shape) for name, array in arrays.items()}))
    for name, array in arrays.items():
        records[name] = array
    return records
