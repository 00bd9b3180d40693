"""A factory cell: each of 20 machines sends 32 bytes every millisecond, and a packet is due within 1 ms."""

from lighttune_benchmarks import evaluate

cell = {"traffic": "periodic", "packet_bytes": 32, "period_ms": 1, "budget_ms": 1, "n_ues": 20, "episode_ms": 1000}
carrier = {"n_prb": 106, "tdd_pattern": "D", "n_symbols": 4, "mcs_table": 3, "max_transmissions": 1}
delays = {"csi_period_ms": 2, "csi_delay_slots": 4, "harq_delay_slots": 4}
hall = {"profile": "TDL-A", "delay_spread_ns": 50, "speed_kmh": 10, "n_tx": 1, "correlation": "low", "snr_db": (10, 20)}
# The control channel is taken to be ten times as reliable as the data.
control = {"grant_miss_rate": 1e-5, "ack_miss_rate": 1e-5, "nack_to_ack_rate": 1e-5, "dmrs_symbols": 1}

rows = evaluate(
    # The general back-off must suit every link, and fills this band. 11 dB is the best one for this cell.
    {"backoff": "backoff", "backoff, 11 dB": "backoff:backoff_db=11", "lighttune-plus": "lighttune-plus"},
    envs="LinkAdaptCell-FullBuffer-v0",
    fields=cell | carrier | delays | hall | control,
    bler_ceiling=1e-4,
    seeds=2,
    jobs=1,
)
print(f"{'':15} {'lost or late':>13} {'expected BLER':>14} {'PRBs used':>10}")
for agent, episodes in rows.groupby("agent", sort=False):
    lost = 1 - episodes.on_time_share.mean()
    bler = episodes.expected_bler.mean()
    prbs = episodes.prb_share.mean()
    print(f"{agent:15} {lost:13.1e} {bler:14.1e} {prbs:10.0%}")
