"""The columns of `episodes.csv`, each with its meaning."""

EPISODE = {
    "env_id": "The env that was played",
    "scenario": "The scenario's name on the board",
    "agent": "The agent's name on the board",
    "training": "Which of the agent's trainings played",
    "snr_db": "The episode's SNR. With a log, it is the median of the part that was played",
    "seed": "The episode's seed",
    "status": '"ok" or "failed"',
    "error": "The traceback of a failed episode",
    "bler_ceiling": "The ceiling that the agent was told",
}
LINK_METRICS = {
    "throughput_mbps": "The bits delivered after the warm-up. In a cell, it is all users' data, late or not",
    "first_bler": "The share of first transmissions that failed",
    "expected_bler": "The mean of the first transmissions' exact chances to fail",
    "residual_bler": "The share of blocks that were dropped at the retry limit",
    "prediction_mae": "The mean error of the BLER that the agent predicted for a report's period. A cell has none",
    "false_alarm_rate": "Of the periods with a BLER of at most 0.1, the share that was predicted above it",
    "updates": "How often the agent updated its model",
    "act_us": "The wall time of a decision. It is the median over equal parts of the episode, without the first",
    "settled_throughput_mbps": "The throughput over the episode's last quarter",
    "latency_p50_ms": "The median time from a block's first slot to the end of the one that delivers it",
    "latency_p99_ms": "The 99th percentile of a block's time until it is delivered",
    "mean_rank": "The mean rank of new blocks",
    "constant_mae": "The error of always predicting the episode's median BLER",
    "recovery_loss_mbit": "For each switch or blockage edge, what the next 12 periods deliver less than the agent's own"
    " rate in the 36 after them. It includes the channel's own drift, so read it beside `genie`'s, and beside"
    " throughput: an agent that never recovers loses nothing by it",
    "floor_bler": "The expected BLER of the lowest action",
    "two_in_a_row": "The exact chance that a first transmission fails, and the one before it too",
    "three_in_a_row": "The exact chance that three first transmissions in a row fail",
}
CELL_METRICS = {
    "user_throughput_mbps": "The mean of a packet's delivered bits over its delay; with full buffers, of the users'"
    " throughputs",
    "edge_throughput_mbps": "The 5th percentile of the packets' throughputs or, with full buffers, of the users'",
    "geomean_throughput_mbps": "With full buffers, the geometric mean of the users' throughputs",
    "delay_p99_ms": "The 99th percentile of the packets' delays",
    "on_time_share": "The share of the packets that were on time, of those that were due within the episode",
    "satisfied_share": "The share of the users who had 99 % of their packets on time",
    "dropped_share": "The share of the bits that arrived and were dropped",
    "prb_share": "The share of the PRBs that were used",
    "first_blocks_bler": "With sessions, the mean exact chance to fail of each user's first 20 blocks",
}
METRICS = [*LINK_METRICS, *CELL_METRICS]
OBJECT = "an object"  # in place of a fingerprint: what an object depends on cannot be known
