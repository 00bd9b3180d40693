"""Fields that a user gave but that would have no effect, and links on which the simple receiver is too kind."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lighttune_gym.config.fields import Needs, Only
from lighttune_gym.config.scenario import Scenario, warn
from lighttune_gym.config.subjects import Interference, Snr
from lighttune_gym.hints import GivenFields
from lighttune_gym.nr.propagation import FIXED_PROFILES, delay_profile
from lighttune_gym.nr.slot import CYCLIC_PREFIX

__all__ = ["OF_AN_EPISODE", "IdleFieldError"]

# Past these, the error between two pilots reaches the EVM floor, and late taps leave the cyclic prefix.
_CREDIBLE_DOPPLER = 0.008  # of the subcarrier spacing
_CREDIBLE_SPREAD = 0.25  # of the cyclic prefix
OF_AN_EPISODE = {*Snr.model_fields, *Interference.model_fields, "csi_bias_db", "path_loss_db", "switches"}
OF_AN_EPISODE |= {"profile", "delay_spread_ns", "doppler_hz", "speed_kmh", "pedestrian_share", "correlation"}


class IdleFieldError(ValueError):
    """A field would have no effect."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def refuse_idle(scenario: Scenario, family: str, given: Mapping[str, Any], preset: GivenFields) -> None:
    """Refuse a field of the user's own that would have no effect. Its default and the id's own value are taken."""
    if given.keys() >= Scenario.model_fields.keys():  # A scenario's dump.
        return
    if scenario.profile in FIXED_PROFILES and scenario.delay_spread_ns != (fixed_ns := int(scenario.profile[4:])):
        raise IdleFieldError(
            f"delay_spread_ns is fixed at {fixed_ns} nanoseconds by profile {scenario.profile!r},"
            f" got {given['delay_spread_ns']!r}; the profiles 'TDL-A' to 'TDL-E' scale",
            "delay_spread_ns",
        )
    for name, value in given.items():
        stated = Scenario.model_fields[name]
        is_fixed_spread = name == "delay_spread_ns" and scenario.profile in FIXED_PROFILES
        if is_fixed_spread or getattr(scenario, name) in (stated.default, preset.get(name, stated.default)):
            continue
        for rule in stated.metadata:
            if isinstance(rule, Only) and family not in rule.families:
                raise IdleFieldError(f"{name} is a field of the {rule.ids} ids alone, got {value!r} for another", name)
            if isinstance(rule, Needs) and not rule.holds(scenario):
                raise IdleFieldError(f"{name} needs {rule.what}, got {value!r} where it has no effect", name)


def check_cell(scenario: Scenario) -> None:
    """Refuse what a cell cannot play."""
    if scenario.budget_ms and scenario.budget_ms >= scenario.episode_ms:
        raise ValueError(
            f"episode_ms must be milliseconds above budget_ms={scenario.budget_ms:g}, got {scenario.episode_ms:g}"
        )
    if len(scenario.traffics) not in (1, scenario.n_ues):
        raise ValueError(f"traffic must list one kind for each of n_ues={scenario.n_ues} users, got {scenario.traffic}")
    if "trace" in scenario.traffics and not scenario.traffic_trace:
        raise ValueError("traffic='trace' needs traffic_trace, the path of a table of packets or a DataFrame, got none")


def check_variant(scenario: Scenario, variant: Scenario) -> None:
    """Refuse a scenario that differs from another in more than the fields of an episode's channel."""
    for name in Scenario.model_fields.keys() - OF_AN_EPISODE:
        if getattr(variant, name) != getattr(scenario, name):
            raise ValueError(f"a variant must keep {name}={getattr(scenario, name)!r}, got {getattr(variant, name)!r}")


def check_observed(scenario: Scenario, family: str) -> None:
    """Refuse what the agent's end of the link cannot know."""
    if "channel" in scenario.observe and family != "ue" and not scenario.is_uplink:
        raise ValueError(
            "observe has 'channel', which on the downlink only the UE knows; take a LinkAdapt id, or"
            " direction='uplink', or observe 'subbands'"
        )


def check_fixed_receiver(scenario: Scenario, was_chosen: bool) -> None:
    """Where a fixed estimation loss is not credible, refuse it as a default, and warn one who chose it."""
    if scenario.channel_estimation == "wiener" or scenario.ideal_receiver or scenario.profiles == ("AWGN",):
        return
    doppler_hz = float(np.max(scenario.doppler_hz))
    given_ns = float(np.max(scenario.delay_spread_ns))
    spread_ns = max(delay_profile(profile, given_ns).spread_ns for profile in scenario.profiles)
    for what, value, limit in (
        ("a Doppler of {:.0f} Hz", doppler_hz, _CREDIBLE_DOPPLER * scenario.scs_khz * 1e3),
        ("a delay spread of {:.0f} ns", spread_ns, _CREDIBLE_SPREAD * CYCLIC_PREFIX / scenario.scs_khz * 1e6),
    ):
        if value > limit:
            doubt = (
                f"at {what.format(value)} and {scenario.scs_khz} kHz, a real receiver loses more than the fixed"
                " 1.25 dB; give channel_estimation='wiener'"
            )
            if not was_chosen:
                raise ValueError(f"{doubt}, with dmrs_symbols for its pilots, or 'fixed' to play it all the same")
            warn(doubt)
