"""Everything that describes a link, with units and limits. Every field is a keyword of `gym.make`."""

import difflib
import warnings
from typing import Any, Self

import numpy as np
from pydantic import ValidationError, model_validator

from lighttune_gym.config.fields import plain
from lighttune_gym.config.subjects import (
    MAX_DOPPLER_HZ,
    SECTORS,
    Carrier,
    Cell,
    Episode,
    Fading,
    Feedback,
    Interference,
    Log,
    Network,
    Observations,
    Receiver,
    Snr,
    Uplink,
)
from lighttune_gym.config.uplink import check_direction, take_uplink_defaults
from lighttune_gym.hints import GivenFields
from lighttune_gym.nr import slot
from lighttune_gym.nr.codebook import PANELS, Codebook, Panel, codebook, subset_bits
from lighttune_gym.nr.propagation import FIXED_PROFILES
from lighttune_gym.nr.tables import Scheme, mcs_of_cqi, mcs_schemes
from lighttune_gym.nr.transport import soft_buffer_bits
from lighttune_gym.nr.uplink import count_precoders, spread_width, uplink_codebook

__all__ = ["build_scenario"]

_MAX_PERIOD_SLOTS = 10_000
_HZ_PER_KMH_GHZ = 1e9 / 3.6 / 299_792_458
_PEDESTRIAN_KMH = 3.0
FULL_SLOT, SPECIAL_SLOT = range(2)  # the kinds of slot that carry data


class ScenarioWarning(UserWarning):
    """A scenario or its file can be played, but may not mean what was meant."""


def warn(message: str) -> None:
    """Give a ScenarioWarning; from one place, so that Python shows each message once."""
    warnings.warn(message, ScenarioWarning, stacklevel=1)


class Scenario(
    Episode, Network, Cell, Uplink, Observations, Feedback, Receiver, Carrier, Log, Interference, Snr, Fading
):
    """A frozen set of fields. A range or a list is drawn anew for each episode."""

    @property
    def profiles(self) -> tuple[str, ...]:
        """The profiles that an episode may draw."""
        return (self.profile,) if isinstance(self.profile, str) else self.profile

    @property
    def traffics(self) -> tuple[str, ...]:
        """The kinds of traffic, which the users take in turn."""
        return (self.traffic,) if isinstance(self.traffic, str) else self.traffic

    @property
    def traffic_name(self) -> str:
        """The kind of traffic that all users have, or else "mixed"."""
        return self.traffic if isinstance(self.traffic, str) else "mixed"

    @property
    def measures_blocks(self) -> bool:
        """Whether an answer comes with its block's SINR."""
        return self.is_uplink or "block_sinr" in self.observe

    @property
    def is_uplink(self) -> bool:
        """Whether the UE sends."""
        return self.direction == "uplink"

    @property
    def slot_ms(self) -> float:
        """The length of a slot."""
        return 15 / self.scs_khz

    @property
    def report_period_ms(self) -> float:
        """From one CSI report to the next or, on the uplink, one sounding."""
        return self.srs_period_ms if self.is_uplink else self.csi_period_ms

    @property
    def csi_period_slots(self) -> int:
        """The time between two reports or soundings, in slots."""
        return round(self.report_period_ms / self.slot_ms)

    @property
    def schemes(self) -> dict[int, Scheme]:
        """The MCS table in force."""
        return mcs_schemes(self.mcs_table, self.transform_precoding)

    @property
    def mcs_of_cqi(self) -> dict[int, int]:
        """The MCS with which each CQI is sent."""
        return mcs_of_cqi(self.mcs_table, self.transform_precoding)

    def width(self, most_prbs: int) -> int:
        """Return the most PRBs, up to those, that a grant may have."""
        return spread_width(most_prbs) if self.transform_precoding else most_prbs

    @property
    def n_cells(self) -> int:
        """Those that are played."""
        return SECTORS * self.n_sites if self.n_sites else 1

    @property
    def n_users(self) -> int:
        """Those of all cells together, at any one time."""
        return self.n_ues * self.n_cells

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
        return 1 + bool(self.special_slot_symbols and "S" in self.tdd_pattern and not self.is_uplink)

    def pdsch(self, kind: int = FULL_SLOT) -> range:
        """Return the symbols of the PDSCH in a kind of slot or, on the uplink, those of the PUSCH."""
        if self.is_uplink:
            return slot.pusch_symbols(self.n_symbols)
        return slot.pdsch_symbols(self.n_symbols, self.special_slot_symbols if kind == SPECIAL_SLOT else 14)

    def pilots(self, kind: int = FULL_SLOT) -> tuple[int, ...]:
        """Return the DM-RS symbols of the Wiener estimator in a kind of slot."""
        return slot.pilot_symbols(self.pdsch(kind), self.dmrs_symbols)

    def has_both_combs(self, rank: int) -> bool:
        """Return whether pilots take their whole symbols, and are 3 dB up for it."""
        is_shared = self.channel_estimation == "wiener" and self.dmrs_re_per_prb == 6 * self.dmrs_symbols
        return rank > 2 or (self.is_uplink and not is_shared)

    def data_res_by_symbol(self, rank: int, kind: int = FULL_SLOT) -> list[int]:
        """Return the resource elements of a PRB that those pilots leave for data in each symbol."""
        return slot.data_res_by_symbol(self.pdsch(kind), self.pilots(kind), self.has_both_combs(rank))

    def data_res(self, rank: int, kind: int = FULL_SLOT) -> int:
        """Return the resource elements of a PRB that carry data in a kind of slot."""
        if self.channel_estimation == "wiener":
            return sum(self.data_res_by_symbol(rank, kind))
        return 12 * len(self.pdsch(kind)) - self.dmrs_re_per_prb

    @property
    def data_re_per_prb(self) -> int:
        """The resource elements of a PRB and full slot that carry data, at rank 1."""
        return self.data_res(1)

    @property
    def soft_buffer_bits(self) -> float:
        """What the UE keeps of one block. It supports as many layers as it has antennas. A gNB keeps all."""
        if self.is_uplink:
            return np.inf
        return soft_buffer_bits([*self.schemes.values()], carrier_prbs=self.n_prb, max_layers=self.n_rx)

    def codebook(self, rank: int) -> Codebook:
        """Return the allowed precoders of a rank."""
        if self.is_uplink:
            return uplink_codebook(self.n_tx, rank, self.codebook_subset, self.transform_precoding)
        return codebook(self.n_tx, rank, self.codebook_subset, self.panel_size)

    @property
    def ranks(self) -> tuple[int, ...]:
        """The ranks that the antennas, `allowed_ranks` and the codebook subset allow."""
        possible = range(1, min(self.n_tx, self.n_rx, 1 if self.transform_precoding else 4) + 1)
        allowed = [rank for rank in possible if self.allowed_ranks is None or rank in self.allowed_ranks]
        return tuple(rank for rank in allowed if len(self.codebook(rank).matrices))

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        self._take_doppler_from_speed()
        self._take_defaults_from_others()
        check_direction(self)
        self._check_timing()
        self._check_symbols()
        self._check_antennas()
        self._check_log()
        self._check_network()
        self._check_feedback()
        return self

    def _check_network(self) -> None:
        """Refuse the fields that a network or sessions settle themselves."""
        of_one_user = {"direction": "downlink", "trace": None, "channel_array": None, "switches": 0}
        needed = {"traffic": of_one_user} if self.traffic == "sessions" else {}
        if self.n_sites:
            needed["n_sites"] = of_one_user | {"interferers": 0, "precoder": "reported"}
        for cause, values in needed.items():
            for name, value in values.items():
                if getattr(self, name) != value:
                    raise ValueError(
                        f"{cause}={getattr(self, cause)!r} needs {name}={value!r}, got {name}={getattr(self, name)!r}"
                    )

    def _check_feedback(self) -> None:
        if self.feedback_disabled_processes > self.harq_processes:
            raise ValueError(
                f"feedback_disabled_processes must be a number of processes up to harq_processes={self.harq_processes},"
                f" got {self.feedback_disabled_processes}"
            )
        if self.is_uplink and "subbands" in self.observe:
            raise ValueError(
                "observe has 'subbands', which a UE reports of the downlink; with direction='uplink', observe 'channel'"
            )

    def _take_defaults_from_others(self) -> None:
        def by_default(name: str, value: Any) -> None:
            if name not in self.model_fields_set:
                object.__setattr__(self, name, value)

        if self.is_uplink:
            take_uplink_defaults(self, by_default)
        if self.profile in FIXED_PROFILES:
            by_default("delay_spread_ns", float(self.profiles[0][4:]))
        has_own_overhead = self.dmrs_re_per_prb != Receiver().dmrs_re_per_prb
        is_plain = self.profiles == ("AWGN",) or self.channel_array or has_own_overhead
        if is_plain and self.dmrs_symbols == Receiver().dmrs_symbols:
            by_default("channel_estimation", "fixed")
        if self.channel_estimation == "wiener":
            by_default("dmrs_symbols", len(self.pilots()))
        if self.is_uplink:
            by_default("dmrs_re_per_prb", 12 * self.dmrs_symbols)
        elif "U" in self.tdd_pattern and "harq_delay_slots" not in self.model_fields_set:
            by_default("gnb_processing_slots", 1)
            by_default("harq_delay_slots", slot.least_k1_slots(self.scs_khz) + 1 + self.gnb_processing_slots)

    def _take_doppler_from_speed(self) -> None:
        if self.speed_kmh is None:
            return
        ends_hz = (np.array(self.speed_kmh) * self.carrier_ghz * _HZ_PER_KMH_GHZ).tolist()
        doppler_hz = tuple(ends_hz) if isinstance(ends_hz, list) else ends_hz
        if "doppler_hz" in self.model_fields_set and self.doppler_hz != doppler_hz:
            raise ValueError(
                f"speed_kmh={self.speed_kmh!r} (km/h) sets the Doppler, and so does doppler_hz={self.doppler_hz!r}"
                " (hertz); give one"
            )
        if np.max(doppler_hz) > MAX_DOPPLER_HZ:
            raise ValueError(
                f"speed_kmh must be km/h up to {MAX_DOPPLER_HZ / self.carrier_ghz / _HZ_PER_KMH_GHZ:.0f}"
                f" at carrier_ghz={self.carrier_ghz:g}, which is {MAX_DOPPLER_HZ} Hz of Doppler,"
                f" got {self.speed_kmh!r}"
            )
        object.__setattr__(self, "doppler_hz", doppler_hz)

    def _check_timing(self) -> None:
        slots = self.report_period_ms / self.slot_ms
        name = "srs_period_ms" if self.is_uplink else "csi_period_ms"
        if abs(slots - round(slots)) > 1e-9 or not 1 <= slots <= _MAX_PERIOD_SLOTS:
            raise ValueError(
                f"{name} must be 1 to {_MAX_PERIOD_SLOTS} whole slots of {self.slot_ms:g} ms,"
                f" got {self.report_period_ms:g}"
            )
        if self.gnb_processing_slots >= self.harq_delay_slots:
            raise ValueError(
                f"gnb_processing_slots must be fewer slots than harq_delay_slots={self.harq_delay_slots}, of which it"
                f" is a part, got {self.gnb_processing_slots}"
            )
        if self.is_uplink and self.tdd_pattern == "U":  # An uplink band of FDD.
            return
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
        n_bits = count_precoders(self.n_tx) if self.is_uplink else subset_bits(self.n_tx, self.panel_size)
        subset = self.codebook_subset
        if subset is not None and (len(subset) != n_bits or not self.ranks):
            raise ValueError(
                f"codebook_subset must have {n_bits} bits for n_tx={self.n_tx}"
                f" and allow a precoder for n_rx={self.n_rx}, got {subset!r}"
            )
        if not self.ranks:
            raise ValueError(
                f"allowed_ranks must hold a number of layers that n_tx={self.n_tx} and n_rx={self.n_rx} can carry,"
                f" got {self.allowed_ranks!r}"
            )

    def _check_log(self) -> None:
        if self.trace_step_ms and self.trace_time_unit:
            raise ValueError(
                f"trace_step_ms={self.trace_step_ms:g} ignores the log's times, and"
                f" trace_time_unit={self.trace_time_unit!r} reads them; give one of the two"
            )
        if self.snr_db is None and self.trace is None and self.p0_dbm is None and not self.n_sites:
            raise ValueError("this scenario needs trace= (the path of a log file) or snr_db= (dB), got neither")


class UnknownFieldError(TypeError, ValueError):
    """Also a TypeError, in Python's own words: by those, libraries such as TorchRL find which keywords an env takes."""


def build_scenario(fields: GivenFields) -> Scenario:
    """Check users' fields; a mistake raises a ValueError that names the field, its unit and the value."""
    known = Scenario.model_fields
    fields = plain(fields)

    def complaint(name: str) -> str:
        return f"{name} must be {known[name].description}, got {fields[name]!r}"

    for name, value in fields.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the fields are {', '.join(known)}"
            raise UnknownFieldError(
                f"unknown scenario field {name!r} (got an unexpected keyword argument {name!r} of {value!r}); {hint}"
            )
        if isinstance(value, bool) and known[name].annotation is not bool:
            raise ValueError(complaint(name))
    try:
        return Scenario(**fields)
    except ValidationError as error:
        found = (complaint(str(e["loc"][0])) if e["loc"] else str(e["ctx"]["error"]) for e in error.errors())
        raise ValueError("; ".join(dict.fromkeys(found))) from None
