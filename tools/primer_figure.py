"""Draws the figure of docs/primer.md."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lighttune_gym import phy
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED
from tools.pages import ROOT

_ENV_ID = "LinkAdaptSlot-Siso-v0"
_SHOWN_MCS = (4, 10, 16, 22)
_N_SLOTS, _REPORT_MS = 200, 10


def _draw_choices(blers: Axes, throughputs: Axes) -> None:
    link = gym.make(_ENV_ID).get_wrapper_attr("link")
    sinrs_db = np.linspace(-4, 20, 241)
    for mcs in _SHOWN_MCS:
        flat_channels_db = [np.full((1, link.n_prb), sinr_db) for sinr_db in sinrs_db]
        bler = np.array([phy.block_error_rate(flat, mcs=mcs, mcs_table=link.mcs_table) for flat in flat_channels_db])
        blers.plot(sinrs_db, bler)
        mbps = link.block_bits[link.action(1, mcs)] / link.slot_ms / 1e3
        throughputs.plot(sinrs_db, (1 - bler) * mbps, label=f"MCS {mcs}")
    blers.set(xlabel="SINR (dB)", ylabel="BLER")
    throughputs.set(xlabel="SINR (dB)", ylabel="Throughput (Mbit/s)")
    throughputs.legend(frameon=False, fontsize=8)


def _reported_db(**fields: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each slot's time in ms, and the SINR of the report that is then in force."""
    env = gym.make(_ENV_ID, snr_db=12, doppler_hz=30, **fields)
    link = env.get_wrapper_attr("link")
    env.reset(seed=FIRST_VALIDATION_SEED)
    observations = np.array([env.step(0)[0] for _ in range(_N_SLOTS)])
    return link.slot_ms * np.arange(_N_SLOTS), link.read(observations, "sinr_db")


if __name__ == "__main__":
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    _draw_choices(left, middle)
    right.plot(*_reported_db(), color="0.5", label="channel")  # This id reports the exact SINR in every slot.
    right.step(*_reported_db(csi_period_ms=_REPORT_MS, csi_delay_slots=8), "k", where="post", label="latest report")
    right.set(xlabel="Time (ms)", ylabel="SINR (dB)")
    right.legend(frameon=False, fontsize=8)
    figure.savefig(ROOT / "docs/primer.png", dpi=100)
