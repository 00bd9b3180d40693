"""The leaderboard's columns, and what each means."""

from typing import NamedTuple


class Column(NamedTuple):
    """`spelling` is for `format`, or "bler"."""

    key: str
    heading: str
    spelling: str
    meaning: str
    is_main: bool = False  # The page shows the others on request.


COLUMNS = (
    Column("on_time_share", "On time", ".2%", "The share of packets that are delivered within their deadline.", True),
    Column("geomean_throughput_mbps", "Geometric mean, Mbit/s", ".2f", "Of the users' throughputs.", True),
    Column(
        "user_throughput_mbps", "User Mbit/s", ".1f", "A packet's bits over its delay, or a full buffer's rate.", True
    ),
    Column(
        "throughput_mbps",
        "Mbit/s",
        ".1f",
        "The bits delivered over the episode's length; in a cell, to all users.",
        True,
    ),
    Column(
        "gain",
        "Gain",
        "+.1%",
        "The ranked figure over the reference's on the same episodes, with a 95 % interval.",
        True,
    ),
    Column(
        "equal_bler_gain",
        "At equal BLER",
        "+.1%",
        "The gain where the agent and the reference fail equally often, read off their frontiers.",
        True,
    ),
    Column(
        "classical_gain",
        "Over best-classical",
        "+.1%",
        "The gain over the best classical agent of each scenario.",
        True,
    ),
    Column(
        "judged_bler",
        "BLER",
        "bler",
        "The block error rate: the mean of the simulator's exact chances that a first transmission fails."
        " Episodes in which even the lowest level misses the ceiling are left out.",
        True,
    ),
    Column("worst_bler", "Worst BLER", "bler", "The BLER in the worst scenario, or the worst point of a sweep.", True),
    Column(
        "bler_bound",
        "Bound on worst BLER",
        "bler",
        "The upper 95 % bound of the worst BLER, over whole seeds. An agent is ranked if this is within the ceiling.",
        True,
    ),
    Column("residual_bler", "Lost", "bler", "The share of blocks that are lost for good, after all retries.", True),
    Column("two_in_a_row", "2 in a row", "bler", "The chance that a block fails, and the one before it too."),
    Column(
        "three_in_a_row", "3 in a row", "bler", "The chance that three blocks in a row fail, which stops a machine."
    ),
    Column("first_bler", "Counted BLER", "bler", "The share of first transmissions that did fail, in all episodes."),
    Column(
        "iqm",
        "IQM",
        ".3f",
        "The interquartile mean: of the middle half of the episodes' scores,"
        " each over the reference's mean in its condition.",
    ),
    Column(
        "chance_better",
        "P(better)",
        ".2f",
        "The share of episodes in which the agent beats the reference; a tie counts half.",
    ),
    Column(
        "settled_throughput_mbps", "Last quarter, Mbit/s", ".1f", "The throughput once an agent has had time to learn."
    ),
    Column(
        "latency_p99_ms", "99% latency, ms", ".1f", "From a block's first transmission to the one that delivers it."
    ),
    Column("first_blocks_bler", "BLER, first 20", "bler", "The BLER of the first 20 blocks of each session."),
    Column("edge_throughput_mbps", "Edge Mbit/s", ".1f", "The 5th percentile of the user throughput."),
    Column("delay_p99_ms", "99% delay, ms", ".1f", "From a packet's arrival to its delivery."),
    Column("satisfied_share", "Satisfied", ".1%", "The share of users with 99 % of their packets on time."),
    Column("prb_share", "PRBs used", ".1%", "The share of the band that carries data."),
    Column("mean_rank", "Layers", ".2f", "The mean number of MIMO layers."),
    Column(
        "prediction_mae",
        "BLER error",
        ".3f",
        "The mean absolute error of the agent's own BLER prediction for a CSI period.",
    ),
    Column(
        "recovery_loss_mbit",
        "Recovery loss, Mbit",
        ".1f",
        "What the periods just after a change in the channel deliver less than the agent does once it has settled.",
    ),
    Column("act_us", "Decision, µs", ".0f", "The wall time of a step, on the machine that played it.", True),
    Column("n_parameters", "Parameters", ".0f", "How many numbers of it were trained."),
    Column("state_bytes", "State, bytes", ".0f", "What it keeps for each user; of a rule, as exported."),
)
TERMS = {
    "Rank": "By the first figure after the agent's name. Agents that cannot be told apart share a rank.",
    "Ceiling": "The most that an agent may fail at the first attempt, in any scenario. Agents are told it."
    " Those above it, and those whose seeds are too few to tell, follow the ranked ones with the reason.",
    "UE": "The phone. On its board the agent chooses what to report, and the base station follows that.",
    "gNB": "The base station. On its board the agent chooses every transmission, from the phone's reports and ACKs.",
    "Reference": "The agent over which gains are taken.",
    "Oracle": "It sees the coming channel, which no real agent can. It is not ranked, and need not keep the ceiling."
    " Only one that does keep it shows the room that is left.",
    "Further configuration": "Another setting of an agent, or another swept value. It is shown and not ranked, since"
    " picking the best of several would be tuning on the test seeds.",
    "Tuning": "Where an agent's settings come from. The general one was searched over the whole range of training"
    " links, and a suite's on that suite's scenarios, both on tuning seeds.",
    "best-classical": "In each scenario, the best agent without trained weights that keeps the ceiling, chosen"
    " in hindsight.",
    "Interval": "Student's, over whole seeds, with the variance between an agent's trainings added.",
    "OLLA": "Outer-loop link adaptation: a table of thresholds, with an offset that follows the ACKs and NACKs.",
}
