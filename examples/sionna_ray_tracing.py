"""Takes many users' channels from Sionna's ray tracer into a cell, and ranks agents there. Needs `sionna-rt`.

It runs without a graphics card if LLVM 19 is installed, which DRJIT_LIBLLVM_PATH may name.
"""

import numpy as np
from sionna import rt

import lighttune_benchmarks

N_USERS, N_SLOTS, N_PRB = 8, 6000, 52
PRB_HZ, SLOTS_PER_S = 360e3, 2000.0
# A small cell sends 24 dBm. A phone has a noise figure of 9 dB, and other cells raise its noise by 20 dB.
POWER_OVER_NOISE_DB = 24 - (-174 + 10 * np.log10(N_PRB * PRB_HZ) + 9 + 20)

scene = rt.load_scene(rt.scene.simple_street_canyon)
scene.frequency = 3.5e9
scene.tx_array = rt.PlanarArray(num_rows=1, num_cols=2, pattern="tr38901", polarization="cross")
scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="cross")
scene.add(rt.Transmitter("gnb", position=[-60, 3, 10]))
for ue, along_m in enumerate(np.linspace(-30, 80, N_USERS).tolist()):
    # Every other user walks in the street, and the rest drive in the two side streets.
    position = [along_m, -4, 1.5] if ue % 2 else [-23 if along_m < 20 else 24, 12 + 2 * ue, 1.5]
    scene.add(rt.Receiver(f"ue{ue}", position=position, velocity=[1, 0, 0] if ue % 2 else [0, 5, 0]))

paths = rt.PathSolver()(scene, max_depth=5, diffraction=True, seed=0)
amplitudes, delays_s = paths.cir(normalize_delays=True, out_type="numpy")
# Sionna's own `cfr` would hold every path in every slot and PRB at once. There is one gNB, whose axis is dropped.
turns = np.exp(2j * np.pi * paths.doppler.numpy()[:, 0, :, None] * np.arange(N_SLOTS) / SLOTS_PER_S)
phases = np.exp(-2j * np.pi * delays_s[:, 0, :, None] * PRB_HZ * (np.arange(N_PRB) - N_PRB / 2))
by_prb = amplitudes[:, :, 0] * phases[:, None, None]  # [user, rx, tx, path, prb]
channels = (turns.swapaxes(1, 2)[:, None, None] @ by_prb).astype(np.complex64)  # [user, rx, tx, slot, prb]

# The users keep their differences, and `snr_db` is that of their mean gain.
gains = np.mean(np.abs(channels) ** 2, axis=(1, 2, 3, 4))
print("Each user's SNR in dB:", np.round(POWER_OVER_NOISE_DB + 10 * np.log10(gains)))
fields = {
    "channel_array": channels,
    "channel_array_axes": "ue,rx,tx,slot,prb",
    "snr_db": POWER_OVER_NOISE_DB + 10 * np.log10(gains.mean()),
    "episode_ms": 180,
    "interferers": 0,
    "delay_spread_ns": 100,
}
agents = ["olla-tuned", "lighttune", "lighttune-plus"]
table = lighttune_benchmarks.evaluate(agents, envs="LinkAdaptCell-FullBuffer-v0", fields=fields, summary=True)
print(table[["rank", "geomean_throughput_mbps", "gain", "judged_bler"]].round(3))
