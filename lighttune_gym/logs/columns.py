"""Which of a log's columns hold a link's quality and the time."""

import re

from lighttune_gym.config.scenario import Scenario
from lighttune_gym.logs.table import Table, words

_NAMES = {"snr": {"snr", "sinr", "rssnr", "snrdb", "sinrdb"}, "cqi": {"cqi"}}
_UPLINK, LINEAR = {"ul", "uplink", "pusch", "pucch"}, {"lin", "linear"}
_DOWNLINK = {"dl", "downlink", "pdsch", "ss", "csi"}
_TIME_WORDS = ({"timestamp", "datetime", "ts", "epoch"}, {"time", "t", "elapsed"}, {"date"})  # best first


def parts(name: str) -> set[str]:
    """Return a name's words, also as its capitals split them."""
    return {*words(name), *words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))}


def kind_of(name: str) -> str | None:
    """Return "snr" or "cqi", if the name says so."""
    return next((kind for kind, known in _NAMES.items() if known & parts(name)), None)


def is_uplink(table: Table, column: int) -> bool:
    """A base station's console has a CQI, two MCS and the uplink's SNR. A UE's has no CQI, and the downlink's SNR."""
    firsts = [words(name)[:1] for name in table.names]
    is_base_station = firsts.count(["mcs"]) > 1 and ["cqi"] in firsts
    return bool(_UPLINK & parts(table.names[column])) or (is_base_station and kind_of(table.names[column]) == "snr")


def listing(table: Table) -> str:
    """Name a table's columns, for a message."""
    names = [name for name in table.names if name][:60]
    return f"the columns {names}" if names else f"the unnamed columns 0 to {len(table.names) - 1}"


def named_column(table: Table, option: str, given: int | str) -> int:
    """Return the column that one of the user's options names."""
    found = [
        i
        for i, name in enumerate(table.names)
        if (i == given if isinstance(given, int) else words(name) == words(given))
    ]
    if len(found) != 1:
        raise ValueError(f"{option} must name one of {listing(table)}, got {given!r}")
    return found[0]


def value_column(table: Table, scenario: Scenario) -> int:
    """Return the given or the only column, else that of the SNR in the scenario's direction, else that of the CQI."""
    if scenario.trace_column is not None:
        return named_column(table, "trace_column", scenario.trace_column)
    filled = [column for column in table.sample if table.sample[column].any()]
    usable = [column for column in range(len(table.names)) if not is_uplink(table, column)]
    if scenario.is_uplink:  # An SNR that says nothing of its direction will do, and a CQI will not.
        marked = [column for column in range(len(table.names)) if column not in usable and kind_of(table.names[column])]
        usable = [column for column in marked if "pucch" not in parts(table.names[column])] or [
            column for column in usable if not (_DOWNLINK | {"cqi"}) & parts(table.names[column])
        ]
    if len(filled) == 1 and filled[0] in usable:
        return filled[0]
    wanted = "cqi" if scenario.trace_cqi_table else scenario.trace_kind
    for kind in [wanted.removesuffix("_linear")] if wanted else _NAMES:
        found = [column for column in usable if kind_of(table.names[column]) == kind]
        found = [i for i in found if bool(LINEAR & parts(table.names[i])) == (wanted == "snr_linear")] or found
        found = [column for column in found if _NAMES[kind] & {*words(table.names[column])}] or found
        if len(found) == 1:
            return found[0]
        if found:
            break
    has_other = not scenario.is_uplink and any(
        kind_of(table.names[i]) for i in range(len(table.names)) if i not in usable
    )
    advice = "direction='uplink' for the uplink's, or " * has_other
    raise ValueError(
        f"no single column is the {scenario.direction}'s SNR{' or CQI' * (not scenario.is_uplink)};"
        f" give {advice}trace_column, one of {listing(table)}"
    )


def time_column(table: Table, given: int | str | None) -> int:
    """Return the given column, or the one that is named for the time."""
    if given is not None:
        return named_column(table, "trace_time_column", given)
    by_words = ([i for i, name in enumerate(table.names) if known & {*words(name)}] for known in _TIME_WORDS)
    if len(found := next(filter(None, by_words), [])) != 1:
        raise ValueError("no single column is the time; give trace_step_ms (milliseconds a row) or trace_time_column")
    return found[0]
