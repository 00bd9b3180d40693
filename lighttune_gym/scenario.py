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

from lighttune_gym.nr.codebook import SUBSET_BITS, precoders
from lighttune_gym.nr.propagation import CORRELATIONS, FIXED_PROFILES, SCALABLE_PROFILES

MAX_TRANSMISSIONS = 8
_MAX_PERIOD_SLOTS = 10_000
_PROFILES = (*SCALABLE_PROFILES, *FIXED_PROFILES, "AWGN")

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


def _drawn(low: float, high: float, what: str) -> Any:
    def check(value: Drawn | None) -> Drawn | None:
        ends = value if isinstance(value, tuple) else (value, value)
        if value is not None and not low <= ends[0] <= ends[1] <= high:  # type: ignore[operator]
            raise ValueError
        return value

    return AfterValidator(check), Field(description=f"{what} from {low:g} to {high:g}, or a (low, high) range")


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


_PROFILE, _CORRELATION = _choice(_PROFILES), _choice(tuple(CORRELATIONS))
_SPREAD, _DOPPLER = _drawn(0.1, 10_000, "nanoseconds"), _drawn(0, 4000, "hertz")
_SNR, _BIAS, _DEPTH = _drawn(-50, 80, "dB"), _drawn(-30, 30, "dB"), _drawn(0, 60, "dB")
_START = _drawn(0, 1e7, "seconds")
_Flag = Annotated[bool, _is("true or false")]
_Antennas = Annotated[Literal[1, 2, 4], _is("1, 2 or 4 antennas")]
_Duration = Annotated[float, _within(1, 1e6, "milliseconds")]
_Share = Annotated[float, _within(0, 1, "a share")]


class Scenario(BaseModel):
    """A frozen set of fields. A range or a list is drawn anew for each episode."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Fading.
    profile: Annotated[Choice, _PROFILE[0], _PROFILE[1]] = "TDL-B"
    delay_spread_ns: Annotated[Drawn, _SPREAD[0], _SPREAD[1]] = 50.0
    doppler_hz: Annotated[Drawn, _DOPPLER[0], _DOPPLER[1]] = 30.0
    correlation: Annotated[Choice, _CORRELATION[0], _CORRELATION[1]] = "low"
    switches: Annotated[int, _within(0, 1000, "a number of changes")] = 0
    channel_array: Annotated[Path | None, AfterValidator(_absolute), _is("the path of a .npy file")] = None
    channel_array_start_slot: Annotated[int, _within(0, 2**40, "a slot")] = 0
    n_tx: _Antennas = 4
    n_rx: _Antennas = 4

    # SNR over time.
    snr_db: Annotated[Drawn | None, _SNR[0], _SNR[1]] = (0.0, 40.0)
    path_loss_swing_db: Annotated[float, _within(0, 60, "dB")] = 0.0
    path_loss_period_ms: _Duration = 20_000.0
    shadowing_db: Annotated[float, _within(0, 20, "dB")] = 0.0
    shadowing_ms: _Duration = 2500.0
    blockages: Annotated[int, _within(0, 1000, "a number of blockages")] = 0
    blockage_db: Annotated[Drawn, _DEPTH[0], _DEPTH[1]] = (10.0, 20.0)
    blockage_ms: _Duration = 1500.0
    interference_db: Annotated[float, _within(0, 60, "dB of noise rise")] = 0.0
    interference_duty: _Share = 0.3
    interference_burst_ms: _Duration = 25.0
    interference_seen: _Share = 0.1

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
    precoder: Annotated[Literal["reported", "random"], _is("'reported' or 'random'")] = "reported"
    prb_bundle: Annotated[Literal[2, 4, "wideband"], _is("2 or 4 PRBs, or 'wideband'")] = 2
    codebook_subset: Annotated[str | None, _is("a string of 0 and 1", pattern="^[01]+$")] = None
    ideal_receiver: _Flag = False
    full_sampling: _Flag = False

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
    def data_re_per_prb(self) -> int:
        """The resource elements of a PRB and slot that carry data."""
        return 12 * self.n_symbols - self.dmrs_re_per_prb

    @property
    def ranks(self) -> tuple[int, ...]:
        """The ranks that the antennas and the codebook subset allow."""
        possible = range(1, min(self.n_tx, self.n_rx) + 1)
        return tuple(rank for rank in possible if len(precoders(self.n_tx, rank, self.codebook_subset)))

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        slots = self.csi_period_ms / self.slot_ms
        if abs(slots - round(slots)) > 1e-9 or not 1 <= slots <= _MAX_PERIOD_SLOTS:
            raise ValueError(
                f"csi_period_ms must be 1 to {_MAX_PERIOD_SLOTS} whole slots of {self.slot_ms:g} ms,"
                f" got {self.csi_period_ms:g}"
            )
        if self.data_re_per_prb < 12:
            raise ValueError(
                f"dmrs_re_per_prb must leave 12 resource elements for data in n_symbols={self.n_symbols},"
                f" got {self.dmrs_re_per_prb}"
            )
        if "D" not in self.tdd_pattern or ("S" in self.tdd_pattern and "U" not in self.tdd_pattern):
            raise ValueError(f"tdd_pattern needs a D slot, and a U slot unless all are D, got {self.tdd_pattern!r}")
        subset = self.codebook_subset
        if subset is not None and (len(subset) != SUBSET_BITS[self.n_tx] or not self.ranks):
            raise ValueError(
                f"codebook_subset must have {SUBSET_BITS[self.n_tx]} bits for n_tx={self.n_tx}"
                f" and allow a precoder for n_rx={self.n_rx}, got {subset!r}"
            )
        if self.trace_step_ms and self.trace_time_unit:
            raise ValueError(
                f"trace_step_ms={self.trace_step_ms:g} ignores the log's times, and"
                f" trace_time_unit={self.trace_time_unit!r} reads them; give one of the two"
            )
        if self.snr_db is None and self.trace is None:
            raise ValueError("this scenario needs trace= (the path of a log file) or snr_db= (dB), got neither")
        return self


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
