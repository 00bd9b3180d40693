"""Which columns of a log of transmissions hold what."""

from collections.abc import Mapping

from lighttune_gym.logs.columns import listing, named_column, parts
from lighttune_gym.logs.table import Table, words

# Each role's usual names, without their punctuation and letter case; the better ones come first.
_NAMES = {
    "ack": "ack, acked, crcok, harqack, crc, crcresult, crcpass, isack, acknack, harqfeedback, success, decoded, ok",
    "nack": "nack, isnack, crcerror, crcfail, crcfailed, failed, error, blockerror",
    "mcs": "mcs, mcsindex, mcsidx, imcs",
    "slot": "slot, slotindex, slotidx, absslot, tti",
    "frame": "sfn, frame",
    "time": "timems, timeus, times, timens, time, timestamp, timestampms, timestampus, tms, ts, t, datetime",
    "ue": "ue, rnti, ueid, crnti, user, userid, ueindex, imsi",
    "carrier": "carrier, cell, cc, ccid, cellid, cellindex, carrierindex, servingcell, pci",
    "codeword": "codeword, tb, cw, tbindex, tbidx, cwindex",
    "direction": "direction, dir",
    "rank": "rank, layers, numlayers, nlayers, nroflayers, noflayers",
    "ri": "ri, rankindicator",
    "prbs": "prbs, nprb, nprbs, numprb, numprbs, rbs, numrbs, rbsize, nofprb",
    "cqi": "cqi, cqi0, wbcqi, widebandcqi",
    "cqi1": "cqi1",
    "sinr_db": "sinrdb, snrdb, sinr, snr",
    "harq": "harq, harqid, harqpid, hid, pid, harqprocess",
    "attempt": "attempt, round, harqround, txcount, nofretx, nrtx, retxcount",
    "new_tx": "newtx, newdata, isnew, firsttx",
    "retx": "retx, isretx, retransmission",
    "rv": "rv",
    "mcs_table": "mcstable",
}
ROLES = tuple(_NAMES)
_ALIASES = {"time_ms": "time", "cell": "carrier", "layers": "rank", "sinr": "sinr_db"}
_DIRECTIONS = {"dl", "ul", "pdsch", "pusch"}


def _bare(name: str) -> str:
    return "".join(word for word in words(name) if word not in _DIRECTIONS)


def is_mcs(name: str, given: Mapping[str, int | str]) -> bool:
    """Return whether a column's name is that of the MCS."""
    return words(name) == words(str(given["mcs"])) if "mcs" in given else "mcs" in parts(name) or _bare(name) == "imcs"


def _found(table: Table, role: str, taken: set[int]) -> int | None:
    for name in _NAMES[role].split(", "):
        found = [column for column, own in enumerate(table.names) if _bare(own) == name and column not in taken]
        if len(found) > 1:
            rivals = [table.names[column] for column in found]
            raise ValueError(
                f"{role} may be any of the columns {rivals}; choose one, as in --column {role}={rivals[0]}"
            )
        if found:
            return found[0]
    return None


def roles_of(table: Table, given: Mapping[str, int | str]) -> dict[str, int]:
    """Return the column of each role that the log has. A role that is given as "" is left out."""
    given = {_ALIASES.get(role.lower(), role.lower()): name for role, name in given.items()}
    if unknown := given.keys() - ROLES:
        raise ValueError(f"a column's role must be one of time_ms, {', '.join(ROLES)}, got {unknown.pop()!r}")
    roles = {role: named_column(table, f"the column for {role}", name) for role, name in given.items() if name != ""}
    # A role that the user has named puts out those that would stand in for it.
    rivals = ({"ack", "nack"}, {"time", "slot"}, {"attempt", "new_tx", "retx", "rv"})
    settled = set(given).union(*(group for group in rivals if group & roles.keys()))
    for role in (role for role in ROLES if role not in settled):
        if (column := _found(table, role, {*roles.values()})) is not None:
            roles[role] = column
    for needed in ("ack", "nack"), ("mcs",), ("time", "slot"):
        if not roles.keys() & needed:
            role = "time_ms=NAME or --column slot" if "time" in needed else needed[0]
            raise ValueError(
                f"no column is known to be the {' or '.join(needed)};"
                f" give --column {role}=NAME, one of {listing(table)}"
            )
    if "time" in roles:  # A slot beside a time may count only within its frame.
        roles = {role: column for role, column in roles.items() if role not in ("slot", "frame")}
    return roles
