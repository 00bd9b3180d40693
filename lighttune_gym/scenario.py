"""Everything that describes a link, with units and limits. Every field is a keyword of `gym.make`."""

import difflib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    model_validator,
)

from lighttune_gym.nr import slot
from lighttune_gym.nr.codebook import PANELS, Codebook, Panel, codebook, subset_bits
from lighttune_gym.nr.propagation import (
    CDL_PROFILES,
    CORRELATIONS,
    CROSS_POLAR_CORRELATIONS,
    FIXED_PROFILES,
    SCALABLE_PROFILES,
)

MAX_TRANSMISSIONS = 8
_MAX_PERIOD_SLOTS = 10_000
_PROFILES = (*SCALABLE_PROFILES, *CDL_PROFILES, *FIXED_PROFILES, "AWGN")
_MAX_DOPPLER_HZ = 4000
_HZ_PER_KMH_GHZ = 1e9 / 3.6 / 299_792_458
_PEDESTRIAN_KMH = 3.0
MAX_BUDGET_MS = 10_000.0
SCHEDULERS, TRAFFICS = ("round-robin", "proportional-fair", "deadline"), ("full", "ftp", "xr")
FULL_SLOT, SPECIAL_SLOT = range(2)  # the kinds of slot that carry data

Drawn = float | tuple[float, float]
Choice = str | tuple[str, ...]


class ScenarioWarning(UserWarning):
    """A scenario or its file can be played, but may not mean what was meant."""


def warn(message: str) -> None:
    """Give a ScenarioWarning; from one place, so that Python shows each message once."""
    warnings.warn(message, ScenarioWarning, stacklevel=1)


@dataclass(frozen=True)
class TableText:
    """A DataFrame that was given as `trace`, in a form that can neither change nor be misread."""

    text: str = field(repr=False)


def _absolute(value: Any) -> Any:
    # So that a later change of the working folder does no harm.
    return value.absolute() if isinstance(value, Path) else value


def _as_pairs(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    return tuple((key, value.item() if isinstance(value, np.generic) else value) for key, value in table.items())


def _drawn(low: float, high: float, what: str, otherwise: str = "") -> Any:
    def check(value: Any) -> Any:
        ends = value if isinstance(value, tuple) else (value, value)
        if not isinstance(value, str | None) and not low <= ends[0] <= ends[1] <= high:
            raise ValueError
        return value

    return AfterValidator(check), Field(
        description=f"{what} from {low:g} to {high:g}, or a (low, high) range{otherwise}"
    )


def _choice(names: tuple[str, ...]) -> Any:
    def check(value: Choice) -> Choice:
        if not value or not set([value] if isinstance(value, str) else value) <= set(names):
            raise ValueError
        return value

    return AfterValidator(check), Field(description=f"one of {', '.join(names)}, or a list of them")


def _within(low: float, high: float, what: str) -> Any:
    return Field(ge=low, le=high, description=f"{what} from {low:g} to {high:g}")


def _is(what: str, **constraints: Any) -> Any:
    return Field(description=what, **constraints)


_PROFILE, _CORRELATION = _choice(_PROFILES), _choice((*CORRELATIONS, *CROSS_POLAR_CORRELATIONS))
_SPREAD, _DOPPLER = _drawn(0.1, 10_000, "nanoseconds"), _drawn(0, _MAX_DOPPLER_HZ, "hertz")
_SNR, _BIAS, _DEPTH = _drawn(-50, 80, "dB", ", or 'uma'"), _drawn(-30, 30, "dB"), _drawn(0, 60, "dB")
_START, _SPEED, _INR = _drawn(0, 1e7, "seconds"), _drawn(0, 2000, "km/h"), _drawn(-30, 50, "dB")
_Flag = Annotated[bool, _is("true or false")]
_Duration = Annotated[float, _within(1, 1e6, "milliseconds")]
_Share = Annotated[float, _within(0, 1, "a share")]


class Scenario(BaseModel):
    """A frozen set of fields. A range or a list is drawn anew for each episode."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Fading.
    profile: Annotated[Choice, _PROFILE[0], _PROFILE[1]] = "TDL-B"
    delay_spread_ns: Annotated[Drawn, _SPREAD[0], _SPREAD[1]] = 50.0
    doppler_hz: Annotated[Drawn, _DOPPLER[0], _DOPPLER[1]] = 30.0
    speed_kmh: Annotated[Drawn | None, _SPEED[0], _SPEED[1]] = None
    pedestrian_share: _Share = 0.0
    carrier_ghz: Annotated[float, _within(0.1, 100, "gigahertz")] = 3.5
    correlation: Annotated[Choice, _CORRELATION[0], _CORRELATION[1]] = "low"
    switches: Annotated[int, _within(0, 1000, "a number of changes")] = 0
    channel_array: Annotated[Path | None, AfterValidator(_absolute), _is("the path of a .npy file")] = None
    channel_array_start_slot: Annotated[int, _within(0, 2**40, "a slot")] = 0

    # Antennas.
    n_tx: Annotated[Literal[1, 2, 4, 8, 16, 32], _is("1, 2, 4, 8, 16 or 32 antennas")] = 4
    panel: Annotated[Panel | None, _is("(N1, N2), the columns and rows of cross-polarised elements")] = None
    n_rx: Annotated[Literal[1, 2, 4], _is("1, 2 or 4 antennas")] = 4

    # SNR over time.
    snr_db: Annotated[Drawn | Literal["uma"] | None, _SNR[0], _SNR[1]] = (0.0, 40.0)
    path_loss_swing_db: Annotated[float, _within(0, 60, "dB")] = 0.0
    path_loss_period_ms: _Duration = 20_000.0
    shadowing_db: Annotated[float, _within(0, 20, "dB")] = 0.0
    shadowing_ms: _Duration = 2500.0
    blockages: Annotated[int, _within(0, 1000, "a number of blockages")] = 0
    blockage_db: Annotated[Drawn, _DEPTH[0], _DEPTH[1]] = (10.0, 20.0)
    blockage_ms: _Duration = 1500.0

    # Interference: bursts of white noise, and neighbours with channels of their own.
    interference_db: Annotated[float, _within(0, 60, "dB of noise rise")] = 0.0
    interference_duty: _Share = 0.3
    interference_burst_ms: _Duration = 25.0
    interference_seen: _Share = 0.1
    interferers: Annotated[int, _within(0, 16, "a number of neighbours")] = 0
    inr_db: Annotated[Drawn, _INR[0], _INR[1]] = (0.0, 10.0)
    interferer_load: _Share = 0.5
    interferer_fading: _Flag = True

    # A measured log.
    trace: Annotated[
        Path | InstanceOf[TableText] | None, AfterValidator(_absolute), _is("the path of a log file, or a DataFrame")
    ] = None
    trace_where: Annotated[
        tuple[tuple[int | str, int | float | str], ...] | None,
        BeforeValidator(_as_pairs),
        _is("a table of column: value, such as {'RNTI': 1}"),
    ] = None
    trace_missing: Annotated[
        tuple[float | str, ...] | None,
        BeforeValidator(lambda marks: [marks] if isinstance(marks, int | float | str) else marks),
        _is("a list of the numbers or texts that mark a gap"),
    ] = None
    trace_time_unit: Annotated[Literal["s", "ms", "us", "ns"] | None, _is("'s', 'ms', 'us' or 'ns'")] = None
    trace_column: Annotated[int | str | None, _is("a column's name, or its number from 0")] = None
    trace_time_column: Annotated[int | str | None, _is("a column's name, or its number from 0")] = None
    trace_kind: Annotated[Literal["snr", "snr_linear", "cqi"] | None, _is("'snr', 'snr_linear' or 'cqi'")] = None
    trace_step_ms: Annotated[float | None, _within(0.01, 1e6, "milliseconds")] = None
    trace_cqi_table: Annotated[int, _within(1, 4, "a table number")] = 1
    trace_start_s: Annotated[Drawn, _START[0], _START[1]] = 0.0
    trace_end: Annotated[Literal["repeat", "hold"], _is("'repeat' or 'hold'")] = "repeat"

    # Carrier and transmission.
    n_prb: Annotated[int, _within(1, 275, "a number of PRBs")] = 273
    scs_khz: Annotated[Literal[15, 30, 60, 120], _is("15, 30, 60 or 120 kHz")] = 30
    mcs_table: Annotated[int, _within(1, 4, "a table number")] = 2
    n_symbols: Annotated[int, _within(2, 14, "a number of OFDM symbols")] = 12
    dmrs_re_per_prb: Annotated[int, _within(0, 48, "a number of resource elements")] = 12
    tdd_pattern: Annotated[str, _is("up to 80 slots of D, S and U", pattern="^[DSU]{1,80}$")] = "D"
    special_slot_symbols: Annotated[int, _within(0, 13, "a number of downlink symbols")] = 0
    precoder: Annotated[Literal["reported", "random"], _is("'reported' or 'random'")] = "reported"
    prb_bundle: Annotated[Literal[2, 4, "wideband"], _is("2 or 4 PRBs, or 'wideband'")] = 2
    codebook_subset: Annotated[str | None, _is("a string of 0 and 1", pattern="^[01]+$")] = None

    # Receiver.
    channel_estimation: Annotated[Literal["fixed", "wiener"], _is("'fixed' or 'wiener'")] = "fixed"
    dmrs_symbols: Annotated[int, _within(1, 4, "a number of OFDM symbols")] = 2
    receiver: Annotated[Literal["mmse", "irc"], _is("'mmse' or 'irc'")] = "mmse"
    ideal_receiver: _Flag = False
    full_sampling: _Flag = False
    full_search: _Flag = False

    # Feedback.
    csi_period_ms: Annotated[float, _within(0.125, 1280, "milliseconds")] = 80.0
    csi_delay_slots: Annotated[int, _within(0, 1000, "a number of slots")] = 8
    csi_quantized: _Flag = True
    csi_noise: _Flag = True
    csi_wideband_mean: _Flag = False
    csi_bias_db: Annotated[Drawn, _BIAS[0], _BIAS[1]] = 0.0
    harq_processes: Annotated[int, _within(1, 32, "a number of processes")] = 16
    harq_delay_slots: Annotated[int, _within(1, 1000, "a number of slots")] = 8
    max_transmissions: Annotated[int, _within(1, MAX_TRANSMISSIONS, "a number of transmissions")] = 4
    grant_miss_rate: _Share = 0.0
    ack_miss_rate: _Share = 0.0
    nack_to_ack_rate: _Share = 0.0
    gnb_outer_loop: _Flag = False

    # The cell.
    n_ues: Annotated[int, _within(1, 64, "a number of users")] = 10
    episode_ms: Annotated[float, _within(1, 1e8, "milliseconds")] = 5000.0
    scheduler: Annotated[
        Literal["round-robin", "proportional-fair", "deadline"], _is("'round-robin', 'proportional-fair' or 'deadline'")
    ] = "proportional-fair"
    fairness_ms: _Duration = 100.0
    traffic: Annotated[Literal["full", "ftp", "xr"], _is("'full', 'ftp' or 'xr'")] = "full"
    file_bytes: Annotated[int, _within(1, 10**9, "a number of bytes")] = 500_000
    files_per_s: Annotated[float, _within(0.001, 10_000, "files a second")] = 5.0
    xr_mbps: Annotated[float, _within(0.001, 10_000, "Mbit/s")] = 30.0
    xr_fps: Annotated[float, _within(1, 1000, "frames a second")] = 60.0
    budget_ms: Annotated[float | None, _within(0.1, MAX_BUDGET_MS, "milliseconds")] = None
    rlc_delay_ms: Annotated[float, _within(0, 1000, "milliseconds")] = 20.0
    queue_packets: Annotated[int, _within(1, 65_536, "a number of packets")] = 1024

    # Episode and reward.
    episode_steps: Annotated[int, _within(1, 10**9, "a number of steps")] = 500
    bler_penalty: Annotated[float, _within(0, 100, "a share of the peak reward")] = 0.0
    undelayed_reward: _Flag = False

    @property
    def slot_ms(self) -> float:
        """The length of a slot."""
        return 15 / self.scs_khz

    @property
    def csi_period_slots(self) -> int:
        """The slots from one CSI report to the next."""
        return round(self.csi_period_ms / self.slot_ms)

    @property
    def episode_slots(self) -> int:
        """The length of a cell's episode."""
        return round(self.episode_ms / self.slot_ms)

    @property
    def pedestrian_doppler_hz(self) -> float:
        """The Doppler of a user on foot."""
        return _PEDESTRIAN_KMH * self.carrier_ghz * _HZ_PER_KMH_GHZ

    @property
    def panel_size(self) -> Panel:
        """(N1, N2), as given or by `n_tx`."""
        return self.panel or PANELS[self.n_tx][0]

    @property
    def n_slot_kinds(self) -> int:
        """1, or 2 where special slots carry data."""
        return 1 + bool(self.special_slot_symbols and "S" in self.tdd_pattern)

    def pdsch(self, kind: int = FULL_SLOT) -> range:
        """Return the symbols of the PDSCH in a kind of slot."""
        return slot.pdsch_symbols(self.n_symbols, self.special_slot_symbols if kind == SPECIAL_SLOT else 14)

    def pilots(self, kind: int = FULL_SLOT) -> tuple[int, ...]:
        """Return the DM-RS symbols of the Wiener estimator in a kind of slot."""
        return slot.pilot_symbols(self.pdsch(kind), self.dmrs_symbols)

    def data_res_by_symbol(self, rank: int, kind: int = FULL_SLOT) -> list[int]:
        """Return the resource elements of a PRB that those pilots leave for data in each symbol."""
        return slot.data_res_by_symbol(self.pdsch(kind), self.pilots(kind), rank)

    def data_res(self, rank: int, kind: int = FULL_SLOT) -> int:
        """Return the resource elements of a PRB that carry data in a kind of slot."""
        if self.channel_estimation == "wiener":
            return sum(self.data_res_by_symbol(rank, kind))
        return 12 * len(self.pdsch(kind)) - self.dmrs_re_per_prb

    @property
    def data_re_per_prb(self) -> int:
        """The resource elements of a PRB and full slot that carry data, at rank 1."""
        return self.data_res(1)

    def codebook(self, rank: int) -> Codebook:
        """Return the allowed precoders of a rank."""
        return codebook(self.n_tx, rank, self.codebook_subset, self.panel_size)

    @property
    def ranks(self) -> tuple[int, ...]:
        """The ranks that the antennas and the codebook subset allow."""
        possible = range(1, min(self.n_tx, self.n_rx) + 1)
        return tuple(rank for rank in possible if len(self.codebook(rank).matrices))

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        self._take_doppler_from_speed()
        self._check_timing()
        self._check_symbols()
        self._check_antennas()
        self._check_log()
        return self

    def _take_doppler_from_speed(self) -> None:
        if self.speed_kmh is None:
            return
        ends_hz = (np.array(self.speed_kmh) * self.carrier_ghz * _HZ_PER_KMH_GHZ).tolist()
        doppler_hz = tuple(ends_hz) if isinstance(ends_hz, list) else ends_hz
        if "doppler_hz" in self.model_fields_set and self.doppler_hz != doppler_hz:
            raise ValueError(both_speed_and_doppler(self.speed_kmh, self.doppler_hz))
        if np.max(doppler_hz) > _MAX_DOPPLER_HZ:
            raise ValueError(
                f"speed_kmh must be km/h up to {_MAX_DOPPLER_HZ / self.carrier_ghz / _HZ_PER_KMH_GHZ:.0f}"
                f" at carrier_ghz={self.carrier_ghz:g}, which is {_MAX_DOPPLER_HZ} Hz of Doppler,"
                f" got {self.speed_kmh!r}"
            )
        object.__setattr__(self, "doppler_hz", doppler_hz)

    def _check_timing(self) -> None:
        slots = self.csi_period_ms / self.slot_ms
        if abs(slots - round(slots)) > 1e-9 or not 1 <= slots <= _MAX_PERIOD_SLOTS:
            raise ValueError(
                f"csi_period_ms must be 1 to {_MAX_PERIOD_SLOTS} whole slots of {self.slot_ms:g} ms,"
                f" got {self.csi_period_ms:g}"
            )
        if "D" not in self.tdd_pattern or ("S" in self.tdd_pattern and "U" not in self.tdd_pattern):
            raise ValueError(f"tdd_pattern needs a D slot, and a U slot unless all are D, got {self.tdd_pattern!r}")

    def _check_symbols(self) -> None:
        if self.channel_estimation == "wiener" and len(self.pilots()) < self.dmrs_symbols:
            raise ValueError(
                f"dmrs_symbols must be at most {len(self.pilots())} OFDM symbols in n_symbols={self.n_symbols},"
                f" or pilots lie outside the PDSCH; got {self.dmrs_symbols}"
            )
        if self.data_res(4) < 12:
            raise ValueError(
                f"dmrs_re_per_prb must leave 12 resource elements for data in n_symbols={self.n_symbols},"
                f" got {self.dmrs_re_per_prb}"
            )
        if self.n_slot_kinds > 1 and (self.special_slot_symbols < 3 or self.data_res(4, SPECIAL_SLOT) < 12):
            raise ValueError(
                "special_slot_symbols must be 0, or enough downlink symbols for control, pilots and 12 resource"
                f" elements of data, got {self.special_slot_symbols}"
            )

    def _check_antennas(self) -> None:
        if self.panel_size not in PANELS[self.n_tx]:
            choices = " or ".join(map(str, PANELS[self.n_tx]))
            raise ValueError(f"panel must be {choices} elements for n_tx={self.n_tx} ports, got {self.panel!r}")
        subset, n_bits = self.codebook_subset, subset_bits(self.n_tx, self.panel_size)
        if subset is not None and (len(subset) != n_bits or not self.ranks):
            raise ValueError(
                f"codebook_subset must have {n_bits} bits for n_tx={self.n_tx}"
                f" and allow a precoder for n_rx={self.n_rx}, got {subset!r}"
            )

    def _check_log(self) -> None:
        if self.trace_step_ms and self.trace_time_unit:
            raise ValueError(
                f"trace_step_ms={self.trace_step_ms:g} ignores the log's times, and"
                f" trace_time_unit={self.trace_time_unit!r} reads them; give one of the two"
            )
        if self.snr_db is None and self.trace is None:
            raise ValueError("this scenario needs trace= (the path of a log file) or snr_db= (dB), got neither")


def both_speed_and_doppler(speed_kmh: Any, doppler_hz: Any) -> str:
    """Return why the two cannot be given together."""
    return f"speed_kmh={speed_kmh!r} (km/h) sets the Doppler, and so does doppler_hz={doppler_hz!r} (hertz); give one"


class UnknownFieldError(TypeError, ValueError):
    """Also a TypeError, in Python's own words: by those, libraries such as TorchRL find which keywords an env takes."""


def build_scenario(fields: Mapping[str, Any]) -> Scenario:
    """Check users' fields; a mistake raises a ValueError that names the field, its unit and the value."""
    known = Scenario.model_fields
    plain = {name: v.tolist() if isinstance(v, np.generic | np.ndarray) else v for name, v in fields.items()}

    def complaint(name: str) -> str:
        return f"{name} must be {known[name].description}, got {plain[name]!r}"

    for name, value in plain.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the fields are {', '.join(known)}"
            raise UnknownFieldError(
                f"unknown scenario field {name!r} (got an unexpected keyword argument {name!r} of {value!r}); {hint}"
            )
        if isinstance(value, bool) and known[name].annotation is not bool:
            raise ValueError(complaint(name))
    try:
        return Scenario(**plain)
    except ValidationError as error:
        found = (complaint(str(e["loc"][0])) if e["loc"] else str(e["ctx"]["error"]) for e in error.errors())
        raise ValueError("; ".join(dict.fromkeys(found))) from None
