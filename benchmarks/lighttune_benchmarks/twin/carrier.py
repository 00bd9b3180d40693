"""What is not searched for: the carrier, which the user or the log tells, and the traffic, which is counted."""

from typing import Any

import numpy as np

from lighttune_benchmarks.suites.suite import base_of
from lighttune_benchmarks.twin.evidence import Evidence
from lighttune_benchmarks.twin.summary import efficiencies
from lighttune_gym import Scenario, scenario_of
from lighttune_gym.config.plausibility import OF_AN_EPISODE
from lighttune_gym.config.scenario import build_scenario
from lighttune_gym.config.subjects import Cell, Log, Network
from lighttune_gym.hints import Fields

PLAIN_ENV = "LinkAdaptSlot-TDLB50-v0"
_USUAL_PRBS = {15: 52, 30: 106, 60: 132, 120: 132}
_REPORT_PERIODS_MS = (160, 80, 40, 20, 10, 5)
_PATTERN_SLOTS = (5, 10, 20)
_NOT_OF_THE_CARRIER = {*OF_AN_EPISODE, *Cell.model_fields, *Network.model_fields, *Log.model_fields}
_NOT_OF_THE_CARRIER |= {"episode_steps", "gnb_outer_loop", "channel_array", "channel_array_axes"}
_NOT_OF_THE_CARRIER -= {"correlation", "profile", "inr_spread_db"}  # The search starts from the carrier's own.
_FULL_SHARE = 0.8  # of the widest grant, and of the blocks that have one, on a link whose queue never ends


def _mode(values: np.ndarray) -> int:
    return int(np.bincount(values).argmax())


def _within_links(blocks: np.ndarray, name: str) -> np.ndarray:
    """Return for each block but the first whether a field differs from that of its link's block before."""
    return (np.diff(blocks[name]) != 0) & (np.diff(blocks["link"]) == 0)


def _tdd_pattern(evidence: Evidence) -> str:
    """Tell it by the slots that the busiest link never uses. A special slot cannot be told from a downlink one."""
    slots = evidence.blocks["slot"][evidence.blocks["link"] == _mode(evidence.blocks["link"])]
    for n_slots in _PATTERN_SLOTS:
        counts = np.bincount(slots % n_slots, minlength=n_slots)
        is_used = counts > 0.02 * counts.max()
        if len(slots) >= 20 * n_slots and not is_used.all():
            return "".join("D" if used == (evidence.direction == "downlink") else "U" for used in is_used)
    return "D"


def _report_period_ms(evidence: Evidence) -> float | None:
    """Return the longest usual period at one point of which most reports change, if there is one."""
    blocks = evidence.blocks
    is_change = _within_links(blocks, "cqi") | _within_links(blocks, "ri")
    if not evidence.known.cqi:  # An outer loop moves by one MCS at a time, and a report by more.
        is_change |= _within_links(blocks, "mcs") & (np.abs(np.diff(blocks["mcs"])) > 1)
    slots, links = blocks["slot"][1:][is_change], blocks["link"][1:][is_change]
    for period_ms in _REPORT_PERIODS_MS if len(slots) >= 20 else ():
        turns = np.exp(2j * np.pi * slots * (15 / evidence.scs_khz) / period_ms)
        by_link = np.bincount(links, turns.real) + 1j * np.bincount(links, turns.imag)
        if np.abs(by_link).sum() > 0.7 * len(slots) + np.sqrt(np.bincount(links)).sum():
            return float(period_ms)
    return None


def _guessed(evidence: Evidence) -> Fields:
    """Return the carrier of a log for which the user names none."""
    is_uplink = evidence.direction == "uplink"
    most_layers = int(evidence.blocks["rank"].max())
    n_antennas = 4 if most_layers > 2 else 2
    fields: Fields = {"n_prb": _USUAL_PRBS[evidence.scs_khz], "tdd_pattern": _tdd_pattern(evidence)}
    fields |= {"n_tx": 1 if is_uplink and most_layers == 1 else n_antennas, "n_rx": n_antennas}
    fields |= {"allowed_ranks": 1} if most_layers == 1 and not is_uplink else {}
    period_ms = _report_period_ms(evidence) or (40.0 if is_uplink else 20.0)
    return fields | {"srs_period_ms" if is_uplink else "csi_period_ms": period_ms}


def _told(evidence: Evidence, has_power_control: bool) -> Fields:
    """Return what the log itself says of its carrier."""
    blocks = evidence.blocks
    fields: Fields = {
        "direction": evidence.direction,
        "scs_khz": evidence.scs_khz,
        "mcs_table": _mode(blocks["mcs_table"]),
    }
    if evidence.known.prbs and not has_power_control:
        fields["n_prb"] = int(blocks["prbs"].max())
    return fields if evidence.known.rank else fields | {"allowed_ranks": 1}


def _check_could_have_sent(scenario: Scenario, evidence: Evidence) -> None:
    blocks = evidence.blocks
    if (most_layers := blocks["rank"].max()) > scenario.ranks[-1]:
        raise ValueError(
            f"log {evidence.name} has blocks of {most_layers} layers, and the carrier allows {scenario.ranks[-1]};"
            " give another env, or set n_tx and n_rx"
        )
    if (widest := blocks["prbs"].max()) > scenario.n_prb:
        raise ValueError(f"n_prb must be at least the {widest} PRBs of the log's widest grant, got {scenario.n_prb}")


def _has_full_buffer(evidence: Evidence) -> bool:
    """Without its grants' widths, a log's packets cannot be counted, and its blocks are taken to follow each other."""
    blocks = evidence.blocks[evidence.blocks["prbs"] > 0]
    if not evidence.known.prbs:
        return not evidence.has_sessions
    widest = np.zeros(blocks["link"].max() + 1)
    np.maximum.at(widest, blocks["link"], blocks["prbs"])
    is_wide = blocks["prbs"] >= _FULL_SHARE * widest[blocks["link"]]
    return bool(is_wide.mean() >= _FULL_SHARE and not evidence.has_sessions)


def _least_grant_prbs(blocks: np.ndarray) -> int:
    """Return the width of the narrowest grants, if they are common and have a far lower MCS than the others."""
    narrowest = int(np.quantile(blocks["prbs"], 0.1))
    is_narrow = blocks["prbs"] <= narrowest
    if is_narrow.all() or blocks["mcs"][is_narrow].mean() > blocks["mcs"][~is_narrow].mean() - 4:
        return 0
    return narrowest


def _traffic(evidence: Evidence, scenario: Scenario) -> Fields:
    """Count a log's packets. One ends with the first block that leaves some of the band free, or before a pause."""
    blocks = evidence.blocks[evidence.blocks["prbs"] > 0]
    fields: Fields = {"n_ues": 1, "least_grant_prbs": _least_grant_prbs(blocks) if len(blocks) else 0}
    if evidence.has_sessions and not scenario.is_uplink:
        return fields | {"traffic": "sessions", "session_gap_ms": 1.0}
    if not len(blocks):
        return {}
    gaps_ms = np.where(np.diff(blocks["link"]), 0, np.diff(blocks["slot"])) * scenario.slot_ms
    is_last = (blocks["prbs"][:-1] < 0.7 * np.quantile(blocks["prbs"], 0.9)) | (gaps_ms > 10)
    sizes_bytes = efficiencies(blocks, "mcs", scenario) * blocks["rank"] * blocks["prbs"] * scenario.data_re_per_prb / 8
    packets_bytes = np.bincount(np.r_[0, is_last.cumsum()], sizes_bytes)
    # The log shows when packets were sent, so their wait for a buffer report is in it already.
    fields |= {"buffer_report_ms": scenario.slot_ms} if scenario.is_uplink else {}
    return fields | {
        "traffic": "ftp",
        "file_bytes": max(round(packets_bytes.mean()), 1),
        "file_spread": round(min(float(np.log(packets_bytes).std()), 3.0), 2),
        "files_per_s": float(f"{1e3 * len(packets_bytes) / np.minimum(gaps_ms, 1000).sum():.3g}"),
    }


def carrier_of(evidence: Evidence, env: str | None, held: Fields) -> Fields:
    """Return all the fields that a twin's links share. The user's come first, then the log's, and then the env's."""
    of_env = fields_of_env(env)
    has_power_control = (of_env | held).get("p0_dbm") is not None
    fields = (of_env if env else of_env | _guessed(evidence)) | _told(evidence, has_power_control) | held
    if not env and fields["direction"] == "uplink":
        fields.pop("csi_period_ms")
    scenario = build_scenario(fields | ({"path_loss_db": 100.0} if has_power_control else {}))
    _check_could_have_sent(scenario, evidence)
    if "traffic" in held:
        return {"n_ues": 1} | fields
    return fields if _has_full_buffer(evidence) else _traffic(evidence, scenario) | fields


def fields_of_env(env: str | None) -> dict[str, Any]:
    """Return those that an env gives to the carrier."""
    env_id, env_fields = base_of(env or PLAIN_ENV)
    scenario, _ = scenario_of(env_id, **env_fields)
    return {name: getattr(scenario, name) for name in sorted(scenario.model_fields_set - _NOT_OF_THE_CARRIER)}
