"""Replays an SNR log with fading on top. Give your own log as the argument; the default is a made-up one."""

import sys
from pathlib import Path

import lighttune_benchmarks

log = sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("made_up_drive.csv")
fields = {"trace": log, "profile": "TDL-B", "n_tx": 2, "n_rx": 2, "n_prb": 52}
table = lighttune_benchmarks.evaluate(
    ["illa", "lighttune-plus"], envs="LinkAdapt-Trace-v0", fields=fields, summary=True
)
print(table[["rank", "throughput_mbps", "gain", "gain_low", "gain_high", "first_bler"]])
