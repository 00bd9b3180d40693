"""An agent of your own. Run this file, or: lighttune bench --agent examples/own_agent.py:Cautious"""

import numpy as np

import lighttune_benchmarks
from lighttune_gym import LinkInfo


class Cautious:
    """Sends the largest block that the mean SINR supports with a margin. It runs in the UE family."""

    families = ("ue",)

    def __init__(self, margin_db: float = 1.0) -> None:
        self.margin_db = margin_db

    def reset(self, link: LinkInfo, seed: int) -> None:
        self.link, self.needed_db = link, link.thresholds_db(bler=0.1) + self.margin_db

    def act(self, observation: np.ndarray, info: dict) -> int:
        sinr_db = self.link.read(observation, "average_sinr_db")[self.link.action_rank - 1]
        return int(np.argmax(self.link.block_bits * (sinr_db >= self.needed_db)))


if __name__ == "__main__":
    agents = {f"margin {margin_db} dB": Cautious(margin_db) for margin_db in (0, 1, 2)}
    table = lighttune_benchmarks.evaluate(agents, envs="LinkAdapt-TDLB50-v0", summary=True)
    print(table[["rank", "throughput_mbps", "gain", "gain_low", "gain_high", "first_bler"]])
