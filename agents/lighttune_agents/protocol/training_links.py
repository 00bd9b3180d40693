"""The range of links on which broad learners are trained. Every value is drawn; no suite's scenario is used as such."""

import math
from typing import Any

import numpy as np

from lighttune_gym.hints import Fields


class _Draw:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def one_of(self, *values: Any) -> Any:
        return values[self._rng.integers(len(values))]

    def between(self, low: float, high: float) -> float:
        return float(self._rng.uniform(low, high))

    def log_between(self, low: float, high: float) -> float:
        return math.exp(self.between(math.log(low), math.log(high)))

    def happens(self, chance: float) -> bool:
        return self._rng.random() < chance


def _laboratory(draw: _Draw, family: str) -> Fields:
    """Vary `Random`."""
    periods_ms = (10, 10, 20, 40, 80, 80) if family == "ue" else (5, 10, 10, 10, 10, 20)
    fields: Fields = {"csi_period_ms": draw.one_of(*periods_ms), "tdd_pattern": draw.one_of(*"DDDDD", "DDDSU")}
    if draw.happens(0.25):
        fields |= {"n_tx": draw.one_of(1, 2, 4), "n_rx": draw.one_of(1, 2), "n_prb": draw.one_of(12, 24, 52, 106)}
        fields |= {"mcs_table": draw.one_of(1, 2), "scs_khz": draw.one_of(15, 30)}
        fields |= {"profile": draw.one_of("TDL-A", "TDL-B", "TDL-C", "TDL-D", "AWGN")}
    if draw.happens(0.15):
        fields |= {"interference_db": draw.between(3, 12), "interference_duty": draw.between(0.1, 0.5)}
        fields |= {"interference_burst_ms": draw.log_between(10, 60), "interference_seen": draw.between(0, 0.5)}
    return fields


def _fresh_reports(draw: _Draw) -> Fields:
    """A small link whose reports come often enough to predict its fading."""
    fields: Fields = {"n_tx": draw.one_of(1, 1, 1, 2), "n_rx": draw.one_of(1, 1, 1, 2), "snr_db": (0.0, 28.0)}
    fields |= {"n_prb": draw.one_of(24, 48, 64, 106), "mcs_table": draw.one_of(1, 1, 2)}
    fields |= {"doppler_hz": draw.between(10, 300), "delay_spread_ns": draw.log_between(30, 300)}
    fields |= {"csi_period_ms": draw.one_of(0.5, 0.5, 0.5, 1, 2), "csi_delay_slots": draw.one_of(1, 1, 1, 2, 4)}
    fields |= {"harq_delay_slots": draw.one_of(1, 2, 4, 8), "max_transmissions": draw.one_of(1, 4)}
    is_exact = draw.happens(0.7)
    fields |= {"csi_quantized": not is_exact, "csi_noise": not is_exact, "ideal_receiver": draw.happens(0.5)}
    return fields | {"csi_wideband_mean": draw.happens(0.5)}


def _modem(draw: _Draw, family: str) -> Fields:
    """A commercial link, in a mid or a low band."""
    fields: Fields = {"channel_estimation": "wiener"}
    fields |= {"dmrs_symbols": draw.one_of(1, 2, 2, 2, 3), "csi_period_ms": draw.one_of(10, 20, 20, 20, 40)}
    fields |= {"speed_kmh": draw.log_between(2, 160 if fields["dmrs_symbols"] > 1 else 30)}
    fields |= {"interferers": draw.one_of(0, 1, 1, 2, 2, 3), "gnb_outer_loop": family == "ue" and draw.happens(0.7)}
    if fields["interferers"]:
        fields |= {"interferer_load": draw.between(0.15, 0.85), "interference_burst_ms": draw.log_between(12, 50)}
        fields |= {"inr_db": (-2.0, draw.between(6, 14)), "receiver": draw.one_of("irc", "irc", "irc", "mmse")}
    miss_rate = draw.between(0, 0.015)
    rates = {"grant_miss_rate": miss_rate, "ack_miss_rate": miss_rate, "nack_to_ack_rate": miss_rate / 10}
    fields |= dict.fromkeys(rates, "sinr") if draw.happens(0.8) else rates
    if draw.happens(0.6):
        fields |= {"profile": draw.one_of(*(f"CDL-{letter}" for letter in "ABCCCDDE")), "correlation": "low"}
        fields |= {"n_tx": draw.one_of(4, 4, 8, 16, 32, 32), "n_rx": draw.one_of(2, 4, 4, 4), "snr_db": (-12.0, 25.0)}
        fields |= {"tdd_pattern": draw.one_of("DDDSU", "DDDSU", "DDDDDDDSUU"), "n_prb": draw.one_of(106, 217, 273)}
        fields |= {"special_slot_symbols": draw.one_of(6, 8, 10, 11), "carrier_ghz": draw.between(2.5, 4.2)}
        return fields | {"delay_spread_ns": draw.log_between(40, 500)}
    fields |= {"scs_khz": 15, "carrier_ghz": draw.between(0.6, 2.6), "n_prb": draw.one_of(25, 52, 79, 106)}
    fields |= {"n_tx": draw.one_of(2, 4), "n_rx": draw.one_of(1, 1, 2, 2, 4), "mcs_table": draw.one_of(1, 1, 2)}
    fields |= {"correlation": draw.one_of("low", "xp_medium", "xp_high"), "snr_db": (-5.0, 28.0)}
    return fields | {"delay_spread_ns": draw.log_between(60, 1500)}


def _neighbours(draw: _Draw, fewest: int) -> Fields:
    if not (count := draw.one_of(*range(fewest, 6), 2)):
        return {}
    lowest_db = draw.between(-7, 3)
    fields: Fields = {"interferers": count, "interferer_load": draw.between(0.1, 0.7)}
    return fields | {
        "inr_db": (lowest_db, lowest_db + draw.between(6, 15)),
        "receiver": draw.one_of(*["irc"] * 5, "mmse"),
    }


def _uplink(draw: _Draw) -> Fields:
    """A UE that sends, with power control or at a given SNR."""
    fields: Fields = {"direction": "uplink", "srs_period_ms": draw.one_of(10, 20, 40, 40, 40, 80, 160)}
    fields |= {
        "profile": draw.one_of("TDL-A", "TDL-B", "TDL-C", "TDL-C", "TDL-D"),
        "speed_kmh": draw.log_between(2, 120),
    }
    fields |= {"delay_spread_ns": draw.log_between(40, 600), "correlation": draw.one_of("low", "low", "low", "medium")}
    fields |= {
        "n_tx": draw.one_of(1, 1, 2, 2, 2, 4),
        "n_rx": draw.one_of(2, 2, 4, 4, 4, 8),
        "mcs_table": draw.one_of(1, 2, 2),
    }
    fields |= {"transform_precoding": fields["n_tx"] == 1 and draw.happens(0.6), "k2_slots": draw.one_of(2, 4, 4, 6)}
    if draw.happens(0.55):
        fields |= {"tdd_pattern": draw.one_of("DDDSU", "DDDSU", "DDDDDDDSUU"), "n_prb": draw.one_of(51, 106, 217, 273)}
    else:
        fields |= {"scs_khz": 15, "carrier_ghz": draw.between(0.7, 2.6), "n_prb": draw.one_of(25, 52, 106)}
    if draw.happens(0.6):
        fields |= {
            "p0_dbm": draw.between(-100, -70),
            "alpha": draw.one_of(0.8, 0.9, 1.0),
            "path_loss_db": (85.0, 140.0),
        }
        fields["least_prb_snr_db"] = draw.between(-4, 5)
    else:
        fields["snr_db"] = (-4.0, 26.0)
    if neighbours := _neighbours(draw, 0):
        fields |= neighbours | {"inr_spread_db": draw.between(2, 8)}
    return fields | {"csi_bias_db": 0.0}


def _short_blocks(draw: _Draw) -> Fields:
    """A link for rare errors."""
    fields: Fields = {
        "n_tx": draw.one_of(1, 1, 1, 2),
        "n_rx": draw.one_of(2, 4, 4),
        "n_prb": draw.one_of(24, 51, 51, 106),
    }
    fields |= {"mcs_table": 3, "n_symbols": draw.one_of(2, 4, 4, 7), "dmrs_symbols": 1, "max_transmissions": 1}
    fields |= {"profile": draw.one_of("TDL-A", "TDL-B", "TDL-C"), "delay_spread_ns": draw.log_between(15, 400)}
    fields |= {"speed_kmh": draw.log_between(2, 110), "correlation": "low", "snr_db": (0.0, 24.0), "csi_bias_db": 0.0}
    fields |= {"csi_period_ms": draw.one_of(1, 2, 2, 5, 5, 10, 10), "interference_burst_ms": draw.log_between(1, 50)}
    return (
        fields | dict.fromkeys(("csi_delay_slots", "harq_delay_slots"), draw.one_of(2, 4, 4, 6)) | _neighbours(draw, 1)
    )


def _changes(draw: _Draw) -> Fields:
    """What any link may meet: a wrong report, a rare one, or a channel that changes."""
    fields: Fields = {"csi_bias_db": draw.between(-6, 7) if draw.happens(0.2) else 0.0}
    if draw.happens(0.08):
        fields |= {"csi_period_ms": draw.one_of(40, 80, 160, 320, 640, 1280)}
    if draw.happens(0.15):
        fields |= {"path_loss_swing_db": draw.between(0, 20), "shadowing_db": draw.between(0, 6)}
        fields |= {"blockages": draw.one_of(0, 1), "blockage_ms": draw.log_between(200, 2000)}
    elif draw.happens(0.08):
        fields |= {"switches": 1}
    return fields


def mixed_link(family: str, rng: np.random.Generator) -> Fields:
    """Draw fields to lay over `Random`, in the "ue" or the "slot" family."""
    draw = _Draw(rng)
    if family == "slot" and draw.happens(0.45):
        return _uplink(draw) if draw.happens(0.56) else _short_blocks(draw)
    if family == "slot" and draw.happens(0.15):
        return _fresh_reports(draw) | {"csi_bias_db": 0.0}
    fields = (_modem(draw, family) if draw.happens(0.5) else _laboratory(draw, family)) | _changes(draw)
    idle = (["switches"] if fields.get("profile") == "AWGN" else []) + (
        ["blockage_ms"] if not fields.get("blockages") else []
    )
    return {name: value for name, value in fields.items() if name not in idle}


def _modem_cell(draw: _Draw) -> Fields:
    """Few users, since each one's channel takes time."""
    fields: Fields = {"profile": "TDL-C", "tdd_pattern": "D", "special_slot_symbols": 0}
    fields |= _modem(draw, "slot")
    return fields | {"n_ues": draw.one_of(2, 3, 4), "n_tx": min(fields["n_tx"], 8), "snr_db": (-4.0, 28.0)}


def _large_packets(draw: _Draw, n_prb: int, traffic: str) -> Fields:
    fields: Fields = {"traffic": traffic}
    band_share = n_prb / 273
    if traffic == "ftp":
        fields |= {"file_bytes": int(band_share * draw.log_between(1e5, 1e6)), "files_per_s": draw.log_between(4, 20)}
    if traffic == "xr":
        fields |= {"xr_mbps": band_share * draw.between(10, 45), "budget_ms": draw.between(7, 20)}
    return fields


def _sessions(draw: _Draw) -> Fields:
    return {
        "traffic": "sessions",
        "n_ues": draw.one_of(4, 6, 8),
        "session_gap_ms": 10.0,
        "n_prb": draw.one_of(25, 52, 106),
    }


def _network(draw: _Draw) -> Fields:
    """Three cells of one site, or nine of three."""
    of_a_lone_cell = ("snr_db", "interferers", "interferer_load", "interference_burst_ms", "inr_db")
    fields = {name: value for name, value in _modem_cell(draw).items() if name not in of_a_lone_cell}
    n_sites = draw.one_of(1, 3, 3)
    fields |= {"n_sites": n_sites, "n_ues": 2 if n_sites == 3 else 4, "n_tx": min(fields["n_tx"], 4)}
    fields |= {"isd_m": draw.between(300, 800), "coordination": draw.one_of("all", "all", "site", "none")}
    fields |= {"receiver": draw.one_of("irc", "irc", "irc", "mmse"), "pedestrian_share": draw.between(0, 0.9)}
    if draw.happens(0.25):
        return fields | _sessions(draw) | {"n_ues": fields["n_ues"] + 2, "download_share": 0.4, "files_per_s": 2.0}
    return fields | _large_packets(draw, fields["n_prb"], draw.one_of("ftp", "ftp", "ftp", "xr"))


def _machines(draw: _Draw) -> Fields:
    """Small packets that come often, on a link for rare errors. Its control channel is as reliable as the data."""
    fields: Fields = {"interferers": 0, "pedestrian_share": 0.0, "tdd_pattern": "D", "special_slot_symbols": 0}
    fields |= _short_blocks(draw)
    if draw.happens(0.6):
        of_neighbours = ("interferer_load", "interference_burst_ms", "inr_db", "receiver")
        fields = {name: value for name, value in fields.items() if name not in of_neighbours} | {"interferers": 0}
    fields |= dict.fromkeys(("grant_miss_rate", "ack_miss_rate", "nack_to_ack_rate"), 0.0)
    fields |= {"traffic": "periodic", "n_ues": draw.one_of(2, 3, 4), "snr_db": (4.0, 26.0)}
    fields |= {"packet_bytes": int(draw.log_between(16, 200)), "period_ms": draw.one_of(1, 2)}
    return fields | {"budget_ms": draw.one_of(1, 2, 5)}


def mixed_cell(rng: np.random.Generator) -> Fields:
    """Draw fields to lay over `LinkAdaptCell-FullBuffer-v0`: of a lone cell or a network, with any traffic."""
    draw = _Draw(rng)
    kind = draw.one_of("large", "large", "sessions", "sessions", "machines", "machines", "network", "network")
    if kind == "machines":
        return _machines(draw)
    if kind == "network":
        return _network(draw)
    fields = _modem_cell(draw)
    if kind == "sessions":
        return fields | _sessions(draw)
    return fields | _large_packets(draw, fields["n_prb"], draw.one_of("full", "ftp", "ftp", "xr", "xr"))
