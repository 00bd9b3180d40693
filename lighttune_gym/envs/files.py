"""The files that a scenario comes from or plays: TOML, logs and channel arrays."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from lighttune_gym.envs.catalogue import ENV_IDS, TABLE_FIELDS, register, resolve_scenario, with_own_copies
from lighttune_gym.hints import Fields, GivenFields

if TYPE_CHECKING:
    from lighttune_gym.channel.pieces import Pieces
    from lighttune_gym.config.scenario import Scenario

__all__ = [
    "FORMAT_VERSION",
    "PATH_FIELDS",
    "Source",
    "anchored",
    "files_of",
    "lower_keys",
    "read_scenario",
    "read_toml",
    "register_scenario",
    "sources_of",
    "with_saved_copies",
]

FORMAT_VERSION = 1
MAX_TOML_BYTES = 1_000_000
PATH_FIELDS = (*TABLE_FIELDS, "channel_array")


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    """Read one of our TOML files, with its keys in lower case and its format version checked and removed."""
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise ValueError(f"it is larger than {MAX_TOML_BYTES} bytes")
        table = lower_keys(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read the {kind} file {str(path)!r} as TOML in UTF-8: {error}") from None
    if (version := table.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise ValueError(f"{path}: format_version must be {FORMAT_VERSION} for this release, got {version!r}")
    return table


def lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Return a table with its keys in lower case."""
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise ValueError(f"a key is given twice, in different letter case, among {', '.join(table)}")
    return lowered


def anchored(fields: Fields, folder: Path) -> Fields:
    """Return the fields with their paths taken as relative to a folder."""
    return fields | {name: str(folder.resolve() / str(fields[name])) for name in files_of(fields)}


def files_of(fields: GivenFields) -> dict[str, str]:
    """Return by field the files that a scenario reads."""
    from lighttune_gym.config.own_scheduler import scheduler_file

    found = {name: str(fields[name]) for name in PATH_FIELDS if fields.get(name)}
    return found | ({"scheduler": file} if (file := scheduler_file(fields.get("scheduler"))) else {})


def read_scenario(path: Path) -> tuple[str, dict[str, Any]]:
    """Return a file's base env id and its fields, checked."""
    fields = anchored(read_toml(path, "scenario"), path.parent)
    base = fields.pop("base", None)
    if not isinstance(base, str) or base not in ENV_IDS:
        raise ValueError(f"{path}: base must be an env id such as 'LinkAdapt-TDLB50-v0', got {base!r}")
    try:
        resolve_scenario(*ENV_IDS[base], fields)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return base, fields


def register_scenario(path: str | Path) -> str:
    """Register a TOML scenario and return its id, for `gym.make`, `gym.make_vec` and any other taker of ids."""
    base, fields = read_scenario(Path(path))
    family, preset = ENV_IDS[base]
    env_id = f"LinkAdaptFile-{re.sub(r'[^A-Za-z0-9]', '_', Path(path).stem)}-v0"
    keywords = {"family": family, "preset": preset, **fields}
    # Two files of one name, or an edited file, must not take over an id that is in use.
    while env_id in gym.registry and gym.registry[env_id].kwargs != keywords:
        env_id = env_id.removesuffix("-v0") + "_-v0"
    if env_id not in gym.registry:
        register(env_id, **keywords)
    return env_id


def with_saved_copies(fields: GivenFields, folder: Path) -> Fields:
    """Return the fields with each DataFrame or channel written to a file in the folder, which reads just the same."""
    from lighttune_gym.config.fields import plain

    fields = plain(with_own_copies(fields))
    for name in TABLE_FIELDS:
        if text := getattr(fields.get(name), "text", None):
            fields[name] = folder / f"{name}.csv"
            fields[name].write_bytes(text.encode())
    if (values := getattr(fields.get("channel_array"), "values", None)) is not None:
        fields["channel_array"] = folder / "channel_array.npy"
        np.save(fields["channel_array"], values, allow_pickle=False)
    return fields


class Source(NamedTuple):
    """A log, a trace of packets or a channel array that a scenario plays."""

    name: str
    summary: str
    duration_ms: float
    pieces: "Pieces"
    field: str  # that names it
    start_field: str  # that can say where all episodes start


def sources_of(scenario: "Scenario", n_slots: int, seed: int) -> list[Source]:
    """Read and describe what a scenario plays, with a seed's part of it in episodes of so many slots."""
    from lighttune_gym.channel.array import array_of
    from lighttune_gym.channel.episode import array_pieces, log_pieces
    from lighttune_gym.engine.traffic.replay import packet_pieces
    from lighttune_gym.logs.snr_log import snr_log_of

    sources = []
    if log := snr_log_of(scenario):
        pieces = log_pieces(scenario, log, n_slots, seed)
        sources.append(Source(log.name, log.summary, log.edges_ms.item(-1), pieces, "trace", "trace_start_s"))
    if scenario.traffic_trace:
        from lighttune_gym.logs.packets import packets_of

        packets = packets_of(scenario)
        pieces = packet_pieces(scenario, packets, seed)
        fields = "traffic_trace", "traffic_trace_start_s"
        sources.append(Source(packets.name, packets.summary, packets.duration_ms, pieces, *fields))
    if path := scenario.channel_array:
        n_users, n_held, n_prb, n_rx, n_tx = array_of(scenario).shape
        duration_ms = n_held * scenario.slot_ms
        pieces = array_pieces(scenario, n_slots, seed)
        summary = f"{n_held:,} slots, {duration_ms / 1e3:g} s, {n_prb} PRBs, {n_tx} Tx and {n_rx} Rx"
        summary = f"{n_users:,} users, {summary}" if n_users > 1 else summary
        sources.append(
            Source(repr(str(path)), summary, duration_ms, pieces, "channel_array", "channel_array_start_slot")
        )
    return sources
