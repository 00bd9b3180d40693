"""Makes an episode's CSI reports or soundings, from its channel at the slots in which they are measured."""

from threading import get_ident

import numpy as np

from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.channel.streams import Stream, normal_quantiles, normals, subkey
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.kernels._lanes import LANES, empty_lanes
from lighttune_gym.phy.beams import BeamSearch, thinned
from lighttune_gym.phy.csi import Band, Method, choose_precoders, cqi_formats, measure_ranks, start_reports
from lighttune_gym.phy.decoding import Tables
from lighttune_gym.phy.details import AVERAGED_PRBS, details_of, estimate_channels, measure_subbands_of_rank
from lighttune_gym.phy.interference import whitened
from lighttune_gym.phy.receiver import precoded_at_random, receiver_of

_FIRST_CQI = 3  # that a gNB assumes before any report, as srsRAN does


class CsiMeter:
    """Makes a scenario's reports. Report k is due `csi_delay_slots` before it takes effect, in slot k * period.

    Args:
        lead_slots: For each slot of the TDD pattern, how much earlier a report that is due there is measured.
    """

    def __init__(self, scenario: Scenario, tables: Tables, lead_slots: np.ndarray) -> None:
        self._scenario, self._tables = scenario, tables
        self._lead_slots = lead_slots if lead_slots.any() else None
        self._ranks = scenario.ranks
        self._receiver = receiver_of(scenario)
        self._formats = cqi_formats(scenario)
        self.details = details_of(scenario)
        self.method = Method(
            receiver=self._receiver,
            formats=self._formats,
            ranks=np.array(self._ranks),
            is_wideband_mean=scenario.csi_wideband_mean,
            is_quantized=scenario.csi_quantized,
            n_prb=scenario.n_prb,
            # CSI-RS of density 1: one resource element for each port and PRB.
            n_pilots=scenario.n_prb * scenario.n_tx if scenario.csi_noise else 0,
            subband_prbs=self.details.subband_prbs if self.details.n_cqis else 0,
        )
        is_large = scenario.n_tx > 4 and scenario.precoder == "reported"
        self._beam_search = BeamSearch(scenario) if is_large and not scenario.full_search else None
        self._bands: dict[tuple[int, int], Band] = {}  # by thread and sampling
        self._codebooks = {rank: scenario.codebook(rank).matrices for rank in self._ranks}
        self._everyone = {rank: np.arange(len(matrices))[None] for rank, matrices in self._codebooks.items()}

    def _band(self, n_samples: int) -> Band:
        if (key := (get_ident(), n_samples)) not in self._bands:
            n_tiles = -(-n_samples // LANES)
            shares = ((np.arange(n_tiles * LANES) < n_samples) / n_samples).astype(np.float32).reshape(-1, LANES)
            profiles = np.empty((2 * (n_samples + 1), 4), np.float32)
            held = np.empty(self._formats["n_code_blocks"].max())
            self._bands[key] = Band(n_samples, shares, empty_lanes(4, n_tiles), profiles, held)
        return self._bands[key]

    def _sounded(
        self, responses: np.ndarray, snr_lin: np.ndarray, n_samples: int, key: int, slots: np.ndarray
    ) -> np.ndarray:
        """Return the responses as the gNB estimates them, given each port's SNR in a PRB; their power stays."""
        n_prb = min(max(self._scenario.n_prb / n_samples, 1), AVERAGED_PRBS)
        variances = (1 / (snr_lin * n_prb)).reshape(-1, 1, 1, 1, 1)
        noise = np.array([normals(subkey(key, slot), responses[0].size) for slot in slots.tolist()])
        estimates = empty_lanes(*responses.shape[:-1])
        # The gNB knows the noise's power, and takes it out of the estimate's.
        gains = np.square(responses).sum(axis=(1, 2, 3, 4), keepdims=True) / (n_samples * responses.shape[2]) + 1e-12
        estimates[:] = (responses + np.sqrt(variances / 2) * noise.reshape(responses.shape)) / np.sqrt(
            1 + variances / gains
        )
        return estimates

    def subband_key(self, episode: ChannelEpisode) -> int:
        """Return that of the subbands' own measuring errors."""
        return subkey(episode.key, Stream.SUBBANDS) if self.details.n_cqis else 0

    def measure(self, episode: ChannelEpisode, first_report: int, out: np.ndarray, details: np.ndarray) -> None:
        """Fill `out` with the reports from number `first_report` on, and `details` with theirs."""
        scenario = self._scenario
        period = self._scenario.csi_period_slots
        first_slot = first_report * period - scenario.csi_delay_slots
        all_slots = np.arange(first_slot, first_slot + len(out) * period, period)
        if self._lead_slots is not None:
            all_slots -= self._lead_slots[all_slots % len(self._lead_slots)]
        noise_key = subkey(episode.key, Stream.CSI_NOISE)
        precoder_key = subkey(episode.key, Stream.PRECODER)
        for (fading, neighbourhood, _, _), part in episode.split(all_slots):
            slots = all_slots[part]
            reports = out[part]
            band = self._band(fading.n_samples)
            responses = fading.response(slots)
            snr_lin = episode.snr.at(slots, for_csi=True)
            if neighbourhood:
                responses, _ = whitened(responses, neighbourhood.at(slots), np.ones(len(slots)), scenario.receiver)
            truth = (episode.snr.csi_bias_db, fading.taps.spread_ns, fading.doppler_hz)
            pilot_snr_lin = snr_lin
            if scenario.is_uplink and scenario.csi_noise:  # The ports share the power of one symbol.
                pilot_snr_lin = snr_lin * 10 ** (episode.snr.power.sounding_db / 10) * 12 / scenario.n_tx
            noise = self.method.n_pilots, noise_key, normal_quantiles()
            start_reports(responses, slots, pilot_snr_lin, band.shares, truth, *noise, reports)
            if scenario.is_uplink and scenario.csi_noise:
                key = subkey(episode.key, Stream.SOUNDING)
                responses = self._sounded(responses, pilot_snr_lin, fading.n_samples, key, slots)
            if self._beam_search:
                few, n_few = thinned(responses, fading.n_samples)
                for rank, shortlists in self._beam_search.shortlists(few).items():
                    matrices = self._codebooks[rank]
                    choose_precoders(
                        few, matrices, shortlists, rank > 1, snr_lin, self._receiver, self._band(n_few), reports
                    )
            precodings = []
            for rank in self._ranks:
                seen, candidates = responses, self._codebooks[rank]
                if scenario.precoder == "random":
                    seen, candidates = precoded_at_random(scenario, rank, responses, slots, precoder_key)
                if len(candidates) > 1 and not self._beam_search:
                    everyone = self._everyone[rank]
                    choose_precoders(seen, candidates, everyone, False, snr_lin, self._receiver, band, reports)
                measure_ranks(seen, candidates, snr_lin, self.method, band, self._tables, reports)
                precodings.append((seen, candidates))
            numbers = np.arange(first_report + part.start, first_report + part.stop)
            for seen, candidates in precodings if self.details.n_cqis else ():
                measuring = self.method, band, self._tables, self.subband_key(episode)
                measure_subbands_of_rank(seen, candidates, snr_lin, *measuring, numbers, reports, details[part])
            if self.details.channel_shape:
                # A sounded response has its noise already.
                key = subkey(episode.key, Stream.ESTIMATE) * (scenario.csi_noise and not scenario.is_uplink)
                sizes = scenario.n_prb, self.details.subband_prbs
                channels = self.details.named(details[part])["channel"]
                estimate_channels(responses, snr_lin, reports, fading.n_samples, sizes, key, numbers, channels)
        if episode.stay:
            first_measured_slot = episode.stay.first_slot + scenario.first_report_ms / scenario.slot_ms
            n_early = all_slots.searchsorted(first_measured_slot)
            self._stand_in(out[:n_early])
            details[:n_early] = _FIRST_CQI  # With sessions they are subbands' CQIs.

    def _stand_in(self, reports: np.ndarray) -> None:
        """Replace reports by what a gNB assumes without any: the lowest rank, its first precoder and a low CQI."""
        rank = self._ranks[0]
        reports[:] = 0
        reports["is_stand_in"] = True
        reports["rank"] = rank
        reports["cqi"][:, rank - 1] = _FIRST_CQI
        reports["reported_sinr_db"] = self._formats[rank - 1, _FIRST_CQI - 1]["threshold_db"]
