"""LOLLA (Wang et al., arXiv 2606.23110): a policy sets the offset that OLLA would find step by step.

The paper's are the continuous offset on the SINR-to-MCS table, and PPO under a Lagrangian constraint on the BLER. Only
its abstract was found, so the telemetry and the network are ours. So is the slow outer loop under the policy, by which
one policy keeps any ceiling on any link; `step_db=0` takes it away.
"""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.olla import steer
from lighttune_agents.classical.olla_sinr import SINR_LOOP, SinrOlla, follow_sinr
from lighttune_agents.classical.table import up_to_rank
from lighttune_agents.protocol.agent import parameters, within
from lighttune_agents.protocol.step import Step, clipped, count_outcomes, read, read_whole, record
from lighttune_agents.rl.network import Network, network_of, run_network
from lighttune_agents.stored.weights import Shipped, load_weights
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper, kernel
from lighttune_gym.phy import capacity_bits, sinr_db_at

KIND = "lolla"
UNIT_DB, MOST_UNITS = 3.0, 5.0  # of the policy's output
_SCALE_DB = 10.0  # of its inputs
_QUICK_BLOCKS, _SLOW_BLOCKS, _SPREAD_VALUES = 8, 64, 24
# A surprise is a measured SINR less the filtered one.
TELEMETRY = (
    *("sinr", "surprise", "earlier_surprise", "spread", "steadiness", "measurement_age", "report_over_filtered"),
    *("report_age", "latest_nack", "quick_nacks", "slow_nacks", "usual_offset", "rank", "is_uplink", "headroom"),
)
_STATE = record(
    **dict.fromkeys(("gain", "surprise_db", "earlier_surprise_db", "variance", "covariance"), float),
    **dict.fromkeys(("latest_nack", "quick_nacks", "slow_nacks", "usual_offset_db"), float),
    **dict.fromkeys(("n_measured", "measured_slot"), int),
    telemetry=(np.float32, len(TELEMETRY)),
    **SINR_LOOP,
)


@helper
def _take_outcomes(own: Any, step: Step, row: int) -> None:
    for entry in range(count_outcomes(step, row)):
        if step.attempt[row, entry] == 1:
            own["latest_nack"] = 1.0 * (step.feedback[row, entry] < 0)
            own["quick_nacks"] += (own["latest_nack"] - own["quick_nacks"]) / _QUICK_BLOCKS
            own["slow_nacks"] += (own["latest_nack"] - own["slow_nacks"]) / _SLOW_BLOCKS


@helper
def _take_measurement(own: Any, slot: int) -> None:
    own["n_measured"], own["measured_slot"] = own["csi"]["n_reports"], slot
    own["earlier_surprise_db"] = own["surprise_db"]
    own["surprise_db"] = sinr_db_at(own["rank"], own["reported"][0]) - own["sinr_db"]
    weight = 1 / min(own["n_measured"], _SPREAD_VALUES)
    own["variance"] += weight * (own["surprise_db"] ** 2 - own["variance"])
    own["covariance"] += weight * (own["surprise_db"] * own["earlier_surprise_db"] - own["covariance"])


@helper
def _sense(own: Any, link: Any, step: Step, row: int) -> None:
    """Bring the loop and the telemetry up to a step."""
    steer(own, link, step, row)
    follow_sinr(own, link, step, row)
    _take_outcomes(own, step, row)
    if own["csi"]["n_reports"] > own["n_measured"]:
        _take_measurement(own, step.slot[row])
    reported_bits = capacity_bits(read_whole(step, row, link["ri"], 0), read(step, row, link["sinr_db"], 0))
    values = (  # in the order of TELEMETRY
        own["sinr_db"] / _SCALE_DB,
        own["surprise_db"] / _SCALE_DB,
        own["earlier_surprise_db"] / _SCALE_DB,
        math.sqrt(own["variance"]) / _SCALE_DB,
        own["covariance"] / (own["variance"] + 0.1),
        math.log1p(step.slot[row] - own["measured_slot"]) / 4,
        (sinr_db_at(own["rank"], reported_bits) - own["sinr_db"]) / _SCALE_DB,
        math.log1p(read_whole(step, row, link["csi_age_slots"], 0)) / 4,
        own["latest_nack"],
        own["quick_nacks"],
        own["slow_nacks"],
        own["usual_offset_db"] / _SCALE_DB,
        own["rank"] / 4,
        1.0 * link["is_uplink"],
        clipped(step.headroom_db[row] / _SCALE_DB, -1.0, 1.0) if len(step.headroom_db) else 1.0,
    )
    for place in range(len(values)):
        own["telemetry"][place] = values[place]


@helper
def _choose(own: Any, link: Any, output: float) -> int:
    offset_db = UNIT_DB * clipped(output, -MOST_UNITS, MOST_UNITS)
    own["usual_offset_db"] += (offset_db - own["usual_offset_db"]) / _SLOW_BLOCKS
    sinr_db = own["sinr_db"] + own["offset_db"] + own["gain"] * offset_db
    return up_to_rank(own["thresholds_db"], link, own["rank"], sinr_db)


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray, network: Network) -> None:
    for row in step.rows:
        own = states[row]
        _sense(own, links[0], step, row)
        run_network(network, own["telemetry"], row)
        actions[row] = _choose(own, links[0], network.outputs[0])


@kernel
def _only_sense(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        _sense(states[row], links[0], step, row)


@kernel
def choose_by(states: np.ndarray, links: np.ndarray, outputs: np.ndarray, actions: np.ndarray) -> None:
    """Write the actions that a policy's outputs stand for."""
    for row in range(len(states)):
        actions[row] = _choose(states[row], links[0], outputs[row])


@parameters
class Lolla(SinrOlla, Shipped):
    """Adds the policy's offset, times `gain`, to that of `olla-sinr`."""

    gain: Annotated[float, within(0, 3, "a factor")] = 1.0
    weights: Path | None = None

    stem = KIND
    search_space: ClassVar[dict[str, Any]] = SinrOlla.search_space | {"gain": "0.0:2.0"}

    state_type, tables_depend_on = _STATE, ("weights",)
    decide: ClassVar[Any] = _decide

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
        arrays, about = load_weights(self.weights_for(link.family), KIND, link.family, TELEMETRY)
        network = network_of(arrays, about, np.zeros(0), n_rows)
        if (len(network.mean), network.widths[-1]) != (len(TELEMETRY), 1):
            raise ValueError(f"weights {str(self.weights)!r} do not fit {len(TELEMETRY)} inputs and one output")
        return (network,)


class Learning(Lolla):
    """Only keeps the telemetry, for a policy that is being trained."""

    decide = _only_sense

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
        return ()
