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
        Means("The model of the fading. The names without a hyphen are the fixed profiles of TS 38.101-4"),
    ] = "TDL-B"
    delay_spread_ns: Annotated[
        Drawn, *drawn(0.1, 10_000, "nanoseconds"), _SCALES, Means("The root mean square of the echoes' delays")
    ] = 50.0
    doppler_hz: Annotated[
        Drawn,
        *drawn(0, MAX_DOPPLER_HZ, "hertz"),
        _MOVES,
        Means("The largest Doppler shift, which sets how quickly the channel fades"),
    ] = 30.0
    speed_kmh: Annotated[
        Drawn | None,
        *drawn(0, 2000, "km/h"),
        _MOVES,
        Means("The UE's speed, which sets the Doppler in place of `doppler_hz`"),
    ] = None
    pedestrian_share: Annotated[Share, _FADES, Means("The chance that the link moves at 3 km/h instead")] = 0.0
    carrier_ghz: Annotated[
        float,
        within(0.1, 100, "gigahertz"),
        Needs(
            "speed_kmh, pedestrian_share, n_sites or path_loss_db='uma'",
            lambda s: s.speed_kmh is not None or s.pedestrian_share or s.n_sites or s.path_loss_db == "uma",
        ),
        Means("The carrier frequency. It turns a speed into a Doppler, and sets a network's path loss"),
    ] = 3.5
    correlation: Annotated[
        Choice,
        *among(*CORRELATIONS, *CROSS_POLAR_CORRELATIONS),
        Needs("several antennas on a TDL profile", _has_correlated_taps),
        Means("How alike the antennas fade. `xp` stands for cross-polarised antennas"),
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
        Means("The array's axes, in its own order. An axis that is left out has one entry"),
    ] = None
    channel_array_start_slot: Annotated[
        int | None,
        within(0, 2**40, "a slot"),
        _with("channel_array"),
        Means(
            "Where all episodes start in the array. By default [each has its own](logs.md#where-episodes-start) start"
        ),
    ] = None
    n_tx: Annotated[
        Literal[1, 2, 4, 8, 16, 32],
        being("1, 2, 4, 8, 16 or 32 antennas"),
        Means("The sending antenna ports. They are the gNB's, or on the uplink the UE's, which has up to 4"),
    ] = 4
    panel: Annotated[
        Panel | None,
        being("(N1, N2), the columns and rows of cross-polarised elements"),
        _DOWN,
        Means(
            "The gNB's columns and rows of antenna pairs: (4, 1) or (2, 2) at 8 ports; (4, 2) or (8, 1) at 16; (8,"
            " 2), (4, 4) or (16, 1) at 32"
        ),
    ] = None
    n_rx: Annotated[
        Literal[1, 2, 4, 8],
        being("1, 2, 4 or 8 antennas"),
        Means("The receiving antennas. They are the UE's, which has up to 4, or on the uplink the gNB's"),
    ] = 4


class Snr(Subject):
    """The SNR over time"""

    snr_db: Annotated[
        Drawn | Literal["uma"] | None,
        *drawn(-50, 80, "dB", ", or 'uma'"),
        Needs("a link without n_sites, whose layout gives each user's SNR", lambda s: not s.n_sites),
        Means(
            'The mean SNR at each receiving antenna, before fading and precoding. "uma" draws an SINR from the urban'
            " macro curve of TR 38.901's calibration, above its tenth percentile (-4.6 to 26 dB). It then adds the"
            " interferers' mean noise rise, which the curve already holds"
        ),
    ] = (0.0, 40.0)
    path_loss_swing_db: Annotated[
        float, within(0, 60, "dB"), Means("How far the SNR rises and falls on a drive past evenly spaced sites")
    ] = 0.0
    path_loss_period_ms: Annotated[
        Duration, _with("path_loss_swing_db"), Means("The time of that drive from one site to the next")
    ] = 20_000.0
    shadowing_db: Annotated[
        float, within(0, 20, "dB"), Means("The standard deviation of the slow, log-normal shadowing")
    ] = 0.0
    shadowing_ms: Annotated[
        Duration, _with("shadowing_db"), Means("The time after which the shadowing's correlation has fallen to 1/e")
    ] = 2500.0
    blockages: Annotated[
        int,
        within(0, 1000, "a number of blockages"),
        Means("How often the signal is blocked. Each equal part of the episode has one blockage"),
    ] = 0
    blockage_db: Annotated[
        Drawn, *drawn(0, 60, "dB"), _with("blockages"), Means("How much a blockage weakens the signal")
    ] = (10.0, 20.0)
    blockage_ms: Annotated[
        Duration, _with("blockages"), Means("How long a blockage lasts, up to a third of its part of the episode")
    ] = 1500.0


class Interference(Subject):
    """Interference"""

    interference_db: Annotated[
        float, within(0, 60, "dB of noise rise"), Means("The strength of bursts of white noise")
    ] = 0.0
    interference_duty: Annotated[Share, _BURSTS, Means("The share of the time that has such a burst")] = 0.3
    interference_seen: Annotated[Share, _BURSTS, Means("The share of those bursts that the reports see")] = 0.1
    slot_noise_rise_db: Annotated[
        tuple[Annotated[float, Field(ge=0, le=60)], ...],
        being("a list of up to 160 rises from 0 to 60 dB", max_length=160),
        Means(
            "The added noise in each slot of a repeating pattern, as from a neighbour's periodic signals. Reports do"
            " not see it"
        ),
    ] = ()
    interferers: Annotated[
        int,
        within(0, 16, "a number of neighbours"),
        Means("The number of interferers, each of which has a channel of its own"),
    ] = 0
    inr_db: Annotated[Drawn, *drawn(-30, 50, "dB"), _NEIGHBOURS, Means("Each interferer's power over the noise")] = (
        0.0,
        10.0,
    )
    inr_spread_db: Annotated[
        float,
        within(0, 15, "dB"),
        _NEIGHBOURS,
        Means("The standard deviation of an interferer's power from burst to burst. It is 6 on the uplink"),
    ] = 0.0
    interferer_load: Annotated[Share, _NEIGHBOURS, Means("The share of the time in which each interferer sends")] = 0.5
    interferer_band_share: Annotated[
        float,
        within(0.01, 1, "a share"),
        _NEIGHBOURS,
        Means("The share of the band on which interferers send, from its lowest PRB, as lightly loaded cells do"),
    ] = 1.0
    interferer_fading: Annotated[
        Flag, _ANY_NEIGHBOURS, Means("Whether the interferers' channels fade. In the standard's tests they do not")
    ] = True
    interference_burst_ms: Annotated[
        float,
        within(0.125, 1e6, "milliseconds"),
        Needs("interference_db or interferers", lambda s: s.interference_db or s.interferers),
        Means("The length of a burst, of white noise or of an interferer. It is one slot on the uplink"),
    ] = 25.0


class Log(Subject):
    """A measured log"""

    trace: Annotated[
        _Table,
        Means(
            "[A log of the SNR or the CQI over time](logs.md). A DataFrame's index counts as a column if it has times"
            " or a name"
        ),
    ] = None
    trace_column: Annotated[
        _Column, _LOG, Means("The column to play. By default it is the downlink's SNR or SINR, or else the CQI")
    ] = None
    trace_kind: Annotated[
        Literal["snr", "snr_linear", "cqi"] | None,
        being("'snr', 'snr_linear' or 'cqi'"),
        _LOG,
        Means('What that column holds, where its name does not say. "snr" is in dB'),
    ] = None
    trace_cqi_table: Annotated[
        int | None,
        within(1, 4, "a table number"),
        _LOG,
        Means(
            "The table of a log's CQIs: 1 for a network with 64QAM, and 2 for 256QAM. It is needed unless the log"
            " tells its MCS table"
        ),
    ] = None
    trace_where: Annotated[
        tuple[tuple[int | str, int | float | str], ...] | None,
        BeforeValidator(_pairs),
        being("a table of column: value, such as {'RNTI': 1}"),
        _LOG,
        Means("The values of the rows to keep, which pick one link of several"),
    ] = None
    trace_missing: Annotated[
        tuple[float | str, ...] | None,
        BeforeValidator(lambda marks: [marks] if isinstance(marks, int | float | str) else marks),
        being("a list of the numbers or texts that mark a gap"),
        _LOG,
        Means("What else stands for a missing value, besides empty cells, `-`, `NaN` and the like"),
    ] = None
    trace_time_column: Annotated[
        _Column,
        Needs("trace, and no trace_step_ms", lambda s: s.trace and not s.trace_step_ms),
        Means("The column of the times. By default it is the one named timestamp or time"),
    ] = None
    trace_time_unit: Annotated[
        Literal["s", "ms", "us", "ns"] | None,
        being("'s', 'ms', 'us' or 'ns'"),
        _LOG,
        Means("The unit of times that are bare numbers"),
    ] = None
    trace_step_ms: Annotated[
        float | None,
        within(0.01, 1e6, "milliseconds"),
        _LOG,
        Means("How long each row lasts. The log's own times are then ignored"),
    ] = None
    trace_start_s: Annotated[
        Drawn | None,
        *drawn(0, 1e7, "seconds"),
        _LOG,
        Means(
            "Where all episodes start in the log, with its pauses left out. By default [each has its"
            " own](logs.md#where-episodes-start) start"
        ),
    ] = None
    trace_end: Annotated[
        Literal["repeat", "hold"],
        being("'repeat' or 'hold'"),
        _LOG,
        Means("What happens when an episode outlasts its stretch of the log"),
    ] = "repeat"


class Carrier(Subject):
    """Carrier and transmission"""

    n_prb: Annotated[int, within(1, 275, "a number of PRBs"), Means("The width of the band")] = 273
    scs_khz: Annotated[Literal[15, 30, 60, 120], being("15, 30, 60 or 120 kHz"), Means("The subcarrier spacing")] = 30
    mcs_table: Annotated[
        int, within(1, 4, "a table number"), Means("Which of the standard's tables of MCS and CQI is used")
    ] = 2
    n_symbols: Annotated[
        int,
        within(2, 14, "a number of OFDM symbols"),
        Means(
            "A slot's symbols of data, which follow up to two of control. On the uplink they start with the slot, and"
            " are 14 by default"
        ),
    ] = 12
    tdd_pattern: Annotated[
        str,
        being("up to 80 slots of D, S and U", pattern="^[DSU]{1,80}$"),
        Means('The downlink (D), special (S) and uplink (U) slots that repeat. "D" alone is frequency division duplex'),
    ] = "D"
    special_slot_symbols: Annotated[
        int,
        within(0, 13, "a number of downlink symbols"),
        _DOWN,
        Needs("an S in tdd_pattern", lambda s: "S" in s.tdd_pattern),
        Means("The downlink symbols of a special slot, which then carries a shorter block"),
    ] = 0
    precoder: Annotated[
        Literal["reported", "random"],
        being("'reported' or 'random'"),
        Means('Whether the gNB follows the reported precoder, or draws a "random" one for each slot and bundle'),
    ] = "reported"
    prb_bundle: Annotated[
        Literal[2, 4, "wideband"],
        being("2 or 4 PRBs, or 'wideband'"),
        Needs(
            "precoder='random', or a channel estimated by 'wiener'",
            lambda s: s.precoder == "random" or (s.channel_estimation == "wiener" and not s.ideal_receiver),
        ),
        Means("How many neighbouring PRBs share a precoder and a channel estimate"),
    ] = 2
    allowed_ranks: Annotated[
        tuple[Literal[1, 2, 3, 4], ...] | None,
        BeforeValidator(lambda ranks: [ranks] if isinstance(ranks, int) else ranks),
        being("a rank from 1 to 4, or a list of them"),
        Means("The only ranks that are reported and sent. This is the standard's RI restriction"),
    ] = None
    codebook_subset: Annotated[
        str | None,
        being("a string of 0 and 1", pattern="^[01]+$"),
        Means(
            "The precoders that may be reported, as the standard's mask with bit 0 on the right. On the uplink it"
            " goes by rank and precoder index"
        ),
    ] = None


class Receiver(Subject):
    """Receiver"""

    channel_estimation: Annotated[
        Literal["fixed", "wiener"],
        being("'fixed' or 'wiener'"),
        Means(
            'How the receiver estimates the channel. "fixed" is a loss of 1.25 dB at any speed. That is the default'
            " without fading, on a `channel_array`, and where `dmrs_re_per_prb` is changed"
        ),
    ] = "wiener"
    dmrs_symbols: Annotated[
        int,
        within(1, 4, "a number of OFDM symbols"),
        _where("channel_estimation", "wiener"),
        Means(
            "A slot's symbols with pilots. Each takes 6 resource elements of a PRB, or 12 from rank 3 on and on the"
            " uplink. It is 1 where 2 do not fit"
        ),
    ] = 2
    dmrs_re_per_prb: Annotated[
        int,
        within(0, 48, "a number of resource elements"),
        Needs(
            "channel_estimation='fixed'; with 'wiener', give dmrs_symbols",
            lambda s: s.channel_estimation == "fixed" or s.dmrs_re_per_prb in (6 * s.dmrs_symbols, 12 * s.dmrs_symbols),
        ),
        Means("The resource elements of a PRB that the pilots take"),
    ] = 12
    receiver: Annotated[
        Literal["mmse", "irc"],
        being("'mmse' or 'irc'"),
        _ANY_NEIGHBOURS,
        Means('"irc" rejects the interferers by their covariance, and "mmse" takes them for white noise'),
    ] = "mmse"
    ideal_receiver: Annotated[
        Flag,
        Means(
            'The receiver knows the channel, and the sender does not distort. With "wiener", the leakage between'
            " subcarriers and symbols stays"
        ),
    ] = False
    full_sampling: Annotated[Flag, Means("Evaluate the receiver on every PRB and in every slot, which is slower")] = (
        False
    )
    full_search: Annotated[
        Flag,
        Needs("reported precoders for 8 ports or more", lambda s: s.n_tx > 4 and s.precoder == "reported"),
        Means("Try every precoder of a large codebook, and not just a shortlist"),
    ] = False


class Feedback(Subject):
    """Feedback"""

    csi_period_ms: Annotated[
        float,
        within(0.125, 2560, "milliseconds"),
        Needs("direction='downlink'; on the uplink, give srs_period_ms", _DOWN.holds),
        Means("The time between two reports. It is 10 in the gNB's ids"),
    ] = 80.0
    csi_delay_slots: Annotated[
        int,
        within(0, MAX_DELAY_SLOTS, "a number of slots"),
        Means("The time from a report's measurement to its use. On the uplink it follows from `k2_slots`"),
    ] = 8
    csi_quantized: Annotated[
        Flag, _GNB, Means("Whether the gNB gets only a CQI, and not the SINR itself. It is false on the uplink")
    ] = True
    csi_noise: Annotated[Flag, Means("Whether the UE's measurements have a random error")] = True
    csi_wideband_mean: Annotated[Flag, Means("Report the linear mean SINR, and not the effective one")] = False
    csi_bias_db: Annotated[Drawn, *drawn(-30, 30, "dB"), Means("An error that is added to every measurement")] = 0.0
    harq_processes: Annotated[
        int,
        within(1, 32, "a number of processes"),
        Means("How many blocks of one user may wait for their answers at once"),
    ] = 16
    feedback_disabled_processes: Annotated[
        int,
        within(0, 32, "a number of processes"),
        Means("How many HARQ processes [send once, and wait for no answer](extending.md#satellites)"),
    ] = 0
    harq_delay_slots: Annotated[
        int,
        within(1, MAX_DELAY_SLOTS, "a number of slots"),
        Means("The least time from a block to the use of its answer. In TDD, [4 by default](reference/step.md#timing)"),
    ] = 8
    gnb_processing_slots: Annotated[
        int,
        within(0, MAX_DELAY_SLOTS, "a number of slots"),
        Needs("a U in tdd_pattern, or direction='uplink'", lambda s: "U" in s.tdd_pattern or s.is_uplink),
        Means(
            "The time that the gNB takes after the uplink slot of an answer or a block. It is 1, unless you give"
            " `harq_delay_slots`"
        ),
    ] = 0
    max_transmissions: Annotated[
        int, within(1, MAX_TRANSMISSIONS, "a number of transmissions"), Means("How often one block is sent at the most")
    ] = 4
    grant_miss_rate: Annotated[
        _ControlRate,
        Needs("a share where direction='uplink'", lambda s: not s.is_uplink or s.grant_miss_rate != "sinr"),
        Means(
            'The chance that the UE misses a grant, which the gNB hears as a NACK. "sinr" [follows the'
            " SINR](link-model.md#a-real-modems-losses)"
        ),
    ] = 0.0
    ack_miss_rate: Annotated[_ControlRate, _DOWN, Means("The chance that an ACK is heard as a NACK")] = 0.0
    nack_to_ack_rate: Annotated[
        _ControlRate,
        _DOWN,
        Means("The chance that a NACK is heard as an ACK. The block is then lost, and earns nothing"),
    ] = 0.0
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
        Means("The bits in which a UE tells a block's SINR, in equal steps from -10 to 38 dB"),
    ] = 6


class Uplink(Subject):
    """The uplink"""

    direction: Annotated[
        Literal["downlink", "uplink"],
        being("'downlink' or 'uplink'"),
        _GNB,
        Means("Whether the gNB sends, or [the UE](uplink.md)"),
    ] = "downlink"
    p0_dbm: Annotated[
        float | None,
        within(-202, 24, "dBm"),
        _UP,
        Means(
            "The power that open-loop power control aims to receive (TS 38.213 7.1.1). Without it, `snr_db` is the"
            " SNR of each PRB"
        ),
    ] = None
    alpha: Annotated[Share, _POWER, Means("The share of the path loss that power control makes up for")] = 1.0
    path_loss_db: Annotated[
        Drawn | Literal["uma"] | None,
        *drawn(30, 200, "dB", ", or 'uma'"),
        _POWER,
        Means(
            'The path loss, which sets the SNR in place of `snr_db`. "uma" draws the urban macro loss of TR 38.901,'
            " up to its 90th percentile"
        ),
    ] = None
    max_power_dbm: Annotated[
        float,
        within(-40, 40, "dBm"),
        _POWER,
        Means("The UE's most power on all PRBs and layers together, before the reduction that each modulation allows"),
    ] = 23.0
    noise_figure_db: Annotated[float, within(0, 30, "dB"), _POWER, Means("The noise that the gNB's receiver adds")] = (
        5.0
    )
    least_prb_snr_db: Annotated[
        float,
        within(-50, 50, "dB"),
        _POWER,
        Means("The SNR that a UE at its power limit keeps on each PRB, by getting a narrower grant"),
    ] = 0.0
    srs_period_ms: Annotated[
        float,
        within(0.125, 2560, "milliseconds"),
        _UP,
        Means(
            "The time between two soundings, which take the reports' place. One that is due in a D slot is sent in"
            " the last U or S slot before it"
        ),
    ] = 40.0
    k2_slots: Annotated[
        int,
        within(1, 32, "a number of slots"),
        _UP,
        Means("The time from a decision to its block. It is at least 2 at 60 kHz, and 3 at 120 kHz"),
    ] = 4
    transform_precoding: Annotated[
        Flag, _UP, Means("Whether the UE sends with DFT-s-OFDM, which has one layer and MCS tables of its own")
    ] = False
    buffer_report_ms: Annotated[
        float, within(0.125, 1000, "milliseconds"), _CELL, _UP, _PACKETS, Means("How often a user tells of new packets")
    ] = 10.0


class Cell(Subject):
    """The cell"""

    n_ues: Annotated[
        int,
        within(1, MAX_UES, "a number of users"),
        _CELL,
        Means(
            "The number of users, or in a network its mean for a cell. The first user has the channel that the same"
            " seed gives a single link"
        ),
    ] = 10
    episode_ms: Annotated[float, within(1, 1e8, "milliseconds"), _CELL, Means("The episode's length")] = 5000.0
    scheduler: Annotated[
        Scheduler,
        being("'round-robin', 'proportional-fair', 'deadline', a function or 'FILE.py:name'"),
        _CELL,
        Means(
            'Who is served next. "deadline" serves the packet that is due first. You may give [your'
            " own](extending.md#your-own-scheduler)"
        ),
    ] = "proportional-fair"
    fairness_ms: Annotated[
        Duration,
        _CELL,
        Needs(
            "scheduler='proportional-fair', or your own",
            lambda s: s.scheduler == "proportional-fair" or s.scheduler not in SCHEDULERS,
        ),
        Means("The time constant of the scheduler's average rate for each user"),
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
        Means(
            "Which column is the `time`, the `ue`, the `bytes` or the `deadline`, with any unit, where the names do"
            " not say"
        ),
    ] = None
    traffic_trace_start_s: Annotated[
        float | None,
        within(0, 1e7, "seconds"),
        _CELL,
        _with("traffic_trace"),
        Means(
            "Where all episodes start in that trace. By default [each has its own](extending.md#your-own-traffic) start"
        ),
    ] = None
    file_bytes: Annotated[
        int, within(1, 10**9, "a number of bytes"), _CELL, _FILES, Means("The size of a file, as in 3GPP's FTP model 3")
    ] = 500_000
    file_spread: Annotated[
        float,
        within(0, 4, "a deviation of the natural logarithm"),
        _CELL,
        _FILES,
        Means("How much the files' sizes differ. They are then log-normal, with a mean of `file_bytes`"),
    ] = 0.0
    files_per_s: Annotated[
        float,
        within(0.001, 10_000, "files a second"),
        _CELL,
        _FILES,
        Means("How many files arrive for each user, at random times"),
    ] = 5.0
    xr_mbps: Annotated[
        float,
        within(0.001, 10_000, "Mbit/s"),
        _CELL,
        _carrying("xr"),
        Means(
            "The rate of a user's video. Each frame is a packet, whose size has a deviation of 10.5 % within ±50 %"
            " (TR 38.838)"
        ),
    ] = 30.0
    xr_fps: Annotated[
        float,
        within(1, 1000, "frames a second"),
        _CELL,
        _carrying("xr"),
        Means("The video's frame rate. A frame's time of arrival has a deviation of 2 ms within ±4 ms"),
    ] = 60.0
    packet_bytes: Annotated[
        int, within(1, 10**9, "a number of bytes"), _CELL, _carrying("periodic"), Means("The size of a periodic packet")
    ] = 32
    period_ms: Annotated[
        float,
        within(0.1, 1e6, "milliseconds"),
        _CELL,
        _carrying("periodic"),
        Means("The time between two periodic packets. Each user has a phase of its own"),
    ] = 2.0
    session_gap_ms: Annotated[
        Duration, _CELL, _SESSIONS, Means("The mean time from the end of a session to the one that takes its place")
    ] = 500.0
    first_report_ms: Annotated[
        float,
        within(0, 10_000, "milliseconds"),
        _CELL,
        _SESSIONS,
        Means("The time until a new user measures its first report"),
    ] = 40.0
    download_share: Annotated[
        Share, _CELL, _SESSIONS, Means("The chance that a user is no session, but stays throughout and fetches files")
    ] = 0.0
    budget_ms: Annotated[
        float | None,
        within(0.1, MAX_BUDGET_MS, "milliseconds"),
        _CELL,
        _PACKETS,
        Means("The time within which each packet is due"),
    ] = None
    least_grant_prbs: Annotated[
        int,
        within(0, 275, "a number of PRBs"),
        _CELL,
        _PACKETS,
        Means(
            "The narrowest grant. A smaller queue gets so many PRBs at the lowest MCS that holds it, as in commercial"
            " cells"
        ),
    ] = 0
    rlc_delay_ms: Annotated[
        float, within(0, 1000, "milliseconds"), _CELL, Means("The time until a lost block's data is back in the queue")
    ] = 20.0
    queue_packets: Annotated[
        int,
        within(1, 65_536, "a number of packets"),
        _CELL,
        _PACKETS,
        Means(
            "The packets that a queue holds. It refuses further ones, and drops lost blocks past 4,096. Both are"
            " counted"
        ),
    ] = 1024


class Network(Subject):
    """The network"""

    n_sites: Annotated[
        Literal[1, 3, 7, 19] | None,
        being("1, 3, 7 or 19 sites"),
        _CELL,
        Means("[So many sites of three cells](network.md) are played, and interfere by what they send"),
    ] = None
    isd_m: Annotated[
        float, within(100, 3000, "metres"), _CELL, _NETWORK, Means("The distance between two neighbouring sites")
    ] = 500.0
    gnb_power_dbm: Annotated[
        float, within(0, 80, "dBm"), _CELL, _NETWORK, Means("A cell's power, on all its PRBs together")
    ] = 49.0
    coordination: Annotated[
        Literal["none", "site", "all"],
        being("'none', 'site' or 'all'"),
        _CELL,
        _NETWORK,
        Means("The cells whose load in the coming slot a cell knows"),
    ] = "site"
    backhaul_ms: Annotated[
        float,
        within(0.125, 1000, "milliseconds"),
        _CELL,
        Needs("n_sites, and a coordination other than 'all'", lambda s: s.n_sites and s.coordination != "all"),
        Means("How late a cell learns the load of the other cells"),
    ] = 10.0


class Episode(Subject):
    """Episode and reward"""

    episode_steps: Annotated[
        int,
        within(1, 10**9, "a number of steps"),
        Means("The episode's length. It is 20,000 in the gNB's ids. A larger `max_episode_steps` takes its place"),
    ] = 500
    bler_penalty: Annotated[
        float,
        within(0, 100, "a share of the peak reward"),
        Means("What the reward loses for each first transmission that fails"),
    ] = 0.0
    undelayed_reward: Annotated[
        Flag, Means("Credit bits in the step that sends them, and not in the one that hears their ACK")
    ] = False


SUBJECTS = (Fading, Snr, Interference, Log, Carrier, Receiver, Feedback, Observations, Uplink, Cell, Network, Episode)
