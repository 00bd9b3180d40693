"""`lighttune fit`: reads a log, finds its twin, and writes that as a suite."""

import shutil
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from joblib import Parallel

from lighttune_agents.stored.writing import claimed_folder, whole_file
from lighttune_benchmarks.common.console import progress_bar
from lighttune_benchmarks.common.digests import digest, file_digest
from lighttune_benchmarks.common.options import split_label, storable
from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.planning.loader import load_agent
from lighttune_benchmarks.twin.carrier import carrier_of, fields_of_env
from lighttune_benchmarks.twin.drive import drive_links, is_drive_test
from lighttune_benchmarks.twin.evidence import LEAST_BLOCKS, LEAST_CHECKED_BLOCKS, Evidence, log_name, read_evidence
from lighttune_benchmarks.twin.model import author_of
from lighttune_benchmarks.twin.searching import SLOW_WARM_BLOCKS, Found, search
from lighttune_benchmarks.twin.suite_file import check_destination, write_twin
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym import ScenarioWarning
from lighttune_gym.config.fields import plain
from lighttune_gym.envs.files import anchored, with_saved_copies
from lighttune_gym.hints import Fields, GivenFields
from lighttune_gym.logs.blocks import Carrier
from lighttune_gym.logs.options import LogOptions, checked_options

FITTED_RULE = "logged-olla"  # the label of an outer loop that was fitted as the log's rule
RIVALS = ("olla", "olla-tuned", "salad-tuned", "srsran", "oai", "lighttune", "lighttune-plus")
_EPISODE_BLOCKS = 5000
_WARM_UP_MS, _WARM_UP_SHARE, _SLOW_WARM_UP_SHARE = 2000, 0.3, 0.6
_SEEDS, _SEEDS_OF_A_DRIVE = 4, 8
_RANKS = (1, 2, 3, 4)
LogSource: TypeAlias = str | Path | pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class Question:
    """A log, and what the user says of it; as `fit` describes them."""

    log: LogSource
    env: str | None = None
    fields: GivenFields = field(default_factory=dict)
    policy: str | None = None
    check: LogSource | None = None
    options: LogOptions = field(default_factory=LogOptions)


class Twin(NamedTuple):
    """What `fit` returns.

    Attributes:
        path: Of the suite.
        links: A row for each link, with what was fitted of it.
        checks: A row for each check; none for a drive test.
        reference: The log's own rule, as the suite calls it.
        notes: Sentences on how the log was read.
    """

    path: Path
    links: pd.DataFrame
    checks: pd.DataFrame
    reference: str
    notes: list[str]

    @property
    def is_like_the_log(self) -> bool:
        """Whether no check has failed."""
        return bool(self.checks.passes.all())

    @property
    def verdict(self) -> str:
        """A sentence that says whether the twin is like the log."""
        failed = self.checks.check[~self.checks.passes].tolist()
        if self.checks.empty:
            return "The log has no outcomes, so the twin could not be checked, and its intervals are wide."
        if not failed:
            return f"The twin is like the log in all {len(self.checks)} checks, on its held-out part too."
        return f"The twin is unlike the log in {len(failed)} of {len(self.checks)} checks: {'; '.join(failed)}."


def _source(log: LogSource, name: str = "log") -> Path | pd.DataFrame:
    if not isinstance(log, pd.DataFrame) and not (isinstance(log, str | Path) and Path(log).is_file()):
        given = str(log) if isinstance(log, Path) else log
        raise ValueError(f"{name} must be the path of a file, or a DataFrame, got {given!r:.200}")
    return log if isinstance(log, pd.DataFrame) else Path(log)


def _digest_of(log: Path | pd.DataFrame) -> str:
    return file_digest(log) if isinstance(log, Path) else digest(int(pd.util.hash_pandas_object(log).sum()))


def _policy(text: str | None) -> AgentConfig | None:
    if text is None:
        return None
    if not isinstance(text, str):
        raise ValueError(
            f"policy must be a text that --agent takes, such as 'srsran' or 'mine.py:Mine', got {text!r:.80}"
        )
    config = load_agent(text)
    if "slot" not in config.plays_in or config.oracle:
        raise ValueError(f"policy must be a rule for a gNB, and no oracle, got {text!r}")
    return config


def _as_in_a_suite(text: str, config: AgentConfig) -> str:
    """Return a policy's text, with its label, so that it is found from any folder."""
    label, spec = split_label(text)
    if config.is_built_in and not config.user_files:
        # Without a label of its own, it would count as a further configuration of the rival of that name.
        return f"logged-{config.name}={spec}" if config.parameters and not label else text
    listed = ",".join(f"{name}={value}" for name, value in config.parameters.items())
    head = f"{config.file}:{config.name}" if config.file else config.name
    return f"{config.name if ':' in spec or '.' in spec else config.label}={head}{':' * bool(listed)}{listed}"


def _evidence(log: LogSource, question: Question, held: Fields, least_blocks: int) -> Evidence:
    stated = (fields_of_env(question.env) if question.env else {}) | held
    options = question.options
    if stated.get("direction") == "uplink" or "direction" in held:
        options = replace(options, direction=options.direction or stated["direction"])
    usual = {"scs_khz": 30, "mcs_table": 2} if question.env else {}
    scs_khz, mcs_table = ((usual | stated).get(name) for name in ("scs_khz", "mcs_table"))
    only_rank = next((rank for rank in _RANKS if held.get("allowed_ranks") in (rank, [rank], (rank,))), None)
    carrier = Carrier(scs_khz, mcs_table, only_rank)
    return read_evidence(log, options, carrier, least_blocks)


def _searched(
    question: Question, held: Fields, policy: AgentConfig | None, work: Path, jobs: int
) -> tuple[Found, list[str]]:
    evidence = _evidence(question.log, question, held, LEAST_BLOCKS)
    parts = evidence.parts()
    if question.check is not None:
        of_the_log = held | {"direction": evidence.direction}
        checked = _evidence(_source(question.check, "check"), question, of_the_log, LEAST_CHECKED_BLOCKS)
        parts = evidence.blocks, checked.blocks
    carrier = carrier_of(evidence._replace(blocks=parts[0]), question.env, held)
    with Parallel(jobs, return_as="generator") as parallel, progress_bar("Fitting") as show:
        found = search(evidence, parts, carrier, held, policy, work, parallel, show)
    listed = ", ".join(f"{name}={value}" for name, value in carrier.items() if name not in found.links[0])
    return found, [*evidence.notes, f"All links have: {listed}."]


def _episodes(found: Found | None) -> tuple[Fields, Fields]:
    """Return the field of their length, and the suite's warm-up. A slow rule is scored once it has settled."""
    n_blocks, warm_up = _EPISODE_BLOCKS, {"warm_up_ms": _WARM_UP_MS, "most_warm_up_share": _WARM_UP_SHARE}
    if not found:
        return {"episode_steps": n_blocks}, warm_up
    model = found.model
    if model.family == "cell":
        n_blocks //= 2
    if model.carrier.get("traffic") == "sessions":
        warm_up["warm_up_ms"] = 0
    if model.n_warm_blocks == SLOW_WARM_BLOCKS:
        n_blocks = SLOW_WARM_BLOCKS + round((1 - _WARM_UP_SHARE) * n_blocks)
        warm_up = {"warm_up_ms": round(SLOW_WARM_BLOCKS * model.block_ms), "most_warm_up_share": _SLOW_WARM_UP_SHARE}
    if model.family == "cell":
        return {"episode_ms": float(f"{n_blocks * model.block_ms:.2g}")}, warm_up
    return {"episode_steps": n_blocks}, warm_up


def make_twin(question: Question, out: Path, work: Path, jobs: int) -> Twin:
    """Write the twin. What is simulated stays in `work`, from which the same question resumes."""
    source = _source(question.log)
    log_digest = _digest_of(source)
    check_destination(out, log_digest)
    held = anchored(plain(dict(question.fields)), Path())
    policy = _policy(question.policy)
    reference = _as_in_a_suite(question.policy, policy) if question.policy and policy else "olla"
    found = None
    if is_drive_test(source, question.options):
        if isinstance(source, pd.DataFrame):  # The twin plays it, so it needs it as a file.
            with whole_file(saved := out.with_name(f"{out.stem}-{log_digest[:8]}.csv")) as unfinished:
                shutil.move(with_saved_copies({"trace": source}, work)["trace"], unfinished)
            source = saved
        links, notes = drive_links(source, question.options, question.env, held)
        notes += [] if policy else ["No policy was named, so olla stands for the log's rule."]
        checks = pd.DataFrame({"check": [], "passes": np.zeros(0, bool)})
        table = pd.DataFrame(links)
        table = table.loc[:, table.astype(str).nunique() > 1]
    else:
        found, notes = _searched(question, held, policy, work, jobs)
        links, checks, table = list(map(found.model.fields, found.links)), found.checks, pd.DataFrame(found.links)
        if not policy:
            medians = pd.DataFrame(map(author_of, found.links)).median()
            reference = f"{FITTED_RULE}=olla:" + ",".join(f"{name}={value:.3g}" for name, value in medians.items())
            notes.append(
                f"No policy was named, so an outer loop stands for the log's rule: {split_label(reference)[1]}."
            )
    label = split_label(reference)[0] or reference
    twin = Twin(out, table, checks, label, notes)
    length, warm_up = _episodes(found)
    with warnings.catch_warnings(action="ignore", category=ScenarioWarning):
        write_twin(
            out,
            log_digest,
            [length | fields for fields in links],
            found.model.family if found else "slot",
            description=storable(f"A simulation fitted to {log_name(question.log)}. {twin.verdict}"),
            agents=list(dict.fromkeys([reference, *(rival for rival in RIVALS if rival != label)])),
            reference=label,
            seeds=_SEEDS if found else _SEEDS_OF_A_DRIVE,
            **warm_up,
        )
    return twin


def fit_question(question: Question, out: Path, jobs: int | None) -> Twin:
    """Write the twin, by way of a folder beside it that is removed at the end."""
    out = out if out.suffix.lower() == ".toml" else out / "twin.toml"
    work = out.with_name(f"{out.stem}-fitting")
    is_new = not work.exists()
    try:
        with claimed_folder(work, "a fit"):
            twin = make_twin(question, out, work, Workers(jobs).processes)
    except ValueError:
        if is_new and work.is_dir() and not any(work.glob("*.npy")):
            shutil.rmtree(work)
        raise
    shutil.rmtree(work)
    return twin


def fit(
    log: LogSource,
    *,
    env: str | Path | None = None,
    fields: GivenFields | None = None,
    policy: str | None = None,
    out: str | Path = "results/twin.toml",
    check: LogSource | None = None,
    columns: Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | None = None,
    time_unit: str | None = None,
    direction: str | None = None,
    jobs: int | None = None,
) -> Twin:
    """Do what `lighttune fit` does: find links that would have produced a log, and write them as a suite.

    Args:
        log: A log of blocks, or a drive test.
        env: An id or a scenario file, which gives the carrier. By default the log tells it as far as it can.
        fields: These are held, and the rest of the channel is fitted.
        policy: The rule that made the log, as `--agent` takes it. Without it, an outer loop is fitted too.
        check: Another log of the same network to check against. By default that is the log's own last third.
        columns, where, time_unit, direction: As for `score_log`.
    """
    options = checked_options(columns, where, time_unit, direction)
    env = str(env) if env else None
    question = Question(log=log, env=env, fields=fields or {}, policy=policy, check=check, options=options)
    return fit_question(question, Path(out), plain(jobs))
