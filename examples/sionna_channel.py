"""Makes a channel array with Sionna's CDL model, and runs agents on it. Needs the calibration extra."""

import tempfile
from pathlib import Path

import numpy as np
from sionna.phy import config
from sionna.phy.channel import cir_to_ofdm_channel, subcarrier_frequencies
from sionna.phy.channel.tr38901 import CDL, AntennaArray

import lighttune_benchmarks

CARRIER_HZ, PRB_HZ, SLOTS_PER_S = 3.5e9, 360e3, 2000.0

config.seed = 0
gnb, ue = (AntennaArray(1, columns, "dual", "cross", "omni", CARRIER_HZ) for columns in (2, 1))
cdl = CDL("C", 100e-9, CARRIER_HZ, ut_array=ue, bs_array=gnb, direction="downlink", min_speed=3.0, max_speed=3.0)
response = cir_to_ofdm_channel(subcarrier_frequencies(52, PRB_HZ), *cdl(1, 1000, SLOTS_PER_S))
by_slot = response[0, 0, :, 0].permute(2, 3, 0, 1)  # from [rx, tx, slot, prb] to [slot, prb, rx, tx]

with tempfile.TemporaryDirectory() as folder:
    np.save(path := Path(folder, "cdl.npy"), by_slot.cpu().numpy())
    fields = {"channel_array": path, "episode_steps": 1000}
    table = lighttune_benchmarks.evaluate("illa", envs="LinkAdaptSlot-TDLB50-v0", fields=fields, summary=True)
print(table[["throughput_mbps", "first_bler", "mean_rank"]])
