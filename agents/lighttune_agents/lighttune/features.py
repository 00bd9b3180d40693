"""The candidates of a period, and the 12 features of each. The paper gives the count; the features are ours."""

import numpy as np

from lighttune_agents.table import capacity_bits, sinr_db_at
from lighttune_gym import LinkInfo

N_FEATURES = 12
_LEVELS_AROUND = {"ue": range(-3, 3), "slot": range(-7, 5)}  # the table's level; a CQI step is about two MCS steps
_MARGIN_DB = 3.0
_LIMIT = 4.0


class Candidates:
    """Features are in fixed physical scales, so that a channel unlike the training one gives none a wild value."""

    def __init__(self, link: LinkInfo) -> None:
        self._link = link
        self.thresholds_db = link.thresholds_db()
        self._steps = np.array(_LEVELS_AROUND[link.family])

    def _reports_db(self, observation: np.ndarray) -> np.ndarray:
        """Return SINR [(latest, mean, previous, the one before), rank - 1]."""
        read = self._link.read
        past_db = read(observation, "past_sinr_db")
        if self._link.family == "ue":
            return np.array(
                [read(observation, "sinr_db"), read(observation, "average_sinr_db"), past_db[:4], past_db[4:8]]
            )
        # The gNB knows one rank's SINR, and takes the others to have the same capacity.
        ranks = read(observation, "ri"), read(observation, "average_ri"), *read(observation, "past_ri")[:2]
        sinrs_db = read(observation, "sinr_db"), read(observation, "average_sinr_db"), *past_db[:2]
        return np.array(
            [[sinr_db_at(rank, bits) for rank in (1, 2, 3, 4)] for bits in map(capacity_bits, ranks, sinrs_db)]
        )

    def around_table(self, observation: np.ndarray, rank_span: int, last_bler: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the actions near the table's level at the reported rank ± `rank_span`, and their features."""
        link, read, n_levels = self._link, self._link.read, len(self._link.levels)
        reports_db, ri = self._reports_db(observation), read(observation, "ri")
        groups = []
        for row, rank in enumerate(link.ranks):
            if abs(rank - ri) <= rank_span:
                passing = np.count_nonzero(
                    self.thresholds_db[row * n_levels :][:n_levels] <= reports_db[0, rank - 1] + 1e-3
                )
                levels = max(passing - 1, 0) + self._steps
                groups.append(row * n_levels + levels[(levels >= 0) & (levels < n_levels)])
        actions = np.concatenate(groups)
        ranks = link.action_rank[actions]
        margins = (reports_db[:, ranks - 1] - self.thresholds_db[actions]) / _MARGIN_DB

        features = np.empty((N_FEATURES, len(actions)), np.float32)
        features[:3] = margins[:3]
        features[3] = margins[1] - read(observation, "average_margin_db") / _MARGIN_DB
        features[4] = ranks - 2
        features[5] = (self.thresholds_db[actions] - 5) / 5
        features[6] = 3 * last_bler - 1
        features[7] = 3 * read(observation, "average_bler") - 1
        if link.family == "ue":
            features[8] = (read(observation, "snr_db") - 6) / 5
            features[9] = (read(observation, "capacity_sinr_db") - reports_db[0])[ranks - 1] / _MARGIN_DB
            features[10] = np.log(read(observation, "delay_spread_ns") / 30)
            features[11] = np.log(read(observation, "doppler_hz") / 10)
        else:
            features[8] = (reports_db[0, ri - 1] - 6) / 5
            features[9] = ranks - ri
            features[10] = ri - read(observation, "average_ri")
            features[11] = margins[3]
        return actions, np.ascontiguousarray(features.T.clip(-_LIMIT, _LIMIT))
