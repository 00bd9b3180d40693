"""When packets arrive, and how large they are. Both follow from a key and the packet's number, or from a trace."""

import math

import numpy as np

from lighttune_gym.channel.streams import random_bits, uniform
from lighttune_gym.config.subjects import TRAFFICS
from lighttune_gym.engine.traffic.sessions import count_packets, packet_bytes, pause_before_ms
from lighttune_gym.engine.traffic.state import Settings
from lighttune_gym.kernels.jit import helper

FULL, FTP, PERIODIC, SESSIONS, TRACE = map(TRAFFICS.index, ("full", "ftp", "periodic", "sessions", "trace"))
# TR 38.838 5.1.1: truncated Gaussians. A frame's size is in shares of the mean.
_SIZE_DEVIATION, _SIZE_LIMIT = 0.105, 0.5
_JITTER_DEVIATION_MS, _JITTER_LIMIT_MS = 2.0, 4.0
_FILE_LIMIT = 20.0  # of a size's logarithm, so that its bits can be counted


@helper
def _truncated_normal(key: int, deviation: float, limit: float) -> float:
    index, value = 0, math.inf
    while abs(value) > limit:
        radius = math.sqrt(-2 * math.log(1 - uniform(key, index)))
        value = deviation * radius * math.cos(2 * math.pi * uniform(key, index + 1))
        index += 2
    return value


@helper
def draw_packet(source: np.void, settings: Settings) -> None:
    """Replace a source's next packet by the one after."""
    source["n_drawn"] += 1
    key, number = source["key"], source["n_drawn"]
    traffic = source["traffic"]
    mean_bits = settings.packet_bits[traffic]
    gap_ms = settings.packet_gaps_ms[traffic]
    source["budget_ms"] = settings.budget_ms
    if traffic == FULL or (traffic == TRACE and source["next_row"] == source["end_row"]):
        source["arrival_ms"] = math.inf
    elif traffic == TRACE:
        row = source["next_row"]
        source["next_row"] += 1
        source["arrival_ms"] = settings.trace.times_ms[row] - source["start_ms"]
        source["size_bits"] = settings.trace.sizes_bits[row]
        if not math.isnan(settings.trace.budgets_ms[row]):
            source["budget_ms"] = settings.trace.budgets_ms[row]
    elif source["is_session"]:
        is_over = number > count_packets(settings.sessions, key)
        source["arrival_ms"] += math.inf if is_over else pause_before_ms(settings.sessions, key, number)
        source["size_bits"] = 8 * packet_bytes(settings.sessions, key, number)
    elif traffic in (FTP, SESSIONS):  # FTP model 3: files of one size, as a Poisson process.
        source["arrival_ms"] -= gap_ms * math.log(1 - uniform(key, number))
        source["size_bits"] = int(mean_bits)
        if settings.file_spread:
            deviation = _truncated_normal(random_bits(key, -number), settings.file_spread, _FILE_LIMIT)
            source["size_bits"] = 8 * math.ceil(mean_bits / 8 * math.exp(deviation - settings.file_spread**2 / 2))
    elif traffic == PERIODIC:
        source["arrival_ms"] = (number - 1 + uniform(key, 0)) * gap_ms
        source["size_bits"] = int(mean_bits)
    else:
        due_ms = (number - 1 + uniform(key, 0)) * gap_ms
        jitter_ms = _truncated_normal(random_bits(key, 2 * number), _JITTER_DEVIATION_MS, _JITTER_LIMIT_MS)
        share = 1 + _truncated_normal(random_bits(key, 2 * number + 1), _SIZE_DEVIATION, _SIZE_LIMIT)
        source["arrival_ms"] = max(due_ms + jitter_ms, source["arrival_ms"])  # Frames keep their order.
        source["size_bits"] = 8 * math.ceil(share * mean_bits / 8)


@helper
def begin_source(source: np.void, session_key: int, first_slot: int, settings: Settings) -> None:
    """Draw a user's first packet within the episode. Without a session's key, the source keeps its own."""
    if session_key:
        source["key"] = session_key
        source["n_drawn"] = 0
        source["is_session"] = True
        source["arrival_ms"] = first_slot * settings.slot_ms
    draw_packet(source, settings)
    while source["is_session"] and source["arrival_ms"] < 0:
        draw_packet(source, settings)
