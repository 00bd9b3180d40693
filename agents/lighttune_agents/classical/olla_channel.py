"""OLLA behind a linear predictor of the channel itself. It needs `observe=["channel"]`.

Each entry of the next estimate is predicted from its last few, by one least-squares filter for all entries. The
report's SINR then moves by as much as the capacity of the predicted channel differs from that of the measured one.
The predictor is textbook (Duel-Hallen, Proceedings of the IEEE, 2007); its use here is our choice.
"""

from typing import Annotated, ClassVar

import numpy as np

from lighttune_agents.classical.olla import Olla
from lighttune_agents.protocol.agent import BlerTarget, SearchSpace, Share, parameters, within
from lighttune_gym import LinkInfo
from lighttune_gym.hints import Info, Infos

_RIDGE = 1e-3  # of the entries' power
_RANKS = np.arange(1, 5)


def _gram(channels: np.ndarray) -> np.ndarray:
    """Return the smaller of H* H and H H*, which have the same eigenvalues."""
    transposed = channels.conj().swapaxes(-1, -2)
    return transposed @ channels if channels.shape[-1] <= channels.shape[-2] else channels @ transposed


def _sinr_db_by_rank(grams: np.ndarray) -> np.ndarray:
    """Return [..., rank - 1], the flat SINR with the capacity of the strongest modes, given [..., subband, n, n]."""
    gains = np.linalg.eigvalsh(grams)[..., ::-1].clip(1e-9)
    n_modes = np.minimum(_RANKS, gains.shape[-1])
    bits = np.stack([np.log2(1 + gains[..., :n] / n).mean(axis=(-1, -2)) for n in n_modes], axis=-1)
    return 10 * np.log10(np.exp2(bits) - 1 + 1e-9)


class Predictor:
    """Follows the channels [row, subband, rx, tx] of many links."""

    def __init__(self, shape: tuple[int, ...], order: int, memory: float) -> None:
        n_rows, _, *antennas = shape
        self._order, self._memory = order, memory
        self._recent = np.zeros((n_rows, order + 1, *shape[1:]), np.complex64)  # the latest first
        self._moments = np.zeros((n_rows, order + 1, order + 1), complex)
        self._mean_grams = np.zeros((n_rows, 1, min(antennas), min(antennas)), complex)
        self._mean_changes_db = np.zeros((n_rows, len(_RANKS)))
        self._n_reports = np.zeros(n_rows, np.int64)

    def change_db(self, rows: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """Take some rows' new estimates, and return [row, rank - 1]: how much better their next ones should be."""
        self._n_reports[rows] += 1
        weights = 1 / np.minimum(self._n_reports[rows], self._memory)
        is_ready = self._n_reports[rows] > self._order
        self._recent[rows] = recent = np.concatenate([channels[:, None], self._recent[rows, :-1]], axis=1)
        entries = recent.reshape(len(rows), self._order + 1, -1)
        products = entries.conj() @ entries.swapaxes(1, 2) * is_ready[:, None, None]
        self._moments[rows] = moments = self._moments[rows] * (1 - 1 / self._memory) + products

        power = moments[:, 0, 0].real + 1e-12
        ridge = _RIDGE * power[:, None, None] * np.eye(self._order)
        taps = np.linalg.solve(moments[:, 1:, 1:] + ridge, moments[:, 1:, :1])[..., 0]
        predicted = (taps[:, None] @ entries[:, :-1]).reshape(channels.shape)
        unexplained = (1 - (moments[:, 0, 1:] * taps).sum(axis=1).real / power).clip(0, 1)

        # What cannot be predicted will be there all the same, with the channel's usual structure.
        grams = _gram(channels)
        self._mean_grams[rows] += weights[:, None, None, None] * (grams.mean(axis=1)[:, None] - self._mean_grams[rows])
        expected = _gram(predicted) + unexplained[:, None, None, None] * self._mean_grams[rows]
        next_db, present_db = _sinr_db_by_rank(np.stack([expected, grams]))
        changes_db = (next_db - present_db) * is_ready[:, None]
        # A mean channel has more capacity than its draws have on average, so the usual change is taken off.
        weights = 1 / np.clip(self._n_reports[rows] - self._order, 1, self._memory)
        self._mean_changes_db[rows] += weights[:, None] * (changes_db - self._mean_changes_db[rows])
        return changes_db - self._mean_changes_db[rows]


class _PredictingRows:
    """Shows OLLA observations in which the report's SINR is the predicted one."""

    batched = True

    def __init__(self, agent: "ChannelOlla") -> None:
        self._agent = agent
        self._loops = agent.loop().in_rows()

    def reset(self, link: LinkInfo, seeds: np.ndarray) -> None:
        self._link = link
        self._predictor: Predictor | None = None
        self._loops.reset(link, seeds)

    def act(self, observations: np.ndarray, infos: Infos) -> np.ndarray:
        if "channel" in infos and len(rows := (infos["new_report"] & infos["active"]).nonzero()[0]):
            observations = self._predicted(observations, rows, infos["channel"])
        return self._loops.act(observations, infos)

    def _predicted(self, observations: np.ndarray, rows: np.ndarray, channels: np.ndarray) -> np.ndarray:
        link, agent = self._link, self._agent
        self._predictor = self._predictor or Predictor(channels.shape, agent.order, agent.memory)
        changes_db = agent.trust * self._predictor.change_db(rows, channels[rows])
        field = link.fields["sinr_db"]
        if not field.shape:
            changes_db = np.take_along_axis(changes_db, link.read(observations[rows], "ri")[:, None] - 1, axis=1)
        observations = observations.copy()
        elements = slice(field.start, field.start + changes_db.shape[1])
        moved = observations[rows, elements] + changes_db * 2 / (field.high - field.low)
        observations[rows, elements] = moved.clip(-1, 1)
        return observations


@parameters
class ChannelOlla:
    """Without the channel it is OLLA, whose parameters come first. It is NumPy and no rule, so it cannot be exported.

    Args:
        order: How many estimates the next one is predicted from.
        memory: Over so many reports the filter is fitted.
        trust: The share of the predicted change that it takes. A report is used, on average, halfway to the next.
    """

    bler_target: BlerTarget = None
    step_db: Annotated[float | None, within(0, 20, "dB")] = None
    csi_weight: Share = 1.0
    order: Annotated[int, within(1, 16, "a number of reports")] = 4
    memory: Annotated[float, within(2, 1e6, "a number of reports")] = 100.0
    trust: Share = 0.7

    families: ClassVar = ("ue", "slot")
    search_space: ClassVar[SearchSpace] = {
        **{name: Olla.search_space[name] for name in ("bler_target", "step_db", "csi_weight")},
        "order": (1, 2, 3, 4, 6, 8),
        "trust": "0.0:1.0",
    }

    def loop(self) -> Olla:
        """Return the OLLA behind the predictor."""
        return Olla(bler_target=self.bler_target, step_db=self.step_db, csi_weight=self.csi_weight)

    def target(self, link: LinkInfo) -> float:
        """Return the BLER at which it aims."""
        return self.loop().target(link)

    def in_rows(self) -> _PredictingRows:
        """Return the batched form."""
        return _PredictingRows(self)

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._rows = self.in_rows()
        self._rows.reset(link, np.array([seed % 2**63]))

    def act(self, observation: np.ndarray, info: Info) -> int:
        infos = {key: np.asarray(value)[None] for key, value in info.items()}
        return self._rows.act(observation[None], infos | {"active": np.ones(1, bool)}).item()
