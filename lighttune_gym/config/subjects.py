"""Every field of a scenario, stated once. The checks of users' values and the manual's tables come from here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, InstanceOf

from lighttune_gym.config.fields import (
    ABSOLUTE,
    Choice,
    Drawn,
    Duration,
    Flag,
    HeldArray,
    Means,
    Needs,
    Only,
    Share,
    Subject,
    TableText,
    among,
    being,
    drawn,
    held,
    within,
)
from lighttune_gym.config.own_scheduler import SCHEDULERS, Scheduler
from lighttune_gym.nr.codebook import Panel
from lighttune_gym.nr.propagation import (
    CDL_PROFILES,
    CORRELATIONS,
    CROSS_POLAR_CORRELATIONS,
    FIXED_PROFILES,
    SCALABLE_PROFILES,
)

__all__ = ["Cell", "Log", "Network"]

MAX_TRANSMISSIONS = 8
MAX_DOPPLER_HZ = 4000
MAX_BUDGET_MS = 10_000.0
MAX_DELAY_SLOTS = 4000
MAX_UES = 64
TRAFFICS = ("full", "ftp", "xr", "periodic", "sessions", "trace")
SECTORS = 3  # cells of a site
AXES = ("ue", "slot", "prb", "rx", "tx")  # of a channel array


def _with(name: str) -> Needs:
    return Needs(name, lambda scenario: getattr(scenario, name))


def _where(name: str, *values: str) -> Needs:
    return Needs(f"{name}={' or '.join(map(repr, values))}", lambda scenario: getattr(scenario, name) in values)


def _carrying(*traffics: str) -> Needs:
    return Needs(f"traffic={' or '.join(map(repr, traffics))}", lambda scenario: {*scenario.traffics} & {*traffics})


def _listed_names(given: Any) -> Any:
    """Read a list of names, or one text with commas between them."""
    names = given.strip("[]").replace(",", " ").split() if isinstance(given, str) else given
    return tuple(str(name).lower() for name in names) if isinstance(names, list | tuple) else names


def _axis_names(given: Any) -> Any:
    names = _listed_names(given)
    if isinstance(names, tuple) and (not names or len({*names} & {*AXES}) < len(names)):
        raise ValueError
    return names


def _observed_names(given: Any) -> Any:
    names = _listed_names(() if given is None else given)
    return tuple(sorted({*names})) if isinstance(names, tuple) else names


def _traffic_by_user(given: Any) -> Any:
    names = _listed_names(given)
    if not isinstance(names, tuple) or not 1 <= len(names) <= MAX_UES or not {*names} <= {*TRAFFICS}:
        raise ValueError
    if len({*names}) == 1:
        return names[0]
    if "sessions" in names:
        raise ValueError
    return names


def _pairs(table: Any) -> Any:
    return tuple(table.items()) if isinstance(table, Mapping) else table


def _has_correlated_taps(scenario: Any) -> bool:
    tapped = {*scenario.profiles} - {*CDL_PROFILES}
    is_own = tapped - {"AWGN"} and not scenario.channel_array and scenario.n_tx * scenario.n_rx > 1
    return bool(is_own or (tapped and scenario.interferers and scenario.interferer_fading))


_FADES = Needs("a profile that fades", lambda s: s.profiles != ("AWGN",) or s.channel_array)
_MOVES = Needs(_FADES.what, lambda s: _FADES.holds(s) or not s.doppler_hz)
_SCALES = Needs(
    "a profile that scales", lambda s: {*s.profiles} & {*SCALABLE_PROFILES, *CDL_PROFILES} or s.channel_array
)
_BURSTS = _with("interference_db")
_NEIGHBOURS = _with("interferers")
_LOG = _with("trace")
_CELL = Only("LinkAdaptCell", ("cell",))
_PACKETS = _carrying("ftp", "xr", "periodic", "sessions", "trace")
_SESSIONS = _where("traffic", "sessions")
_FILES = Needs("traffic='ftp', or download_share", lambda s: "ftp" in s.traffics or s.download_share)
_NETWORK = _with("n_sites")
_ANY_NEIGHBOURS = Needs("interferers or n_sites", lambda s: s.interferers or s.n_sites)
_GNB = Only("LinkAdaptSlot and LinkAdaptCell", ("slot", "cell"))
_DOWN = _where("direction", "downlink")
_UP = _where("direction", "uplink")
_POWER = Needs("direction='uplink' and p0_dbm", lambda s: s.p0_dbm is not None)
_Column = Annotated[int | str | None, being("a column's name, or its number from 0")]
_Table = Annotated[
    Path | InstanceOf[TableText] | None,
    BeforeValidator(lambda log: TableText(log["text"]) if isinstance(log, dict) and "text" in log else log),
    ABSOLUTE,
    being("the path of a log file, or a DataFrame"),
]
_ControlRate = Annotated[Share | Literal["sinr"], being("a share from 0 to 1, or 'sinr'")]


class Fading(Subject):
    """Fading and antennas"""

    profile: Annotated[
        Choice,
        *among(*SCALABLE_PROFILES, *CDL_PROFILES, *FIXED_PROFILES, "AWGN"),
        Means("The names without a hyphen are the fixed profiles of TS 38.101-4"),
    ] = "TDL-B"
    delay_spread_ns: Annotated[Drawn, *drawn(0.1, 10_000, "nanoseconds"), _SCALES, Means("The RMS spread")] = 50.0
    doppler_hz: Annotated[Drawn, *drawn(0, MAX_DOPPLER_HZ, "hertz"), _MOVES, Means("The maximum Doppler")] = 30.0
    speed_kmh: Annotated[Drawn | None, *drawn(0, 2000, "km/h"), _MOVES, Means("In place of `doppler_hz`")] = None
    pedestrian_share: Annotated[Share, _FADES, Means("The chance that the link moves at 3 km/h instead")] = 0.0
    carrier_ghz: Annotated[
        float,
        within(0.1, 100, "gigahertz"),
        Needs(
            "speed_kmh, pedestrian_share, n_sites or path_loss_db='uma'",
            lambda s: s.speed_kmh is not None or s.pedestrian_share or s.n_sites or s.path_loss_db == "uma",
        ),
        Means("Turns a speed into a Doppler, and sets a network's path loss"),
    ] = 3.5
    correlation: Annotated[
        Choice,
        *among(*CORRELATIONS, *CROSS_POLAR_CORRELATIONS),
        Needs("several antennas on a TDL profile", _has_correlated_taps),
        Means("Between the antennas; `xp` is cross-polarised"),
    ] = "low"
    switches: Annotated[
        int,
        within(0, 1000, "a number of changes"),
        Needs("fading by a profile", lambda s: s.profiles != ("AWGN",) and not s.channel_array),
        Means("How often the fading is drawn anew within an episode"),
    ] = 0
    channel_array: Annotated[
        Path | InstanceOf[HeldArray] | None,
        BeforeValidator(held),
        ABSOLUTE,
        being("an array, or the path of a .npy file"),
        Means("[Your own fading](logs.md#channel-arrays)"),
    ] = None
    channel_array_axes: Annotated[
        tuple[str, ...] | None,
        BeforeValidator(_axis_names),
        being("some of ue, slot, prb, rx and tx, each once, such as 'slot,rx,tx,prb'"),
        _with("channel_array"),
        Means("In the file's order. An axis that is left out has one entry"),
    ] = None
    channel_array_start_slot: Annotated[
        int | None,
        within(0, 2**40, "a slot"),
        _with("channel_array"),
        Means("By default [each episode has its own](logs.md#where-episodes-start)"),
    ] = None
    n_tx: Annotated[
        Literal[1, 2, 4, 8, 16, 32],
        being("1, 2, 4, 8, 16 or 32 antennas"),
        Means("The gNB's ports; on the uplink the UE's, up to 4"),
    ] = 4
    panel: Annotated[
        Panel | None,
        being("(N1, N2), the columns and rows of cross-polarised elements"),
        _DOWN,
        Means("(4, 1) or (2, 2) at 8 ports; (4, 2) or (8, 1) at 16; (8, 2), (4, 4) or (16, 1) at 32"),
    ] = None
    n_rx: Annotated[
        Literal[1, 2, 4, 8], being("1, 2, 4 or 8 antennas"), Means("The UE's, up to 4; on the uplink the gNB's")
    ] = 4


class Snr(Subject):
    """The SNR over time"""

    snr_db: Annotated[
        Drawn | Literal["uma"] | None,
        *drawn(-50, 80, "dB", ", or 'uma'"),
        Needs("a link without n_sites, whose layout gives each user's SNR", lambda s: not s.n_sites),
        Means(
            'The mean for each receive antenna, before fading and precoding. "uma" draws an SINR from the urban macro'
            " curve of TR 38.901's calibration, above its tenth percentile (-4.6 to 26 dB), and adds the interferers'"
            " mean noise rise, which the curve already holds"
        ),
    ] = (0.0, 40.0)
    path_loss_swing_db: Annotated[float, within(0, 60, "dB"), Means("Driving past evenly spaced sites")] = 0.0
    path_loss_period_ms: Annotated[Duration, _with("path_loss_swing_db"), Means("From site to site")] = 20_000.0
    shadowing_db: Annotated[float, within(0, 20, "dB"), Means("The deviation of log-normal shadowing")] = 0.0
    shadowing_ms: Annotated[Duration, _with("shadowing_db"), Means("Its exponential correlation time")] = 2500.0
    blockages: Annotated[
        int, within(0, 1000, "a number of blockages"), Means("One in each equal part of the episode")
    ] = 0
    blockage_db: Annotated[Drawn, *drawn(0, 60, "dB"), _with("blockages"), Means("Their depth")] = (10.0, 20.0)
    blockage_ms: Annotated[Duration, _with("blockages"), Means("Their length, up to a third of that part")] = 1500.0


class Interference(Subject):
    """Interference"""

    interference_db: Annotated[float, within(0, 60, "dB of noise rise"), Means("Bursts of white noise")] = 0.0
    interference_duty: Annotated[Share, _BURSTS, Means("Their share of the time")] = 0.3
    interference_seen: Annotated[Share, _BURSTS, Means("The share of them that reports see")] = 0.1
    slot_noise_rise_db: Annotated[
        tuple[Annotated[float, Field(ge=0, le=60)], ...],
        being("a list of up to 160 rises from 0 to 60 dB", max_length=160),
        Means("For each slot of a repeating pattern, as from a neighbour's periodic signals. Reports do not see it"),
    ] = ()
    interferers: Annotated[int, within(0, 16, "a number of neighbours"), Means("Each has a channel of its own")] = 0
    inr_db: Annotated[Drawn, *drawn(-30, 50, "dB"), _NEIGHBOURS, Means("Each one's power over the noise")] = (0.0, 10.0)
    inr_spread_db: Annotated[
        float, within(0, 15, "dB"), _NEIGHBOURS, Means("The deviation of that from burst to burst; 6 on the uplink")
    ] = 0.0
    interferer_load: Annotated[Share, _NEIGHBOURS, Means("Each one's share of the time")] = 0.5
    interferer_band_share: Annotated[
        float,
        within(0.01, 1, "a share"),
        _NEIGHBOURS,
        Means("They send on so much of the band from its lowest PRB, as lightly loaded cells do"),
    ] = 1.0
    interferer_fading: Annotated[Flag, _ANY_NEIGHBOURS, Means("Otherwise static, as in the standard's tests")] = True
    interference_burst_ms: Annotated[
        float,
        within(0.125, 1e6, "milliseconds"),
        Needs("interference_db or interferers", lambda s: s.interference_db or s.interferers),
        Means("The length of a burst of either kind; one slot on the uplink"),
    ] = 25.0


class Log(Subject):
    """A measured log"""

    trace: Annotated[
        _Table,
        Means("[The SNR or CQI over time](logs.md). An index of times or with a name counts as a column"),
    ] = None
    trace_column: Annotated[_Column, _LOG, Means("By default the downlink's SNR or SINR, else the CQI")] = None
    trace_kind: Annotated[
        Literal["snr", "snr_linear", "cqi"] | None,
        being("'snr', 'snr_linear' or 'cqi'"),
        _LOG,
        Means('Where the column\'s name does not say; "snr" is in dB'),
    ] = None
    trace_cqi_table: Annotated[
        int | None,
        within(1, 4, "a table number"),
        _LOG,
        Means("Needed for CQIs, unless the log tells its MCS table: 1 for a 64-QAM network, 2 for 256-QAM"),
    ] = None
    trace_where: Annotated[
        tuple[tuple[int | str, int | float | str], ...] | None,
        BeforeValidator(_pairs),
        being("a table of column: value, such as {'RNTI': 1}"),
        _LOG,
        Means("Picks one link of several"),
    ] = None
    trace_missing: Annotated[
        tuple[float | str, ...] | None,
        BeforeValidator(lambda marks: [marks] if isinstance(marks, int | float | str) else marks),
        being("a list of the numbers or texts that mark a gap"),
        _LOG,
        Means("Beside empty cells, `-`, `NaN` and the like"),
    ] = None
    trace_time_column: Annotated[
        _Column,
        Needs("trace, and no trace_step_ms", lambda s: s.trace and not s.trace_step_ms),
        Means("By default the one named timestamp or time"),
    ] = None
    trace_time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None, being("'s', 'ms', 'us' or 'ns'"), _LOG, Means("Of bare numbers")
    ] = None
    trace_step_ms: Annotated[
        float | None, within(0.01, 1e6, "milliseconds"), _LOG, Means("For each row; the log's times are then ignored")
    ] = None
    trace_start_s: Annotated[
        Drawn | None,
        *drawn(0, 1e7, "seconds"),
        _LOG,
        Means("Pauses are not counted. By default [each episode has its own](logs.md#where-episodes-start)"),
    ] = None
    trace_end: Annotated[
        Literal["repeat", "hold"],
        being("'repeat' or 'hold'"),
        _LOG,
        Means("Where an episode outlasts its stretch of the log"),
    ] = "repeat"


class Carrier(Subject):
    """Carrier and transmission"""

    n_prb: Annotated[int, within(1, 275, "a number of PRBs"), Means("The band")] = 273
    scs_khz: Annotated[Literal[15, 30, 60, 120], being("15, 30, 60 or 120 kHz"), Means("The subcarrier spacing")] = 30
    mcs_table: Annotated[int, within(1, 4, "a table number"), Means("Of the MCS and of the CQI")] = 2
    n_symbols: Annotated[
        int,
        within(2, 14, "a number of OFDM symbols"),
        Means("Of the data, after up to two of control. On the uplink they start with the slot, and are 14 by default"),
    ] = 12
    tdd_pattern: Annotated[
        str, being("up to 80 slots of D, S and U", pattern="^[DSU]{1,80}$"), Means('"D" alone is FDD')
    ] = "D"
    special_slot_symbols: Annotated[
        int,
        within(0, 13, "a number of downlink symbols"),
        _DOWN,
        Needs("an S in tdd_pattern", lambda s: "S" in s.tdd_pattern),
        Means("Of an S slot, which then carries a shorter block"),
    ] = 0
    precoder: Annotated[
        Literal["reported", "random"],
        being("'reported' or 'random'"),
        Means('"random" draws one for each slot and bundle'),
    ] = "reported"
    prb_bundle: Annotated[
        Literal[2, 4, "wideband"],
        being("2 or 4 PRBs, or 'wideband'"),
        Needs(
            "precoder='random', or a channel estimated by 'wiener'",
            lambda s: s.precoder == "random" or (s.channel_estimation == "wiener" and not s.ideal_receiver),
        ),
        Means("They share a precoder and a channel estimate"),
    ] = 2
    allowed_ranks: Annotated[
        tuple[Literal[1, 2, 3, 4], ...] | None,
        BeforeValidator(lambda ranks: [ranks] if isinstance(ranks, int) else ranks),
        being("a rank from 1 to 4, or a list of them"),
        Means("The standard's RI restriction: only these are reported and sent"),
    ] = None
    codebook_subset: Annotated[
        str | None,
        being("a string of 0 and 1", pattern="^[01]+$"),
        Means("The standard's mask, bit 0 on the right; on the uplink, by rank and TPMI"),
    ] = None


class Receiver(Subject):
    """Receiver"""

    channel_estimation: Annotated[
        Literal["fixed", "wiener"],
        being("'fixed' or 'wiener'"),
        Means(
            '"fixed" is a loss of 1.25 dB at any speed. It is the default without fading, on a `channel_array`, and'
            " where `dmrs_re_per_prb` is changed"
        ),
    ] = "wiener"
    dmrs_symbols: Annotated[
        int,
        within(1, 4, "a number of OFDM symbols"),
        _where("channel_estimation", "wiener"),
        Means("Each takes 6 resource elements of a PRB, and 12 from rank 3 or on the uplink. 1 where 2 do not fit"),
    ] = 2
    dmrs_re_per_prb: Annotated[
        int,
        within(0, 48, "a number of resource elements"),
        Needs(
            "channel_estimation='fixed'; with 'wiener', give dmrs_symbols",
            lambda s: s.channel_estimation == "fixed" or s.dmrs_re_per_prb in (6 * s.dmrs_symbols, 12 * s.dmrs_symbols),
        ),
        Means("The pilots' overhead"),
    ] = 12
    receiver: Annotated[
        Literal["mmse", "irc"],
        being("'mmse' or 'irc'"),
        _ANY_NEIGHBOURS,
        Means('"irc" rejects the interferers by their covariance'),
    ] = "mmse"
    ideal_receiver: Annotated[
        Flag, Means('The channel is known, and there is no EVM floor. With "wiener", leakage stays')
    ] = False
    full_sampling: Annotated[Flag, Means("Evaluate every PRB and slot")] = False
    full_search: Annotated[
        Flag,
        Needs("reported precoders for 8 ports or more", lambda s: s.n_tx > 4 and s.precoder == "reported"),
        Means("Try every precoder"),
    ] = False


class Feedback(Subject):
    """Feedback"""

    csi_period_ms: Annotated[
        float,
        within(0.125, 2560, "milliseconds"),
        Needs("direction='downlink'; on the uplink, give srs_period_ms", _DOWN.holds),
        Means("10 in the gNB's ids"),
    ] = 80.0
    csi_delay_slots: Annotated[
        int,
        within(0, MAX_DELAY_SLOTS, "a number of slots"),
        Means("From measuring to use; on the uplink it follows from `k2_slots`"),
    ] = 8
    csi_quantized: Annotated[Flag, _GNB, Means("The gNB gets a CQI, and not the SINR; false on the uplink")] = True
    csi_noise: Annotated[Flag, Means("Measurements are noisy")] = True
    csi_wideband_mean: Annotated[Flag, Means("Report the linear mean SINR, and not the effective one")] = False
    csi_bias_db: Annotated[Drawn, *drawn(-30, 30, "dB"), Means("Added to every measurement")] = 0.0
    harq_processes: Annotated[int, within(1, 32, "a number of processes"), Means("For each user")] = 16
    feedback_disabled_processes: Annotated[
        int,
        within(0, 32, "a number of processes"),
        Means("So many of those [send once, and wait for no answer](extending.md#satellites)"),
    ] = 0
    harq_delay_slots: Annotated[
        int,
        within(1, MAX_DELAY_SLOTS, "a number of slots"),
        Means("The least time from a block to the use of its answer. In TDD, [4 by default](environments.md#timing)"),
    ] = 8
    gnb_processing_slots: Annotated[
        int,
        within(0, MAX_DELAY_SLOTS, "a number of slots"),
        Needs("a U in tdd_pattern, or direction='uplink'", lambda s: "U" in s.tdd_pattern or s.is_uplink),
        Means(
            "The part of that time after the U slot of the answer or the block: 1, unless you give `harq_delay_slots`"
        ),
    ] = 0
    max_transmissions: Annotated[
        int, within(1, MAX_TRANSMISSIONS, "a number of transmissions"), Means("Of one block")
    ] = 4
    grant_miss_rate: Annotated[
        _ControlRate,
        Needs("a share where direction='uplink'", lambda s: not s.is_uplink or s.grant_miss_rate != "sinr"),
        Means('It is heard as a NACK. "sinr" [follows the SINR](link-model.md#a-real-modems-losses)'),
    ] = 0.0
    ack_miss_rate: Annotated[_ControlRate, _DOWN, Means("So is this")] = 0.0
    nack_to_ack_rate: Annotated[_ControlRate, _DOWN, Means("The block is then lost, and earns nothing")] = 0.0
    gnb_outer_loop: Annotated[
        Flag, Only("UE's LinkAdapt", ("ue",)), Means("The gNB runs its own OLLA on top of the report")
    ] = False


class Observations(Subject):
    """Further observations"""

    observe: Annotated[
        tuple[Literal["channel", "subbands", "block_sinr"], ...],
        BeforeValidator(_observed_names),
        being("a list of 'channel', 'subbands' and 'block_sinr'"),
        Means("[What `info` also holds](extending.md#more-to-observe)"),
    ] = ()
    feedback_bits: Annotated[
        int,
        within(1, 16, "a number of bits"),
        _DOWN,
        Needs("observe=['block_sinr']", lambda s: "block_sinr" in s.observe),
        Means("In which a UE tells a block's SINR, in equal steps from -10 to 38 dB"),
    ] = 6


class Uplink(Subject):
    """The uplink"""

    direction: Annotated[
        Literal["downlink", "uplink"], being("'downlink' or 'uplink'"), _GNB, Means("[The UE sends](uplink.md)")
    ] = "downlink"
    p0_dbm: Annotated[
        float | None,
        within(-202, 24, "dBm"),
        _UP,
        Means("Open-loop power control (TS 38.213 7.1.1). Without it, `snr_db` is the SNR of each PRB"),
    ] = None
    alpha: Annotated[Share, _POWER, Means("The share of the path loss that it makes up for")] = 1.0
    path_loss_db: Annotated[
        Drawn | Literal["uma"] | None,
        *drawn(30, 200, "dB", ", or 'uma'"),
        _POWER,
        Means('In place of `snr_db`. "uma" draws the urban macro loss of TR 38.901, up to its 90th percentile'),
    ] = None
    max_power_dbm: Annotated[
        float,
        within(-40, 40, "dBm"),
        _POWER,
        Means("For all PRBs and layers together, before the reduction that each modulation allows"),
    ] = 23.0
    noise_figure_db: Annotated[float, within(0, 30, "dB"), _POWER, Means("The gNB's")] = 5.0
    least_prb_snr_db: Annotated[
        float, within(-50, 50, "dB"), _POWER, Means("At the power limit, grants are narrowed to keep it")
    ] = 0.0
    srs_period_ms: Annotated[
        float,
        within(0.125, 2560, "milliseconds"),
        _UP,
        Means(
            "The sounding, which takes the reports' place."
            " One that is due in a D slot is sent in the last U or S slot before it"
        ),
    ] = 40.0
    k2_slots: Annotated[
        int,
        within(1, 32, "a number of slots"),
        _UP,
        Means("From a decision to its block; at least 2 at 60 kHz, and 3 at 120 kHz"),
    ] = 4
    transform_precoding: Annotated[Flag, _UP, Means("DFT-s-OFDM: one layer, and MCS tables of its own")] = False
    buffer_report_ms: Annotated[
        float, within(0.125, 1000, "milliseconds"), _CELL, _UP, _PACKETS, Means("How often a user tells of new packets")
    ] = 10.0


class Cell(Subject):
    """The cell"""

    n_ues: Annotated[
        int,
        within(1, MAX_UES, "a number of users"),
        _CELL,
        Means("The first has the channel that the same seed gives a single link. In a network, the mean for a cell"),
    ] = 10
    episode_ms: Annotated[float, within(1, 1e8, "milliseconds"), _CELL, Means("The episode's length")] = 5000.0
    scheduler: Annotated[
        Scheduler,
        being("'round-robin', 'proportional-fair', 'deadline', a function or 'FILE.py:name'"),
        _CELL,
        Means(
            '"deadline" serves the packet that is due first. You may give [your own](extending.md#your-own-scheduler)'
        ),
    ] = "proportional-fair"
    fairness_ms: Annotated[
        Duration,
        _CELL,
        Needs(
            "scheduler='proportional-fair', or your own",
            lambda s: s.scheduler == "proportional-fair" or s.scheduler not in SCHEDULERS,
        ),
        Means("The time constant of its average"),
    ] = 100.0
    traffic: Annotated[
        Choice,
        BeforeValidator(_traffic_by_user),
        being("'full', 'ftp', 'xr', 'periodic', 'trace' or 'sessions', or a list by user without the last"),
        _CELL,
        Means(
            "Full buffers, files, video, a machine's packets, yours, or [users who come and go](network.md#sessions)"
        ),
    ] = "full"
    traffic_trace: Annotated[
        _Table, _CELL, _carrying("trace"), Means("[Your own packets](extending.md#your-own-traffic)")
    ] = None
    traffic_trace_columns: Annotated[
        tuple[tuple[str, int | str], ...] | None,
        BeforeValidator(_pairs),
        being("a table of role: column, such as {'time_ms': 'Zeit'}"),
        _CELL,
        _with("traffic_trace"),
        Means("Where the names do not say. The roles are `time`, `ue`, `bytes` and `deadline`, with any unit"),
    ] = None
    traffic_trace_start_s: Annotated[
        float | None,
        within(0, 1e7, "seconds"),
        _CELL,
        _with("traffic_trace"),
        Means("By default [each episode has its own](extending.md#your-own-traffic)"),
    ] = None
    file_bytes: Annotated[int, within(1, 10**9, "a number of bytes"), _CELL, _FILES, Means("FTP model 3")] = 500_000
    file_spread: Annotated[
        float,
        within(0, 4, "a deviation of the natural logarithm"),
        _CELL,
        _FILES,
        Means("Of log-normal sizes, whose mean is then `file_bytes`"),
    ] = 0.0
    files_per_s: Annotated[
        float,
        within(0.001, 10_000, "files a second"),
        _CELL,
        _FILES,
        Means("Poisson arrivals, for each user"),
    ] = 5.0
    xr_mbps: Annotated[
        float,
        within(0.001, 10_000, "Mbit/s"),
        _CELL,
        _carrying("xr"),
        Means("TR 38.838: a packet a frame, whose size has a deviation of 10.5 % within ±50 %"),
    ] = 30.0
    xr_fps: Annotated[
        float,
        within(1, 1000, "frames a second"),
        _CELL,
        _carrying("xr"),
        Means("An arrival has a deviation of 2 ms within ±4 ms"),
    ] = 60.0
    packet_bytes: Annotated[
        int, within(1, 10**9, "a number of bytes"), _CELL, _carrying("periodic"), Means("Of each packet")
    ] = 32
    period_ms: Annotated[
        float,
        within(0.1, 1e6, "milliseconds"),
        _CELL,
        _carrying("periodic"),
        Means("Between two packets; each user has a phase of its own"),
    ] = 2.0
    session_gap_ms: Annotated[
        Duration, _CELL, _SESSIONS, Means("The mean time from the end of a session to the one that takes its place")
    ] = 500.0
    first_report_ms: Annotated[
        float, within(0, 10_000, "milliseconds"), _CELL, _SESSIONS, Means("Until a new user measures its first report")
    ] = 40.0
    download_share: Annotated[
        Share, _CELL, _SESSIONS, Means("The chance that a user instead stays throughout, and fetches files")
    ] = 0.0
    budget_ms: Annotated[
        float | None, within(0.1, MAX_BUDGET_MS, "milliseconds"), _CELL, _PACKETS, Means("Each packet's deadline")
    ] = None
    least_grant_prbs: Annotated[
        int,
        within(0, 275, "a number of PRBs"),
        _CELL,
        _PACKETS,
        Means("A smaller queue gets so many all the same, at the lowest MCS that holds it, as in commercial cells"),
    ] = 0
    rlc_delay_ms: Annotated[
        float, within(0, 1000, "milliseconds"), _CELL, Means("Until a lost block is back in the queue")
    ] = 20.0
    queue_packets: Annotated[
        int,
        within(1, 65_536, "a number of packets"),
        _CELL,
        _PACKETS,
        Means("A queue refuses further ones, and drops lost blocks past 4,096. Both are counted"),
    ] = 1024


class Network(Subject):
    """The network"""

    n_sites: Annotated[
        Literal[1, 3, 7, 19] | None,
        being("1, 3, 7 or 19 sites"),
        _CELL,
        Means("[So many sites of three cells](network.md) are played, and interfere by what they send"),
    ] = None
    isd_m: Annotated[float, within(100, 3000, "metres"), _CELL, _NETWORK, Means("From site to site")] = 500.0
    gnb_power_dbm: Annotated[float, within(0, 80, "dBm"), _CELL, _NETWORK, Means("Of a cell, on all its PRBs")] = 49.0
    coordination: Annotated[
        Literal["none", "site", "all"],
        being("'none', 'site' or 'all'"),
        _CELL,
        _NETWORK,
        Means("Whose coming slot a cell knows"),
    ] = "site"
    backhaul_ms: Annotated[
        float,
        within(0.125, 1000, "milliseconds"),
        _CELL,
        Needs("n_sites, and a coordination other than 'all'", lambda s: s.n_sites and s.coordination != "all"),
        Means("Of the other cells it knows the load so late"),
    ] = 10.0


class Episode(Subject):
    """Episode and reward"""

    episode_steps: Annotated[
        int,
        within(1, 10**9, "a number of steps"),
        Means("20,000 in the gNB's ids. A larger `max_episode_steps` takes its place"),
    ] = 500
    bler_penalty: Annotated[
        float, within(0, 100, "a share of the peak reward"), Means("For each first transmission's NACK")
    ] = 0.0
    undelayed_reward: Annotated[Flag, Means("Credit bits in the step that sends them")] = False


SUBJECTS = (Fading, Snr, Interference, Log, Carrier, Receiver, Feedback, Observations, Uplink, Cell, Network, Episode)
