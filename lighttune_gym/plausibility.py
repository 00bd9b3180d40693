"""Fields that a user gave but that would have no effect, and links on which the simple receiver is too kind."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lighttune_gym.nr.propagation import CDL_PROFILES, FIXED_PROFILES, delay_profile
from lighttune_gym.nr.slot import CYCLIC_PREFIX
from lighttune_gym.scenario import TRAFFICS, Scenario, warn

# Past these, inter-carrier interference caps the SINR at about 32 dB, and late taps leave the cyclic prefix.
_CREDIBLE_DOPPLER = 0.02  # of the subcarrier spacing
_CREDIBLE_SPREAD = 0.25  # of the cyclic prefix
# name: the kinds of traffic with which it matters
_CELL_FIELDS = {
    **dict.fromkeys(("n_ues", "episode_ms", "scheduler", "fairness_ms", "traffic", "rlc_delay_ms"), TRAFFICS),
    **dict.fromkeys(("file_bytes", "files_per_s"), ("ftp",)),
    **dict.fromkeys(("xr_mbps", "xr_fps"), ("xr",)),
    **dict.fromkeys(("budget_ms", "queue_packets"), ("ftp", "xr")),
}


def _profiles(scenario: Scenario) -> tuple[str, ...]:
    return (scenario.profile,) if isinstance(scenario.profile, str) else scenario.profile


def check_given(scenario: Scenario, fields: Mapping[str, Any]) -> None:
    """Refuse a field of the user's own that another one overrules."""
    if scenario.profile in FIXED_PROFILES and "delay_spread_ns" in fields:
        fixed_ns = int(scenario.profile[4:])
        if scenario.delay_spread_ns != fixed_ns:
            raise ValueError(
                f"delay_spread_ns is fixed at {fixed_ns} nanoseconds by profile {scenario.profile!r},"
                f" got {fields['delay_spread_ns']!r}; the profiles 'TDL-A' to 'TDL-E' scale"
            )
    if "correlation" in fields and scenario.correlation != "low" and {*_profiles(scenario)} <= {*CDL_PROFILES}:
        raise ValueError(
            f"correlation is for TDL profiles, and {scenario.profile!r} has that of its rays;"
            f" got {fields['correlation']!r}"
        )
    overheads = [per_symbol * scenario.dmrs_symbols for per_symbol in (6, 12)]
    if scenario.channel_estimation == "wiener" and fields.get("dmrs_re_per_prb", overheads[0]) not in overheads:
        raise ValueError(
            f"dmrs_re_per_prb is {overheads[0]} resource elements ({overheads[1]} from rank 3) with channel_estimation="
            f"'wiener' and dmrs_symbols={scenario.dmrs_symbols}, got {fields['dmrs_re_per_prb']!r}; give dmrs_symbols"
        )


def check_cell(scenario: Scenario, fields: Mapping[str, Any], is_cell: bool) -> None:
    """Refuse a cell's field of the user's own that would have no effect. Its default is always taken."""
    for name, traffics in _CELL_FIELDS.items():
        if name not in fields or getattr(scenario, name) == Scenario.model_fields[name].default:
            continue
        if not is_cell:
            raise ValueError(
                f"{name} is a field of the LinkAdaptCell ids alone, got {fields[name]!r} for a single link"
            )
        if scenario.traffic not in traffics:
            raise ValueError(
                f"{name} needs traffic={' or '.join(map(repr, traffics))},"
                f" got {fields[name]!r} with traffic={scenario.traffic!r}"
            )
    if is_cell and scenario.budget_ms and scenario.budget_ms >= scenario.episode_ms:
        raise ValueError(
            f"episode_ms must be milliseconds above budget_ms={scenario.budget_ms:g}, got {scenario.episode_ms:g}"
        )


def doubt_fixed_receiver(scenario: Scenario) -> None:
    """Warn where a fixed estimation loss is no longer credible."""
    if scenario.channel_estimation == "wiener" or scenario.ideal_receiver or scenario.profile == "AWGN":
        return
    doppler_hz, given_ns = float(np.max(scenario.doppler_hz)), float(np.max(scenario.delay_spread_ns))
    spread_ns = max(delay_profile(profile, given_ns).spread_ns for profile in _profiles(scenario))
    for what, value, limit in (
        ("a Doppler of {:.0f} Hz", doppler_hz, _CREDIBLE_DOPPLER * scenario.scs_khz * 1e3),
        ("a delay spread of {:.0f} ns", spread_ns, _CREDIBLE_SPREAD * CYCLIC_PREFIX / scenario.scs_khz * 1e6),
    ):
        if value > limit:
            warn(
                f"at {what.format(value)} and {scenario.scs_khz} kHz, a real receiver loses more than the fixed"
                " 1.25 dB; give channel_estimation='wiener'"
            )
