"""The whole names by which a log's columns are known. Letter case and punctuation do not count."""

import re
from typing import NamedTuple

from lighttune_gym.logs.cells import words

__all__ = ["DIRECTIONS", "LABELS", "ROLES"]


class Role(NamedTuple):
    """What a column can hold, and the names that say so."""

    meaning: str
    names: str


ROLES = {
    "time": Role(
        "The time of the row",
        "time, timestamp, datetime, ts, t, arrival, arrival_time, epoch, unix_time, sim_time, elapsed, date",
    ),
    "frame": Role("The system frame number, which may wrap", "frame, sfn"),
    "subframe": Role("The subframe's number within its frame", "subframe, subf, sframe"),
    "slot": Role(
        "The slot's number within its frame or subframe, or else counted without end",
        "slot, slot_index, slot_idx, abs_slot, tti",
    ),
    "snr": Role("The SNR in dB. Beside an MCS, it is that block's own", "snr, sinr, cinr, sinr_eff, lte_sinr, nr_sinr"),
    "cqi": Role("The latest reported CQI", "cqi, cqi0, wb_cqi, wideband_cqi"),
    "cqi1": Role("The CQI of the second codeword", "cqi1"),
    "ri": Role("The latest reported rank, from 1", "ri, rank_indicator"),
    "mcs": Role("The block's MCS", "mcs, mcs_index, mcs_idx, i_mcs"),
    "mcs_table": Role("1 to 4, or 64qam, 256qam, qam64LowSE and 1024qam", "mcs_table"),
    "rank": Role("The block's layers", "rank, layers, num_layers, n_layers, nr_of_layers, nof_layers"),
    "prbs": Role("The block's width in PRBs", "prbs, n_prb, n_prbs, num_prb, num_prbs, nof_prb, rbs, num_rbs, rb_size"),
    "ack": Role(
        "1 or true if the block was decoded",
        "ack, acked, is_ack, harq_ack, harq_feedback, crc_ok, crc_pass, success, decoded, correct, ok",
    ),
    "nack": Role(
        "1 or true if the block was not decoded",
        "nack, is_nack, crc_error, crc_fail, crc_failed, failed, error, block_error, corrupt",
    ),
    "outcome": Role(
        "A word such as OK, KO, ACK, NACK, true or false", "crc, crc_result, crc_status, ack_nack, outcome"
    ),
    "new_tx": Role("1 or true for a first transmission", "new_tx, new_data, is_new, first_tx"),
    "retx": Role("0, false or empty for a first transmission", "retx, is_retx, retransmission"),
    "attempt": Role(
        "The number of the transmission, counted from 0 or from 1",
        "attempt, round, harq_round, tx_count, nof_retx, nrtx, retx_count",
    ),
    "rv": Role("The redundancy version, 0 for a first transmission", "rv"),
    "harq": Role(
        "The HARQ process, which sends again after a NACK", "harq, harq_id, harq_pid, harq_process, h_id, pid"
    ),
    "direction": Role("DL or UL", "direction, dir, dl_ul"),
    "cell": Role("Tells cells apart", "cell, cell_id, cell_index, serving_cell, pci"),
    "carrier": Role("Tells carriers apart", "carrier, carrier_index, cc, cc_id, component_carrier_id, bwp_id"),
    "ue": Role("Tells users apart", "ue, ue_id, ue_index, user, user_id, rnti, c_rnti, imsi, imei, supi, device_id"),
    "speed": Role("The phone's speed in km/h", "speed, speed_kmh, speed_kph"),
    "bytes": Role("A packet's size", "bytes, size, size_bytes, packet_bytes, packet_size, length, len, frame_len"),
    "deadline": Role("The time that a packet may take", "deadline, budget, delay_budget, pdb"),
    "codeword": Role("Tells a user's streams apart", "codeword, cw, cw_index, tb, tb_index, tb_idx, stream, stream_id"),
}
LABELS = ("cell", "carrier", "ue", "codeword")  # A log may have several columns of each.
DIRECTIONS = dict.fromkeys(("dl", "down", "downlink", "pdsch"), "downlink")
DIRECTIONS |= dict.fromkeys(("ul", "up", "uplink", "pusch"), "uplink")
TIME_UNITS = {"s": "s", "sec": "s", "seconds": "s", "ms": "ms", "msec": "ms", "millis": "ms", "milliseconds": "ms"}
TIME_UNITS |= {"us": "us", "usec": "us", "microseconds": "us", "ns": "ns", "nanoseconds": "ns"}
_UNITS = {"time": TIME_UNITS, "deadline": TIME_UNITS, "snr": {"db": "db", "lin": "linear", "linear": "linear"}}
_MARKS = DIRECTIONS | dict.fromkeys(("ss", "csi", "rs"), "downlink")  # The latter are reference signals.
_BY_NAME = {
    name.replace("_", ""): (role, place)
    for role, (_, names) in ROLES.items()
    for place, name in enumerate(names.split(", "))
}
_MARK = f"({'|'.join(_MARKS)})?"
_WHOLE_NAME = re.compile(f"{_MARK}({'|'.join(_BY_NAME)}){_MARK}(ms|us|ns|sec|db|linear|lin)?")


class Meaning(NamedTuple):
    """What a column's name says."""

    role: str = ""  # none, if the name is not known
    direction: str | None = None
    unit: str | None = None
    place: int = 0  # in its role's list of names


def meaning_of(name: str) -> Meaning:
    """Read a name of the list, which may have a direction before or after it, and a unit at its end."""
    *first_words, last_word = words(name) or [""]
    has_unit_word = bool(first_words) and any(last_word in units for units in _UNITS.values())
    if not (match := _WHOLE_NAME.fullmatch("".join(first_words if has_unit_word else words(name)))):
        return Meaning()
    mark_before, listed, mark_after, joined_unit = match.groups()
    role, place = _BY_NAME[listed]
    spelt_unit = last_word if has_unit_word else joined_unit
    unit = _UNITS.get(role, {}).get(spelt_unit)
    if spelt_unit and not unit:
        return Meaning()
    return Meaning(role, _MARKS.get(mark_before or mark_after), unit, place)
