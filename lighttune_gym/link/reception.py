"""The receiver at the knots of one window: precoding, channel estimation, interference, and then the profiles."""

import numpy as np

from lighttune_gym._lanes import empty_lanes
from lighttune_gym.channel.cdl import CdlFading
from lighttune_gym.channel.episode import Stretch
from lighttune_gym.phy.decoding import Tables
from lighttune_gym.phy.estimation import Estimator, Losses
from lighttune_gym.phy.interference import whitened
from lighttune_gym.phy.receiver import Receiver, precoding, receive
from lighttune_gym.scenario import Scenario


def precodes_rays(scenario: Scenario, stretch: Stretch) -> bool:
    """Return whether the response is computed for each rank, behind its precoders, and not once for all ports."""
    return isinstance(stretch.fading, CdlFading) and scenario.precoder == "reported"


class Reception:
    """Holds what the ranks share."""

    def __init__(
        self, scenario: Scenario, stretch: Stretch, slots: np.ndarray, snr_lin: np.ndarray, precoder_key: int
    ) -> None:
        self.slots, self._scenario, self._fading, self._snr_lin = slots, scenario, stretch.fading, snr_lin
        self._precoder_key = precoder_key
        self._responses = None if precodes_rays(scenario, stretch) else stretch.fading.response(slots)
        self._interference = stretch.neighbourhood.at(slots) if stretch.neighbourhood else None
        self._estimator = Estimator(scenario, stretch.fading) if scenario.channel_estimation == "wiener" else None

    def _precoded(self, rank: int, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return responses, precoders for them, and which of those each knot uses."""
        if self._responses is not None:
            return *precoding(self._scenario, rank, self._responses, self.slots, self._precoder_key), chosen
        assert isinstance(self._fading, CdlFading)
        responses = self._fading.precoded(self.slots, self._scenario.codebook(rank).matrices, chosen)
        return responses, np.eye(rank, dtype=np.complex64)[None], np.zeros_like(chosen)

    def _precoding_gains_lin(self, rank: int, chosen: np.ndarray) -> np.ndarray | float:
        """Return the mean gain of each knot's precoder: pilots are precoded too, and gain as much as the data."""
        if self._scenario.precoder == "random":
            return 1.0
        used, which = np.unique(chosen, return_inverse=True)
        precoders = self._scenario.codebook(rank).matrices[used]
        gains_lin = (precoders.conj() * (self._fading.transmit_covariance @ precoders)).real.sum(axis=(1, 2))
        return np.maximum(gains_lin[which], 1e-3)

    def write(
        self, rank: int, chosen: np.ndarray, receiver: Receiver, tables: Tables, profiles: np.ndarray
    ) -> np.ndarray | None:
        """Write a rank's profiles, given each knot's precoder.

        With the Wiener estimator they are those of the worst symbol, and this returns each symbol's advantage over it,
        in dB [knot, kind of slot, symbol].
        """
        snr_lin, weights, losses = self._snr_lin, None, None
        if self._estimator:
            losses = self._estimator.losses(rank, snr_lin * self._precoding_gains_lin(rank, chosen))
            worst = self._worst_symbols(rank, losses)
            snr_lin, weights = snr_lin * worst.signal / worst.noise, worst.interference_gain / worst.noise
        responses, candidates, chosen = self._precoded(rank, chosen)
        left_lin = np.zeros(len(snr_lin))  # of the interference, behind the receiver
        if self._interference:
            weights = np.ones(len(snr_lin)) if weights is None else weights
            responses, rises_lin = whitened(responses, self._interference, weights, self._scenario.receiver)
            left_lin = np.maximum(rises_lin - 1, 0) / weights
        sinr_lin = empty_lanes(4, responses.shape[1])
        receive(
            responses,
            self._fading.n_samples,
            candidates,
            chosen,
            snr_lin,
            receiver,
            tables.information,
            sinr_lin,
            profiles,
        )
        if losses is None:
            return None
        quality = losses.signal / (losses.noise + losses.interference_gain * left_lin[:, None, None])
        worst_quality = worst.signal / (worst.noise + worst.interference_gain * left_lin)
        return 10 * np.log10((quality / worst_quality[:, None, None]).astype(np.float32))

    def _worst_symbols(self, rank: int, losses: Losses) -> Losses:
        """Return, for each knot, the losses of the worst symbol that carries data."""
        scenario = self._scenario
        has_data = np.array([scenario.data_res_by_symbol(rank, kind) for kind in range(scenario.n_slot_kinds)]) > 0
        worst = np.where(has_data, losses.signal / losses.noise, np.inf).reshape(len(self.slots), -1).argmin(axis=1)
        knots = np.arange(len(worst))
        return Losses(*(part.reshape(len(worst), -1)[knots, worst] for part in losses))
