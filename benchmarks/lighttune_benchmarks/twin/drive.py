"""A drive test has no outcomes. Its twin plays the log's own SNR at the log's speeds, and leaves the rest open."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import qmc

from lighttune_benchmarks.twin.carrier import fields_of_env
from lighttune_benchmarks.twin.unknowns import Space, unknowns_of
from lighttune_gym.config.scenario import build_scenario
from lighttune_gym.envs.files import sources_of
from lighttune_gym.hints import Fields
from lighttune_gym.logs.cells import numbers
from lighttune_gym.logs.log import Log, naming_the_log
from lighttune_gym.logs.options import LogOptions

_N_LINKS = 16
_LEAST_KMH, _MOST_KMH = 1.0, 500.0  # What surrounds a phone at rest still moves.


def _opened(source: Path | pd.DataFrame, options: LogOptions) -> Log:
    where = dict(options.where)
    return Log(source, LogOptions(where=where, is_trace=True), wanted=("mcs", "snr", "cqi"))


def is_drive_test(source: Path | pd.DataFrame, options: LogOptions) -> bool:
    """Return whether a log has an SNR or a CQI, and no outcomes."""
    outcomes = ("ack", "nack", "outcome")
    if options.columns.keys() & outcomes:
        return False
    with naming_the_log(f"log {getattr(source, 'name', 'DataFrame')}"):
        try:
            log = Log(source, options, wanted=("mcs", "snr", "cqi"))
        except ValueError:  # A tool's log may have reports and no grants. Otherwise this raises as well.
            _opened(source, options)
            return True
    has_outcomes = any(log.columns(role) for role in outcomes)
    return not has_outcomes and bool(
        log.tool.no_blocks or log.columns("snr") or log.columns("cqi") or not log.columns("mcs")
    )


def _speeds_kmh(path: Path, options: LogOptions) -> np.ndarray:
    log = _opened(path, options)
    given = options.columns.get("speed")
    column = log.named(given, "--column speed") if given else log.column("speed")
    if column is None or given == "":
        return np.zeros(0)
    speeds_kmh = pd.concat(numbers(chunk[column]) for chunk in log.chunks([column]))
    return speeds_kmh[speeds_kmh.between(0, _MOST_KMH)].to_numpy()


def _trace_fields(path: Path, options: LogOptions) -> Fields:
    fields: Fields = {
        "trace": str(path.absolute()),
        "trace_where": dict(options.where),
        "trace_time_unit": options.time_unit,
    }
    fields["trace_time_column"] = options.columns.get("time")
    for role in "snr", "cqi":
        if options.columns.get(role):
            fields |= {"trace_column": options.columns[role], "trace_kind": role}
    return {name: value for name, value in fields.items() if value}


def drive_links(path: Path, options: LogOptions, env: str | None, held: Fields) -> tuple[list[Fields], list[str]]:
    """Return the fields of a twin's links, and notes on what was read."""
    carrier = {"direction": options.direction or "downlink"} | fields_of_env(env) | _trace_fields(path, options) | held
    carrier |= {"snr_db": held.get("snr_db"), "p0_dbm": None}
    (source,) = sources_of(build_scenario(carrier), 6000, 0)
    notes = [
        f"Read {source.summary}.",
        "It has no outcomes, so it is taken as a drive test, and the twin cannot be checked.",
    ]
    speeds_kmh = np.zeros(0) if held.keys() & {"speed_kmh", "doppler_hz"} else _speeds_kmh(path, options)
    told = {"trace": path, "shadowing_db": 0} | ({"speed_kmh": 0} if len(speeds_kmh) else {})
    space = Space(unknowns_of(carrier, told | held, has_policy=True), held)
    links = [carrier | space.values(point) for point in qmc.LatinHypercube(len(space.unknowns), rng=0).random(_N_LINKS)]
    if len(speeds_kmh):
        quantiles_kmh = np.quantile(speeds_kmh, (np.arange(_N_LINKS) + 0.5) / _N_LINKS).clip(_LEAST_KMH).round(1)
        links = [fields | {"speed_kmh": kmh} for fields, kmh in zip(links, quantiles_kmh.tolist(), strict=True)]
        notes.append(f"The links move at its speeds, from {quantiles_kmh[0]:g} to {quantiles_kmh[-1]:g} km/h.")
    return links, [*notes, f"It leaves open: {', '.join(one.name for one in space.unknowns if not one.needs)}."]
