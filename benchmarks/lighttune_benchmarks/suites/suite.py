"""Suites: which scenarios, SNRs, seeds and agents are compared."""

import difflib
import math
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import gymnasium as gym
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lighttune_benchmarks.common.console import console
from lighttune_benchmarks.common.digests import file_digest
from lighttune_benchmarks.common.options import split_label, storable
from lighttune_benchmarks.suites.seed_counts import usual_seeds
from lighttune_benchmarks.suites.sweep import checked_sweep, count_points, field_points
from lighttune_gym import ENV_IDS, FAMILIES, Scenario, scenario_of
from lighttune_gym.config.ceiling import USUAL_CEILING, checked_ceiling
from lighttune_gym.config.plausibility import IdleFieldError
from lighttune_gym.config.seeds import FIRST_TEST_SEED, fresh_seed
from lighttune_gym.envs.catalogue import GNB_PRESETS
from lighttune_gym.envs.files import PATH_FIELDS, anchored, files_of, lower_keys, read_scenario, read_toml, sources_of
from lighttune_gym.hints import Fields, GivenFields

SUITES = Path(__file__).parent
MAX_SEEDS = 10_000
MAX_EPISODES = 1_000_000
MAX_STEPS = 10_000_000
MAX_CONDITIONS, _NO_STEP_LIMIT = 20_000, 10**9
_CUSTOM_AGENTS = ("fixed", "illa", "olla", "lighttune", "ppo")  # for envs without a suite or an agent
_MOST_PIECES = 200  # of a log, that a run plays by default; they are spread over all of it
_QUICK_STEPS = {"ue": 100, "slot": 4000}

_Fields = Annotated[
    dict[str, Any], BeforeValidator(lambda table: lower_keys(table) if isinstance(table, dict) else table)
]
_Snrs = Annotated[
    list[float | tuple[float, float]] | None,
    BeforeValidator(lambda snr: [snr] if isinstance(snr, int | float) else snr),
]


class Row(BaseModel):
    """A suite's scenario. Its SNRs, warm-up and fields come before the suite's."""

    model_config = ConfigDict(extra="forbid")

    env: str
    name: str | None = None
    snr_db: _Snrs = None
    warm_up_ms: Annotated[float | None, Field(ge=0, allow_inf_nan=False)] = None
    most_warm_up_share: Annotated[float | None, Field(ge=0, lt=1)] = None
    fields: _Fields = {}


class Suite(BaseModel):
    """As a TOML file states it. Without SNRs, each scenario keeps its own; a pair is a band to draw from."""

    model_config = ConfigDict(extra="forbid")

    name: str
    version: int = 1
    description: str = ""
    agents: list[str] = []
    reference: str = "olla"
    tuned_for: str | None = None
    all_trainings: bool = False
    overall: Literal["mean", "geometric"] = "mean"  # how the scenarios are joined
    are_alternatives: bool = False  # One of the scenarios is the true one, so intervals include their spread.
    best_classical: bool = False  # whether that derived row is shown
    bler_ceiling: Annotated[float | None, BeforeValidator(checked_ceiling)] = USUAL_CEILING
    further_ceilings: list[Annotated[float, BeforeValidator(checked_ceiling)]] = []  # each with a board of its own
    warm_up_ms: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0  # an episode's start: played, and not scored
    most_warm_up_share: Annotated[float | None, Field(ge=0, lt=1)] = None  # of an episode that is too short for that
    snr_db: _Snrs = None
    # Where none are stated, `choose_suite` sets what the ceiling needs.
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] = 5
    first_seed: Annotated[int, Field(ge=0, le=2**62)] = FIRST_TEST_SEED
    fields: _Fields = {}
    sweep: dict[str, list[Any]] = {}  # values by scenario field, or by AGENT.parameter
    sweeps_snr: bool = False  # Each SNR is then judged by itself, as the points of any sweep are.
    scenarios: Annotated[list[Row], Field(min_length=1)]

    @property
    def seed_range(self) -> range:
        """The seeds of each condition."""
        return range(self.first_seed, self.first_seed + self.seeds)


class Condition(NamedTuple):
    """A scenario at one SNR."""

    scenario: str
    snr: str  # as a label
    env_id: str
    fields: Fields
    files: dict[str, str]  # path: digest
    swept: dict[str, Any] = {}  # noqa: RUF012
    warm_up_slots: int = 0

    @property
    def name(self) -> str:
        """What results are filed under."""
        return f"{self.scenario} @ {self.snr}" + "".join(f", {name}={value}" for name, value in self.swept.items())

    @property
    def family(self) -> str:
        """The env's family."""
        return ENV_IDS[self.env_id][0]

    @property
    def has_function(self) -> bool:
        """Whether its scheduler exists only in this process."""
        return callable(self.fields.get("scheduler"))

    def resolved(self) -> Scenario:
        """Return every field in force."""
        return scenario_of(self.env_id, **self.fields)[0]

    def count_slots(self) -> int:
        """Return how many slots an episode has."""
        return FAMILIES[self.family].timing(self.resolved()).end_slot

    def count_periods(self) -> int:
        """Return how many CSI periods."""
        return -(-self.count_slots() // self.resolved().csi_period_slots)

    def identity(self) -> dict[str, Any]:
        """Return what makes it this condition, wherever its files lie and however its fields were spelt."""
        fields = self.resolved().model_dump(mode="json")
        preset = Scenario().model_dump(mode="json")
        changed = {name: value for name, value in fields.items() if value != preset[name]}
        contents = {name: self.files[path] for name, path in files_of(self.fields).items()}
        if "scheduler" in contents:
            contents["scheduler"] = f"{fields['scheduler'].rpartition(':')[2]} {contents['scheduler']}"
        swept = {"swept": self.swept} if self.swept else {}
        changed |= {"warm_up_ms": self.warm_up_slots * self.resolved().slot_ms} if self.warm_up_slots else {}
        return {"scenario": self.scenario, "snr": self.snr, "env_id": self.env_id, **changed, **contents, **swept}


def suite_names() -> list[str]:
    """Return the shipped suites."""
    return sorted(path.stem for path in SUITES.glob("*.toml"))


def _checked(table: Mapping[str, Any], where: str) -> Suite:
    try:
        return Suite(**table)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "value_error":
            raise ValueError(f"{where}{first['ctx']['error']}") from None
        got = "" if first["type"] == "missing" else f", got {first['input']!r}"
        raise ValueError(f"{where}{'.'.join(map(str, first['loc']))}: {first['msg']}{got}") from None


def _beside(folder: Path, text: str, suffix: str) -> str:
    return str(folder / text) if suffix in text.lower().partition("=")[0] else text


def _agent_beside(folder: Path, text: str) -> str:
    label, spec = split_label(text)
    return (f"{label}=" if label else "") + _beside(folder, spec, ".py:")


def load_suite(name: str | Path) -> Suite:
    """Read a shipped suite, or a TOML file, whose paths are relative to itself."""
    path = SUITES / f"{name}.toml" if name in suite_names() else Path(name)
    if not path.is_file():
        raise ValueError(f"suite must be one of {', '.join(suite_names())} or a TOML file, got {str(name)!r}")
    if name in suite_names() and Path(name).is_file():
        console.print(f"Taking the shipped suite {name}; for the file of that name, write ./{name}")
    table = read_toml(path, "suite")
    table.pop("bler_bound", None)  # Stored suites may ask for the bound, by which every board is judged.
    if isinstance(rows := table.get("scenarios"), list):
        table["scenarios"] = [lower_keys(row) if isinstance(row, dict) else {"env": row} for row in rows]
    suite = _checked({"name": path.stem} | table, f"{path}: ")
    folder = path.resolve().parent
    suite.fields = anchored(suite.fields, folder)
    suite.agents = [_agent_beside(folder, agent) for agent in suite.agents]
    suite.reference = _agent_beside(folder, suite.reference)
    for row in suite.scenarios:
        row.env, row.fields = _beside(folder, row.env, ".toml"), anchored(row.fields, folder)
    return suite


def _has_own_snr(row: Row) -> bool:
    env_id, given = base_of(row.env)
    family, preset = ENV_IDS[env_id]
    return (
        family == "cell"
        or preset in ("Trace", *GNB_PRESETS)
        or bool({"snr_db", "trace", "p0_dbm"} & {*given, *row.fields})
    )


def chosen_first_seed(first_seed: int | None, is_fresh: bool) -> int | None:
    """Return the given first seed, or a fresh one."""
    if not is_fresh:
        return first_seed
    if first_seed is not None:
        raise ValueError(f"give a first seed or fresh seeds, got both, and the first seed {first_seed}")
    console.print(f"The seeds count from {(seed := fresh_seed())}; give that as the first seed to resume or repeat.")
    return seed


def _make_custom(suite: Suite, chosen_fields: set[str]) -> None:
    """Turn the quick suite, with a user's envs in it, into a suite of their own."""
    suite.name = "custom"
    suite.version = 1
    suite.description = ""
    suite.fields = {}
    suite.agents, suite.tuned_for = list(_CUSTOM_AGENTS), None
    for row in suite.scenarios:
        env_id, given = base_of(row.env)
        family, preset = ENV_IDS[env_id]
        if preset == "Siso" or family not in _QUICK_STEPS:  # These keep their own length, and are scored whole.
            row.warm_up_ms = 0.0
        elif "episode_steps" not in {*given, *chosen_fields}:
            row.fields = {"episode_steps": _QUICK_STEPS[family]}


def choose_suite(
    name: str | Path | None = None,
    envs: Sequence[str | Path] = (),
    snr_db: Sequence[float] = (),
    seeds: int | None = None,
    first_seed: int | None = None,
    fields: GivenFields | None = None,
    sweep: Mapping[str, Any] | None = None,
    bler_ceiling: float | str | None = None,
    warm_up_ms: float | None = None,
) -> Suite:
    """Lay a user's choices over a suite. Envs without one get the quick suite's SNRs, length and warm-up."""
    suite = load_suite(name or "quick")
    fields = anchored(dict(fields or {}), Path())
    sweep = checked_sweep(suite.sweep | dict(sweep or {}), {*fields, *(["snr_db"] if snr_db else [])})
    has_seeds = seeds is not None or ("seeds" in suite.model_fields_set and bool(name or not envs))
    suite.sweeps_snr |= "snr_db" in sweep
    snr_db, suite.sweep = sweep.pop("snr_db", snr_db), sweep
    if snr_db and "snr_db" in fields:
        raise ValueError(f"the SNR is given twice, as {list(snr_db)} and as the field snr_db={fields['snr_db']!r}")
    if envs:
        rows_by_env = [[row for row in suite.scenarios if name and str(env) in (row.env, row.name)] for env in envs]
        suite.scenarios = [
            row for env, rows in zip(envs, rows_by_env, strict=True) for row in rows or [Row(env=str(env))]
        ]
    if envs and not name:
        _make_custom(suite, {*sweep, *fields})
    for row in suite.scenarios:
        row.fields |= fields
        if warm_up_ms is not None:
            row.warm_up_ms = row.most_warm_up_share = None
        if snr_db or "snr_db" in fields:
            row.snr_db = list(snr_db)
        elif not name and _has_own_snr(row):
            row.snr_db = []
    changes: dict[str, Any] = {"seeds": seeds, "first_seed": first_seed}
    changes = {key: value for key, value in changes.items() if value is not None}
    if bler_ceiling is not None:
        changes |= {"bler_ceiling": bler_ceiling, "further_ceilings": []}
    if warm_up_ms is not None:
        changes |= {"warm_up_ms": warm_up_ms, "most_warm_up_share": None}
    suite = _checked(suite.model_dump() | changes, "")
    if not has_seeds:
        needed = map(usual_seeds, [suite.bler_ceiling, *suite.further_ceilings])
        suite.seeds = max(*needed, count_pieces(suite, suite.first_seed))
    return suite


def count_pieces(suite: Suite, seed: int) -> int:
    """Return how many episodes fill a seed's part of the suite's longest log, trace or array, up to a limit."""
    named = [
        *suite.fields,
        *suite.sweep,
        *(name for row in suite.scenarios for name in base_of(row.env)[1] | row.fields),
    ]
    if not {*named} & {*PATH_FIELDS}:
        return 0
    counts = [0]
    for condition in conditions_of(suite.model_copy(update={"seeds": 1})):
        scenario = condition.resolved()
        sources = sources_of(scenario, condition.count_slots(), seed)
        counts += [source.pieces.count for source in sources if getattr(scenario, source.start_field) is None]
    return min(max(counts), _MOST_PIECES)


def base_of(env: str) -> tuple[str, dict[str, Any]]:
    """Return the registered id behind an id or a scenario file, and the fields laid over it."""
    env = env.removeprefix("lighttune_gym:")
    if env in ENV_IDS:
        return env, {}
    if env.lower().endswith(".toml"):
        return read_scenario(Path(env))
    if env in gym.registry and "preset" in (fields := dict(gym.registry[env].kwargs)):  # from register_scenario
        key = fields.pop("family"), fields.pop("preset")
        return next(env_id for env_id in ENV_IDS if ENV_IDS[env_id] == key), fields
    close = difflib.get_close_matches(env, ENV_IDS, n=1, cutoff=0.3) or ["LinkAdapt-TDLB50-v0"]
    raise ValueError(f"env must be an id such as {close[0]!r} or a .toml scenario, got {env!r}")


def _check_length(scenario: Scenario, family: str, fields: GivenFields) -> None:
    if family != "cell":
        if scenario.episode_steps > MAX_STEPS:
            raise ValueError(
                f"episode_steps must be at most {MAX_STEPS} steps in a benchmark, got {scenario.episode_steps}"
            )
    elif "episode_steps" in fields and scenario.episode_steps < _NO_STEP_LIMIT:
        raise ValueError(
            "a benchmark plays a cell for episode_ms (milliseconds), since agents take different numbers of steps;"
            f" got episode_steps={fields['episode_steps']!r}"
        )
    elif scenario.episode_slots > MAX_STEPS:
        raise ValueError(
            f"episode_ms must be at most {MAX_STEPS * scenario.slot_ms:g} milliseconds in a benchmark,"
            f" got {scenario.episode_ms:g}"
        )


def without_idle(env_id: str, fields: Fields, idle: dict[str, IdleFieldError]) -> tuple[Scenario, str]:
    """Take out of the fields those that have no effect, and note them."""
    while True:
        try:
            return scenario_of(env_id, **fields)
        except IdleFieldError as error:
            idle[error.name] = error
            del fields[error.name]


def _warm_up_slots(warm_up_ms: float, most_share: float | None, scenario: Scenario, family: str) -> int:
    """Round up to a slot or, where a step is a CSI period, to one of those."""
    timing = FAMILIES[family].timing(scenario)
    if most_share is not None:
        n_periods = -(-timing.end_slot // timing.csi_period_slots)
        warm_up_ms = min(warm_up_ms, int(most_share * n_periods) * scenario.report_period_ms)
    step_slots = timing.csi_period_slots if timing.acts_by_report else 1
    n_slots = math.ceil(warm_up_ms / scenario.slot_ms / step_slots - 1e-9) * step_slots
    if n_slots >= timing.end_slot:
        raise ValueError(
            f"warm_up_ms must be milliseconds that leave some of the episode's {timing.end_slot * scenario.slot_ms:g}"
            f" to be scored, got {warm_up_ms:g}"
        )
    return n_slots


def _digest_of(field: str, path: str) -> str:
    if not Path(path).is_file():
        raise ValueError(f"{field} must name a file that exists, got {path!r}")
    return file_digest(path)


def conditions_of(suite: Suite) -> list[Condition]:
    """Expand a suite, checking every field and file. A field must have an effect in some condition."""
    n_points = count_points(suite.sweep, "") * sum(
        len((suite.snr_db if row.snr_db is None else row.snr_db) or ()) or 1 for row in suite.scenarios
    )
    if n_points > MAX_CONDITIONS:
        raise ValueError(
            f"a run may have {MAX_CONDITIONS} conditions (scenarios, SNRs and swept values), got {n_points}"
        )
    conditions: dict[str, Condition] = {}
    idle: dict[str, IdleFieldError] = {}
    for row in suite.scenarios:
        env_id, fields = base_of(row.env)
        fields = fields | suite.fields | row.fields
        name = row.name or Path(row.env).stem.removeprefix("lighttune_gym:").removesuffix("-v0")
        name = name if row.name else name.removeprefix("LinkAdapt").removeprefix("-")
        warm_up_ms = suite.warm_up_ms if row.warm_up_ms is None else row.warm_up_ms
        most_share = suite.most_warm_up_share if row.most_warm_up_share is None else row.most_warm_up_share
        snrs_db: Sequence[Any] = (suite.snr_db if row.snr_db is None else row.snr_db) or [None]
        for snr_db, swept in product(snrs_db, field_points(suite.sweep)):
            given = fields | anchored(swept, Path()) | ({} if snr_db is None else {"snr_db": snr_db})
            scenario, family = without_idle(env_id, given, idle)
            _check_length(scenario, family, given)
            label = f"{scenario.snr_db:g} dB" if isinstance(scenario.snr_db, float) else "own SNR"
            label = "{:g} to {:g} dB".format(*snr_db) if isinstance(snr_db, tuple) else label
            files = {path: _digest_of(name, path) for name, path in files_of(given).items()}
            n_warm_slots = _warm_up_slots(warm_up_ms, most_share, scenario, family)
            condition = Condition(storable(name), label, env_id, given, files, swept, n_warm_slots)
            if conditions.setdefault(condition.name, condition) != condition:
                raise ValueError(f"two different scenarios are both called {name!r}; give one another name")
    for name, error in idle.items():
        default = Scenario.model_fields[name].default
        if all(one.fields.get(name, default) == default for one in conditions.values()):
            raise error
    if len(conditions) * suite.seeds > MAX_EPISODES:
        raise ValueError(
            f"a run may have {MAX_EPISODES} episodes, got {len(conditions)} conditions of {suite.seeds} seeds"
        )
    return list(conditions.values())
