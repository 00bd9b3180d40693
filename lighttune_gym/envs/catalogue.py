"""The registered scenarios. `-v0` freezes every value here and every default of `Scenario`."""

import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym

from lighttune_gym.hints import Fields, GivenFields

__all__ = ["GNB_PRESETS"]

if TYPE_CHECKING:
    from lighttune_gym.config.scenario import Scenario


def _steady(profile: str, delay_spread_ns: float, doppler_hz: float, **more: Any) -> Fields:
    return {"profile": profile, "delay_spread_ns": delay_spread_ns, "doppler_hz": doppler_hz, **more}


_ANY_CHANNEL = {
    "profile": ("TDL-A", "TDL-B", "TDL-C"),
    "delay_spread_ns": (10.0, 300.0),
    "doppler_hz": (5.0, 100.0),
    "correlation": ("low", "medium", "medium_a", "high"),
}
# A commercial cell: estimated channels, a receiver that rejects interference, and control channels that can fail.
_MODEM: Fields = {
    "channel_estimation": "wiener",
    "receiver": "irc",
    "csi_period_ms": 20.0,
    "gnb_outer_loop": True,
}
_MODEM |= dict.fromkeys(("grant_miss_rate", "ack_miss_rate", "nack_to_ack_rate"), "sinr")
_MID_BAND = _MODEM | {"tdd_pattern": "DDDSU", "special_slot_symbols": 10, "n_tx": 32, "snr_db": (-10.0, 20.0)}
_LOW_BAND = _MODEM | {"scs_khz": 15, "mcs_table": 1}


def _moving(profile: str, delay_spread_ns: Any, speed_kmh: Any, **more: Any) -> Fields:
    return {"profile": profile, "delay_spread_ns": delay_spread_ns, "speed_kmh": speed_kmh, **more}


PRESETS: dict[str, dict[str, Any]] = {
    "TDLA10": _steady("TDL-A", 10, 20),
    "TDLA30": _steady("TDL-A", 30, 10, snr_db=(0.0, 12.0)),
    "TDLB50": _steady("TDL-B", 50, 30),
    "TDLB200": _steady("TDL-B", 200, 50),
    "TDLC200": _steady("TDL-C", 200, 50),
    "Switch": _ANY_CHANNEL | {"switches": 3},
    "Drive": _steady("TDL-B", 100, 50, path_loss_swing_db=15.0, shadowing_db=4.0, blockages=2),
    "Interference": _steady("TDL-B", 50, 30, interference_db=8.0),
    "Mismatch": _steady("TDL-B", 50, 30, csi_bias_db=(3.0, 6.0)),
    "HighSpeed": _steady("TDL-B", 100, 400),
    "LineOfSight": _steady("TDL-D", 30, 30),
    "TDD": _steady("TDL-B", 50, 30, tdd_pattern="DDDSU"),
    "Random": _ANY_CHANNEL
    | {
        "profile": ("TDL-A", "TDL-B", "TDL-C", "TDL-D"),
        "doppler_hz": (5.0, 400.0),
        # Low correlation is the common case, so it is drawn half of the time.
        "correlation": ("low", "low", "low", "medium", "medium_a", "high"),
        "csi_bias_db": (-3.0, 3.0),
    },
    "Walk": _MID_BAND | _moving("CDL-C", 100, 3.0, dmrs_symbols=1, interferers=1, interferer_load=0.3),
    "City": _MID_BAND | _moving("CDL-C", 300, 30.0, interferers=2, interferer_load=0.5),
    "Highway": _MID_BAND | _moving("CDL-D", 100, 120.0),
    "RedCap": _LOW_BAND
    | _moving("TDL-C", 300, (3.0, 60.0), carrier_ghz=2.1, n_prb=106, snr_db=(0.0, 25.0))
    | {"correlation": "xp_medium", "n_rx": 1, "interferers": 1, "interferer_load": 0.5},
    "CellEdge": _LOW_BAND
    | _moving("TDL-B", 1000, (3.0, 100.0), carrier_ghz=0.7, n_prb=52, snr_db=(-3.0, 12.0))
    | {"correlation": "xp_high", "n_tx": 2, "n_rx": 2, "interferers": 2, "interferer_load": 0.7},
    "Trace": {"profile": "AWGN", "n_tx": 1, "n_rx": 1, "snr_db": None},
    # linkgym's default scenario.
    "Siso": _steady("TDL-A", 100, 175, n_tx=1, n_rx=1, snr_db=(5.0, 20.0), episode_steps=1000)
    | {"n_prb": 52, "mcs_table": 1, "channel_estimation": "fixed", "dmrs_re_per_prb": 0, "ideal_receiver": True}
    | {"csi_period_ms": 0.5, "csi_delay_slots": 1, "csi_quantized": False, "csi_noise": False}
    | {"csi_wideband_mean": True, "harq_processes": 1, "harq_delay_slots": 1, "max_transmissions": 1},
}
# Each interferer is another cell, which gives each slot to another of its users.
_UPLINK: Fields = {"direction": "uplink", "receiver": "irc", "n_tx": 2, "tdd_pattern": "DDDSU"}
_SHORT_BLOCKS: Fields = {"n_tx": 1, "n_prb": 51, "n_symbols": 4, "dmrs_symbols": 1, "mcs_table": 3}
_SHORT_BLOCKS |= {"max_transmissions": 1, "csi_delay_slots": 4, "harq_delay_slots": 4, "receiver": "irc"}
GNB_PRESETS: dict[str, dict[str, Any]] = {
    "UplinkWalk": _UPLINK | _moving("TDL-C", 100, 3.0, snr_db=(0.0, 20.0), interferers=2, interferer_load=0.3),
    "UplinkCity": _UPLINK
    | _moving("TDL-C", 300, 30.0, interferers=4, interferer_load=0.5)
    | {"p0_dbm": -75.0, "alpha": 0.8, "path_loss_db": "uma"},
    # With OpenAirInterface's power control, these path losses leave 50 to 2 PRBs.
    "UplinkEdge": _UPLINK
    | _moving("TDL-C", 300, (3.0, 60.0), carrier_ghz=1.8, interferers=2, interferer_load=0.5, inr_db=(-5.0, 5.0))
    | {"tdd_pattern": "D", "scs_khz": 15, "n_prb": 106, "n_tx": 1, "n_rx": 2, "mcs_table": 1}
    | {"transform_precoding": True, "p0_dbm": -90.0, "path_loss_db": (122.0, 136.0)},
    "Factory": _SHORT_BLOCKS
    | _moving("TDL-A", (20.0, 100.0), (3.0, 30.0), csi_period_ms=2.0, snr_db=(5.0, 20.0))
    | {"interferers": 4, "inr_db": (0.0, 12.0), "interferer_load": 0.2, "interference_burst_ms": 2.0},
    "Grid": _SHORT_BLOCKS
    | _moving("TDL-C", 300, 3.0, n_rx=2, csi_period_ms=10.0, snr_db=(8.0, 22.0))
    | {"interferers": 2, "inr_db": (-5.0, 10.0), "interferer_load": 0.5},
    "Vehicle": _SHORT_BLOCKS
    | _moving("TDL-C", (100.0, 300.0), (30.0, 90.0), csi_period_ms=5.0, snr_db=(3.0, 18.0))
    | {"interferers": 2, "inr_db": (-5.0, 5.0), "interferer_load": 0.3},
}
# TR 38.821: a geostationary relay and a handheld in the S band (study case 4). The round trip is 541.46 ms. Its link
# budget leaves 0 dB after margins of 5.2 dB. The fading, the reports' period and the processes are our choice.
GNB_PRESETS["Satellite"] = (
    _moving("TDL-D", 30, 3.0, carrier_ghz=2.0, snr_db=(0.0, 5.2), shadowing_db=2.0)
    | {"scs_khz": 15, "n_prb": 160, "n_tx": 1, "n_rx": 1, "mcs_table": 1, "csi_period_ms": 40.0}
    | {"csi_delay_slots": 542, "harq_delay_slots": 542, "harq_processes": 32, "feedback_disabled_processes": 24}
)
_OF_A_LONE_CELL = ("snr_db", "interferers", "interferer_load")
# TR 38.901's urban macro has 80 % of its users indoors, at 3 km/h.
_CELL_USERS = PRESETS["City"] | {"n_tx": 4, "snr_db": "uma", "pedestrian_share": 0.8}
_NETWORK_USERS = {name: value for name, value in _CELL_USERS.items() if name not in _OF_A_LONE_CELL} | {"n_sites": 3}
# The carrier is that of the log which the sessions follow: 10 MHz of FDD at 15 kHz, with 256QAM.
_SESSIONS: Fields = {"traffic": "sessions", "tdd_pattern": "D", "special_slot_symbols": 0, "scs_khz": 15, "n_prb": 52}
_SESSIONS |= {"carrier_ghz": 2.0, "n_tx": 2, "n_rx": 2, "csi_bias_db": (-3.0, 3.0)}
CELL_PRESETS: dict[str, dict[str, Any]] = {
    "FullBuffer": _CELL_USERS,
    "Ftp": _CELL_USERS | {"traffic": "ftp", "files_per_s": 3.0},
    "Xr": _CELL_USERS | {"traffic": "xr", "budget_ms": 10.0, "n_ues": 4},
    "UplinkFtp": GNB_PRESETS["UplinkCity"] | {"traffic": "ftp", "file_bytes": 100_000, "files_per_s": 1.5},
    "Sessions": _CELL_USERS | _SESSIONS | {"n_ues": 64},
    "NetworkFtp": _NETWORK_USERS | {"traffic": "ftp", "files_per_s": 2.0, "coordination": "all"},
    "NetworkSessions": _NETWORK_USERS | _SESSIONS | {"n_ues": 32, "download_share": 0.1, "files_per_s": 0.5},
    "NetworkXr": _NETWORK_USERS | {"traffic": "xr", "budget_ms": 10.0, "n_ues": 3, "coordination": "none"},
}


class _FamilyIds(NamedTuple):
    """A family's ids."""

    prefix: str
    presets: dict[str, dict[str, Any]]
    defaults: dict[str, Any]
    env_class: str = "LinkAdaptEnv"


_IDS_BY_FAMILY = {
    "ue": _FamilyIds("LinkAdapt", PRESETS, {}),
    "slot": _FamilyIds("LinkAdaptSlot", PRESETS | GNB_PRESETS, {"csi_period_ms": 10.0, "episode_steps": 20_000}),
    "cell": _FamilyIds("LinkAdaptCell", CELL_PRESETS, {"episode_steps": 10**9}, "LinkAdaptCellEnv"),
}
TABLE_FIELDS = ("trace", "traffic_trace")
_OF_FILES = (*TABLE_FIELDS, "traffic_trace_columns", "channel_array", "channel_array_axes")
_ARRAY_SNR_DB = 20.0
_OF_THE_DOWNLINK = ("grant_miss_rate", "ack_miss_rate", "nack_to_ack_rate", "harq_delay_slots", "dmrs_re_per_prb")
ENV_IDS = {
    f"{ids.prefix}-{preset}-v0": (family, preset)
    for family, ids in _IDS_BY_FAMILY.items()
    for preset in ids.presets
    if (family, preset) != ("ue", "Siso")
}


def register(env_id: str, **keywords: Any) -> None:
    """Register both forms of an env by string, so that importing the package compiles and loads nothing."""
    gym.register(
        env_id,
        entry_point=f"lighttune_gym.envs.env:{_IDS_BY_FAMILY[keywords['family']].env_class}",
        vector_entry_point="lighttune_gym.envs.vector:LinkAdaptVectorEnv",
        kwargs=keywords,
        # The env itself refuses a step before a reset, and the tests run Gymnasium's checker. These two wrappers would
        # add a sixth to a SISO step.
        order_enforce=False,
        disable_env_checker=True,
    )


def with_own_copies(fields: GivenFields) -> Fields:
    """Return the fields with each DataFrame, and a channel that is an array, turned into a scenario's own copy."""
    from lighttune_gym.config.fields import held

    copies = {name: held(value) for name, value in fields.items() if name == "channel_array"}
    pandas = sys.modules.get("pandas")
    for name in TABLE_FIELDS if pandas else ():
        if pandas and isinstance(fields.get(name), pandas.DataFrame | pandas.Series):
            from lighttune_gym.logs.frame import text_of

            copies[name] = text_of(fields[name])
    return {**fields, **copies}


def scenario_of(env_id: str, /, **fields: Any) -> tuple["Scenario", str]:
    """Return the scenario of a registered id, with the fields laid over it, and the name of its family."""
    keywords = dict(gym.registry[env_id].kwargs) if env_id in gym.registry else {}
    if "preset" not in keywords:
        raise ValueError(f"env_id must be a registered id such as 'LinkAdapt-TDLB50-v0', got {env_id!r}")
    family, preset = keywords.pop("family"), keywords.pop("preset")
    return resolve_scenario(family, preset, keywords | fields), family


def _overruled(fields: GivenFields, has_log: bool) -> list[str]:
    """Return the fields of a preset that give way to a user's other fields."""
    from lighttune_gym.nr.propagation import FIXED_PROFILES

    names = []
    if fields.get("speed_kmh") is not None or fields.get("doppler_hz") is not None:
        names += ["speed_kmh", "doppler_hz", "pedestrian_share"]
    if fields.get("n_sites"):
        names += _OF_A_LONE_CELL
    if fields.get("traffic", "sessions") != "sessions" or fields.get("traffic_trace"):
        names.append("download_share")
    if fields.get("traffic") == "full":
        names.append("budget_ms")
    if fields.get("profile") in list(FIXED_PROFILES):  # It may be a list, which a set cannot be asked for.
        names.append("delay_spread_ns")
    if fields.get("p0_dbm") is not None:
        names.append("snr_db")
    if has_log or fields.get("p0_dbm", 0) is None:
        names += ["p0_dbm", "path_loss_db"]
    if fields.get("direction") == "downlink":
        names += ["p0_dbm", "path_loss_db", "transform_precoding"]
    if fields.get("direction") == "uplink":
        names += _OF_THE_DOWNLINK
    return names


def _of_array(given: "Scenario", family: str, usual: Fields) -> Fields:
    """Return the defaults that follow from a channel array."""
    from lighttune_gym.channel.array import array_of
    from lighttune_gym.config.subjects import MAX_UES

    n_held, _, *sizes = array_of(given).shape
    found: Fields = dict(zip(("n_prb", "n_rx", "n_tx"), sizes, strict=True))
    if family == "cell" and n_held > 1:
        found |= {"n_ues": n_held} if n_held <= MAX_UES else {}
        # The array tells how the users differ, so they draw no SINR of their own.
        found |= {"snr_db": _ARRAY_SNR_DB} if usual.get("snr_db") == "uma" else {}
    return found


def _of_traffic(given: "Scenario", fields: GivenFields) -> Fields:
    """Return the defaults that follow from a list of traffics, or from a trace of packets."""
    found: Fields = {}
    if given.traffic_trace:
        from lighttune_gym.logs.packets import packets_of

        packets = packets_of(given)
        found = {"traffic": "trace"} | ({} if fields.get("n_sites") else {"n_ues": packets.n_users})
        found |= {"budget_ms": packets.longest_budget_ms} if packets.longest_budget_ms else {}
    listed = fields.get("traffic")
    listed = listed.split(",") if isinstance(listed, str) and "," in listed else listed
    return found | ({"n_ues": len(listed)} if isinstance(listed, list | tuple) and len(listed) > 1 else {})


def resolve_scenario(family: str, preset: str, fields: GivenFields, least_steps: int | None = None) -> "Scenario":
    """Lay a user's fields over a preset, and lengthen its episodes to so many steps."""
    from lighttune_gym.channel.array import check_array
    from lighttune_gym.config.fields import plain
    from lighttune_gym.config.plausibility import check_cell, check_fixed_receiver, check_observed, refuse_idle
    from lighttune_gym.config.scenario import build_scenario

    if family not in _IDS_BY_FAMILY or preset not in _IDS_BY_FAMILY[family].presets:
        raise ValueError(f"family and preset come from the env id, got {family!r} and {preset!r}")
    fields = plain(with_own_copies(fields))
    given = build_scenario({name: fields[name] for name in _OF_FILES if name in fields})
    overruled = _overruled(fields, bool(given.trace))
    if family == "ue" and fields.get("direction") == "uplink":
        raise ValueError("direction='uplink' needs a LinkAdaptSlot or LinkAdaptCell id, since the gNB decides there")
    usual = {name: value for name, value in _IDS_BY_FAMILY[family].presets[preset].items() if name not in overruled}
    implied = _of_array(given, family, usual) if given.channel_array else {}
    implied |= _of_traffic(given, fields) if family == "cell" else {}
    implied |= {"snr_db": None} if given.trace else {}
    scenario = build_scenario({**_IDS_BY_FAMILY[family].defaults, **usual, **implied, **fields})
    if least_steps and least_steps > scenario.episode_steps:
        return resolve_scenario(family, preset, fields | {"episode_steps": least_steps})
    if scenario.channel_array:
        check_array(scenario, scenario.n_ues if family == "cell" else 1)
    refuse_idle(scenario, family, fields, usual)
    check_observed(scenario, family)
    if family == "cell":
        check_cell(scenario)
    check_fixed_receiver(scenario, was_chosen="channel_estimation" in fields)
    return scenario
