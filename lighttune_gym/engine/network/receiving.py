"""The receiver of a network's user, evaluated when a grant or a report needs it.

Every cell fills its band from PRB 0, so what it sends in a slot is told by one number of PRBs. A user's strongest
neighbours interfere on those, each over its own fading. All other cells add white noise by their load.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lighttune_gym.channel.layout import N_NEIGHBOURS
from lighttune_gym.engine.network.bank import Filters
from lighttune_gym.engine.network.state import Network, Work
from lighttune_gym.engine.windows.bank import BySymbol
from lighttune_gym.engine.world import World, channel_of, link_of
from lighttune_gym.kernels._lanes import LANES, load, load_complex, power, spread, store, total
from lighttune_gym.kernels.jit import helper, large_helper
from lighttune_gym.phy.csi import Band, measure_rank
from lighttune_gym.phy.decoding import fill_profiles
from lighttune_gym.phy.details import measure_subbands
from lighttune_gym.phy.estimation import Model, fill_advantages_at, fill_symbols
from lighttune_gym.phy.interference import whitening_scale
from lighttune_gym.phy.receiver import layer_sinr


class _Part(NamedTuple):
    """The part of a user's band that is looked at."""

    channel: int
    n_samples: int  # of the whole band
    first_prb: int
    end_prb: int
    first_tile: int
    end_tile: int


@helper
def _part_of(world: World, channel: int, first_prb: int, end_prb: int) -> _Part:
    n_samples = world.windows.headers[channel]["n_samples"]
    first_sample = first_prb * n_samples // world.windows.n_prb
    last_sample = (end_prb * n_samples - 1) // world.windows.n_prb
    return _Part(channel, n_samples, first_prb, end_prb, first_sample // LANES, last_sample // LANES + 1)


@helper
def _noise_lin(network: Network, channel: int, used_prbs: np.ndarray, n_prb: int) -> float:
    """Return the white noise over the thermal one. Cells that are not played have the mean load of those that are."""
    others_inr_lin = network.channels.others_inr_lin[channel]
    beyond_lin = network.channels.users[channel]["beyond_lin"] / len(used_prbs)
    summed = 0.0
    for other in range(len(used_prbs)):
        summed += (others_inr_lin[other] + beyond_lin) * used_prbs[other]
    return 1 + summed / n_prb


@helper
def _set_amplitudes(network: Network, part: _Part, used_prbs: np.ndarray, n_prb: int, noise_lin: float) -> float:
    """Write each neighbour's on each sample, over that noise. Return the sum of their mean powers over the band."""
    user = network.channels.users[part.channel]
    work = network.work
    prbs_per_sample = n_prb / part.n_samples
    mean_lin = 0.0
    for place in range(N_NEIGHBOURS):
        sent_prbs = used_prbs[user["neighbours"][place]] if user["neighbours"][place] >= 0 else 0
        inr_lin = user["neighbour_inr_lin"][place] / noise_lin
        mean_lin += inr_lin * sent_prbs / n_prb
        for tile in range(part.first_tile, part.end_tile):
            first_prb = max(tile * LANES * prbs_per_sample, part.first_prb)
            work.is_on[place, tile] = sent_prbs > first_prb and inr_lin > 0
            if sent_prbs >= min((tile + 1) * LANES * prbs_per_sample, part.end_prb):
                store(work.amplitudes, (place, tile), spread(math.sqrt(inr_lin)))
            elif work.is_on[place, tile]:
                for lane in range(LANES):  # A sample on the edge gets the mean power over its PRBs within the part.
                    low = max((tile * LANES + lane) * prbs_per_sample, part.first_prb)
                    high = min((tile * LANES + lane + 1) * prbs_per_sample, part.end_prb)
                    share = min(max((sent_prbs - low) / max(high - low, 1e-9), 0.0), 1.0)
                    work.amplitudes[place, tile, lane] = math.sqrt(inr_lin * share)
    return mean_lin


@large_helper
def _whiten(network: Network, part: _Part, time: np.void, weight: float) -> float:
    """Write the responses behind the receiver's first stage, and return by what factor that has weakened them."""
    work = network.work
    serving = network.channels.serving[part.channel]
    neighbours = network.channels.neighbours[part.channel]
    n_rx = network.method.receiver.n_rx
    n_pairs = work.whitened.shape[1]
    n_tiles = (part.n_samples + LANES - 1) // LANES
    before, after = spread(0.0), spread(0.0)
    for tile in range(part.first_tile, part.end_tile):
        kept_tile = time["place"] * n_tiles + tile
        for pair in range(n_pairs):
            path = load_complex(serving, (kept_tile * n_pairs + pair,))
            before += power(path)
            store(work.columns, (pair,), path)
        n_rows, strength = n_pairs, spread(0.0)
        for place in range(N_NEIGHBOURS):
            for rx in range(n_rx if work.is_on[place, tile] else 0):
                path = load_complex(neighbours, ((kept_tile * N_NEIGHBOURS + place) * n_rx + rx,))
                path = path * load(work.amplitudes, (place, tile))
                strength += power(path)
                store(work.columns, (n_rows,), path)
                n_rows += 1
        scale = whitening_scale(work.columns, n_pairs, n_rows, n_rx, strength, weight, network.rejects)
        for pair in range(n_pairs):
            path = load_complex(work.columns, (pair,)) * scale
            after += power(path)
            store(work.whitened, (tile, pair), path)
    return total(before) / total(after) if total(after) > 0 else 1.0


@helper
def _precoding_gain_lin(covariance: np.ndarray, precoder: np.ndarray) -> float:
    gain_lin = 0.0
    for layer in range(precoder.shape[1]):
        for row in range(len(precoder)):
            for column in range(len(precoder)):
                gain_lin += (precoder[row, layer].conjugate() * covariance[row, column] * precoder[column, layer]).real
    return max(gain_lin, 1e-3)


@helper
def _estimate(
    filters: Filters | None, user: np.void, channel: int, precoder: np.ndarray, snr_lin: float, work: Work
) -> tuple[float, float]:
    """Return the SNR of the worst symbol behind the channel's estimate, and the weight of interference there."""
    if filters is None:
        return snr_lin, 1.0
    column = precoder.shape[1] - 1
    n_modes = filters.n_modes[column]
    model = Model(
        filters.eigenvalues[channel, column, :, :n_modes],
        filters.reach[channel, column, :, :n_modes],
        filters.has_data[column],
        filters.pilot_gains_lin[column],
        user["useful"],
        user["leakage"],
        filters.is_perfect,
    )
    worst = work.worst[0]
    fill_symbols(model, snr_lin * _precoding_gain_lin(filters.covariances[channel], precoder), work.losses, worst)
    return snr_lin * worst["signal"] / worst["noise"], worst["interference_gain"] / worst["noise"]


@helper
def _note_advantages(by_symbol: BySymbol | None, rank: int, left_lin: float, work: Work) -> None:
    if by_symbol is not None:
        fill_advantages_at(work.losses, work.worst[0], left_lin, by_symbol.advantages_db[0, rank - 1, 0])


@large_helper
def receive_grant(
    world: World, network: Network, cell: int, ue: int, rank: int, prbs: tuple[Any, Any], used_prbs: np.ndarray
) -> None:
    """Fill `network.received` for a rank on a range of PRBs in the present slot, if the cells send on so many."""
    channel = channel_of(world, cell, ue)
    slot, n_prb = world.cells[cell]["slot"], world.windows.n_prb
    work, knots, window = network.work, network.channels.knots[channel], network.received.windows
    part = _part_of(world, channel, prbs[0], prbs[1])
    place = world.windows.places[channel, slot - world.windows.headers[channel]["start"]]
    noise_lin = _noise_lin(network, channel, used_prbs, n_prb)
    faded_lin = _set_amplitudes(network, part, used_prbs, n_prb, noise_lin)
    window.headers[0] = world.windows.headers[channel]
    window.headers[0]["start"] = slot
    window.places[0, 0]["past"] = place["past"]
    window.mean_sinr_lin[0, 0] = knots[place["knot"]]["snr_lin"] / (noise_lin * (1 + faded_lin))

    report = network.activity.reports[link_of(world, cell, ue)]
    precoder = network.channels.precoders[
        report["rank"] - 1, report["precoder"][report["rank"] - 1], rank - 1, :, :rank
    ]
    for layer in range(rank):  # A profile sums along the whole band, and must not hold another grant's values.
        for tile in range(work.sinr_lin.shape[1]):
            store(work.sinr_lin, (layer, tile), spread(0.0))
    snr_lin, weight = 0.0, 1.0
    for later in range(2 if place["past"] > 0 else 1):
        knot = place["knot"] + later
        if not later or knots[knot]["snr_lin"] != knots[knot - 1]["snr_lin"]:
            user = network.channels.users[channel]
            over_noise_lin = knots[knot]["snr_lin"] / noise_lin
            snr_lin, weight = _estimate(network.channels.filters, user, channel, precoder, over_noise_lin, work)
        rise_lin = _whiten(network, part, knots[knot], weight)
        if not later:
            _note_advantages(window.by_symbol, rank, max(rise_lin - 1, 0.0) / weight, work)
        whitened = work.whitened[part.first_tile : part.end_tile]
        layer_sinr(whitened, precoder, snr_lin, network.method.receiver, work.sinr_lin[:, part.first_tile :])
        first_row = later * len(world.tables.information) * (part.n_samples + 1)
        profiles = window.profiles[0, rank - 1]
        fill_profiles(work.sinr_lin, rank, part.n_samples, world.tables.information, profiles, first_row)


@large_helper
def measure_report(world: World, network: Network, cell: int, ue: int, number: int, used_prbs: np.ndarray) -> None:
    """Make the report of that number a user's present one, if the cells sent on so many PRBs as it was measured."""
    channel, link, n_prb = channel_of(world, cell, ue), link_of(world, cell, ue), world.windows.n_prb
    time = number - world.windows.headers[channel]["first_report"]
    network.activity.reports[link] = world.windows.reports[channel, time]
    report = network.activity.reports[link]
    part = _part_of(world, channel, 0, n_prb)
    noise_lin = _noise_lin(network, channel, used_prbs, n_prb)
    faded_lin = _set_amplitudes(network, part, used_prbs, n_prb, noise_lin)
    if report["is_stand_in"] or (noise_lin == 1 and faded_lin == 0):
        return
    work = network.work
    _whiten(network, part, network.channels.reports[channel, time], 1.0)
    for sample in range(part.end_tile * LANES):
        work.shares[sample // LANES, sample % LANES] = (sample < part.n_samples) / part.n_samples
    band = Band(part.n_samples, work.shares[: part.end_tile], work.sinr_lin, work.profiles, work.held)
    snr_lin = network.channels.reports[channel, time]["snr_lin"] / noise_lin
    report["rank"] = 0
    for rank in network.method.ranks:
        precoder = network.channels.precoders[rank - 1, report["precoder"][rank - 1], rank - 1, :, :rank]
        measure_rank(work.whitened[: part.end_tile], precoder, snr_lin, network.method, band, world.tables, report)
    if network.method.subband_prbs:
        rank = report["rank"]
        precoder = network.channels.precoders[rank - 1, report["precoder"][rank - 1], rank - 1, :, :rank]
        layer_sinr(work.whitened[: part.end_tile], precoder, snr_lin, network.method.receiver, band.sinr_lin)
        key = world.windows.headers[channel]["subband_key"]
        measure_subbands(report, network.method, band, world.tables, key, number, world.links.details[link])
