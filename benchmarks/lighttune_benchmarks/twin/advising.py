"""`lighttune advise`: fits a twin, tunes every rival on it, ranks them, and says what to deploy."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lighttune_agents import algorithm_of, spec_of
from lighttune_agents.protocol.agent import Parameters
from lighttune_agents.rules import Rule
from lighttune_agents.stored.tuning_file import GENERAL, read_tuning
from lighttune_agents.stored.weights import DATA
from lighttune_agents.stored.writing import Folder, claimed_folder
from lighttune_benchmarks.api import failure_messages
from lighttune_benchmarks.common.digests import digest
from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.planning.loader import load_agent
from lighttune_benchmarks.planning.plan import Plan
from lighttune_benchmarks.reports.folder import write_csv
from lighttune_benchmarks.statistics.board import Board, boards
from lighttune_benchmarks.statistics.standings import standings_table
from lighttune_benchmarks.suites.seed_counts import usual_seeds
from lighttune_benchmarks.suites.suite import Condition, Suite, choose_suite, conditions_of, load_suite
from lighttune_benchmarks.tuning.tuner import Budget, tune
from lighttune_benchmarks.twin.fitting import LogSource, Question, Twin, make_twin
from lighttune_benchmarks.twin.page import COLUMNS, WORTH_A_CHANGE, Advice, write_page
from lighttune_benchmarks.twin.stacks import STACKS
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym import Scenario
from lighttune_gym.config.ceiling import RARE, USUAL_CEILING, checked_ceiling
from lighttune_gym.config.fields import plain
from lighttune_gym.hints import GivenFields
from lighttune_gym.logs.options import checked_options

USUAL_BUDGET = 12
_SEARCHED_LINKS, _FINAL_SEEDS = 6, 2
_NEAR = 1.1  # BLERs within this factor of the lowest count as equally near to the ceiling.
_UNTUNED: Parameters = {"tuned_for": "none"}  # An agent then has just the parameters that it is given.
_FILES = ("advice.html", "advice.csv", "checks.csv")
_OF_THE_CARRIER = ("direction", "n_prb", "scs_khz", "mcs_table", "n_tx", "n_rx")  # for an export's self-test


class Wishes(NamedTuple):
    """As `advise` describes them."""

    agents: Sequence[str] = ()
    bler_ceiling: float | None = USUAL_CEILING
    budget: int = USUAL_BUDGET


def _similar_suites(scenario: Scenario, ceiling: float | None) -> list[str]:
    return ["uplink" if scenario.is_uplink else "field", *(["reliability"] if (ceiling or 1) < RARE else [])]


def _rivals(scenario: Scenario, ceiling: float | None) -> list[str]:
    """Return the agents of the shipped suites that are most like the twin, but for their oracles."""
    rivals = [agent for name in _similar_suites(scenario, ceiling) for agent in load_suite(name).agents]
    rivals += ["olla-sessions"] if scenario.traffic == "sessions" else []
    return [
        name
        for name in dict.fromkeys([*rivals, *STACKS])
        if not spec_of(name).oracle and "slot" in spec_of(name).families
    ]


def _tuned(names: Sequence[str], suite: Suite, budget: int, work: Path, workers: Workers) -> dict[str, Parameters]:
    """Return each one's choice. Every search starts from the shipped tunings. The general one stays unless beaten."""
    specs = {name: STACKS[name].spec if name in STACKS else name for name in names}
    sources = GENERAL, *_similar_suites(conditions_of(suite)[0].resolved(), suite.bler_ceiling)
    shipped = {
        spec: [DATA / "tuned" / f"{algorithm_of(name)}-{source}.json" for source in sources]
        for name, spec in specs.items()
    }
    narrowed = {stack.spec: stack.space(suite.bler_ceiling or 0.3) for name, stack in STACKS.items() if name in names}
    earlier = {spec: list(filter(Path.exists, paths)) for spec, paths in shipped.items() if not narrowed.get(spec)}
    origin = digest([[condition.identity() for condition in conditions_of(suite)], suite.bler_ceiling, budget])[:8]
    outs = {spec: work / f"{name}-{origin}.json" for name, spec in specs.items()}
    n_final_seeds = _FINAL_SEEDS if (suite.bler_ceiling or 1) >= RARE else usual_seeds(suite.bler_ceiling) // 4
    searched = suite.model_copy(update={"seeds": 1})
    sizes = Budget(budget, n_final_seeds, most_scenarios=_SEARCHED_LINKS, has_open_search=False)
    paths = tune(outs, searched, {}, sizes, work, workers, earlier, narrowed=narrowed)
    choices = {}
    for name, spec in specs.items():
        (by_track,) = read_tuning(paths[spec]).choices.values()
        chosen = by_track["bler" if suite.bler_ceiling else "throughput"]
        choices[name] = chosen | load_agent(spec).parameters
    return choices


def _spec(name: str, parameters: Parameters) -> str:
    """Spell an agent as `--agent` takes it."""
    return f"{name}:" + ",".join(f"{key}={value}" for key, value in parameters.items())


def _is_rule(config: AgentConfig) -> bool:
    agent = config.build()
    return isinstance(getattr(agent, "agent", agent), Rule)


def _as_logged(text: str, label: str, condition: Condition) -> str:
    """Return the log's rule with the settings of the usual ceiling, so that it does not follow another one."""
    config = replace(load_agent(text), bler_ceiling=USUAL_CEILING)
    if not config.is_built_in or not _is_rule(config):
        return text
    settings = config.settings(condition.family, condition.resolved())
    held = {name: value for name, value in settings.items() if value is not None}
    held |= _UNTUNED if "tuned_for" in settings else {}
    return f"{label}={_spec(config.name, held)}"


def _export_command(spec: str, scenario: Scenario, ceiling: float | None) -> str:
    if not _is_rule(load_agent(spec)):
        return ""
    words = ["lighttune", "export", spec, "--family", "slot", "--env", "LinkAdaptSlot-TDLB50-v0"]
    for name in _OF_THE_CARRIER:
        words += ["--set", f"{name}={getattr(scenario, name)}"]
    return shlex.join([*words, "--bler-ceiling", str(ceiling or "none"), "--out", "library"])


def _advised(table: pd.DataFrame, reference: str) -> str | None:
    """Return the best agent. Of those that cannot be told apart, the best on average comes first in the table."""
    ranked = table[table["rank"].notna()]
    if ranked.empty:
        return None
    best = ranked.loc[ranked["rank"].idxmin()]
    return reference if best.gain < WORTH_A_CHANGE and reference in set(ranked.agent) else str(best.agent)


def _ranked_among(board: Board, table: pd.DataFrame, is_eligible: pd.Series) -> pd.DataFrame:
    """Return the table with new ranks, and in their order."""
    ranks = board.comparison().ranks(table.agent[is_eligible].tolist())
    table = table.assign(rank=table.agent.map(ranks).astype(float), note=table.note.mask(is_eligible, ""))
    return table.sort_values(["rank", "score"], ascending=[True, False], ignore_index=True)


def _may_be_advised(table: pd.DataFrame, ceiling: float, is_drive: bool) -> pd.Series:
    """Return who keeps the ceiling on every link or, if no agent does, who comes nearest to it.

    The worst of the links' means is already on the safe side. Only rare errors need the board's upper bound, since
    a few bad episodes carry their mean. A drive's episodes differ so much that hardly any bound is low enough.
    """
    is_within = table.verdict == "within"
    if ceiling < RARE and not is_drive and is_within.any():
        return is_within
    lowest_bler = table.worst_bler.min()
    return table.worst_bler <= (ceiling if lowest_bler <= ceiling else _NEAR * lowest_bler)


def _table(
    board: Board, specs: Mapping[str, str], choices: Mapping[str, Parameters], scenario: Scenario
) -> pd.DataFrame:
    table = standings_table(board).rename(columns={board.measure.column: "score"}).reset_index()
    table["bler"], table["measure"] = table.judged_bler, board.measure.column
    if (table.verdict == "unjudged").all():  # No agent could keep the ceiling, so it cannot choose among them.
        table = _ranked_among(board, table.assign(bler=table.first_bler), table.score.notna())
    elif board.ceiling:
        table = _ranked_among(board, table, _may_be_advised(table, board.ceiling, bool(scenario.trace)))
    table["spec"] = table.agent.map(specs)
    table["export"] = [_export_command(spec, scenario, board.ceiling) if spec == spec else "" for spec in table.spec]
    table["configuration"] = ""
    for name in STACKS.keys() & choices.keys():
        settings = load_agent(specs[name]).settings(board.family, scenario) | choices[name]
        table.loc[table.agent == name, "configuration"] = STACKS[name].configuration(settings, scenario.direction)
    table["is_advised"] = table.agent == _advised(table, board.reference)
    return table[list(COLUMNS)]


def _ranked(twin: Twin, wishes: Wishes, work: Path, workers: Workers) -> pd.DataFrame:
    suite = choose_suite(twin.path, bler_ceiling=wishes.bler_ceiling or "none")
    suite.seeds = max(suite.seeds, usual_seeds(suite.bler_ceiling))
    condition = conditions_of(suite)[0]
    scenario = condition.resolved()
    if suite.bler_ceiling != USUAL_CEILING:
        suite.agents[0] = _as_logged(suite.agents[0], twin.reference, condition)
    rivals = _rivals(scenario, suite.bler_ceiling)
    tunable = [name for name in rivals if spec_of(name).is_tuned and name != "salad"]
    choices = _tuned(tunable, suite, wishes.budget, work, workers)
    specs = {name: _spec(name, _UNTUNED | choices[name]) if name in choices else name for name in rivals}
    # The log's own rule plays as it is, also where it has a rival's name.
    specs = {
        f"{name} again" if name == twin.reference and name in choices else name: spec for name, spec in specs.items()
    }
    specs.pop(twin.reference, None)
    agents = [f"{name}={spec}" for name, spec in specs.items()]
    plan = Plan(suite, [*agents, *wishes.agents], workers, only=True)
    run = plan.run(None, work)
    if failures := failure_messages(run):
        raise ValueError(failures[0])
    (board,) = boards(run)
    own = {config.label: text for text in wishes.agents for config in [load_agent(text)]}
    of_log = {twin.reference: suite.agents[0].removeprefix(f"{twin.reference}=")}
    return _table(board, of_log | specs | own, choices, scenario)


def advise_on(question: Question, wishes: Wishes, out: Path, workers: Workers, command: str) -> Advice:
    """Write the twin and the advice to a folder, from which the same question resumes."""
    Budget(wishes.budget)  # It refuses a wrong one.
    for text in wishes.agents:
        load_agent(text)
    with claimed_folder(out, "advice", _FILES) as folder:
        twin = make_twin(question, out / "twin.toml", out / "work", workers.processes)
        table = (
            _ranked(twin, wishes, out / "work", workers)
            if twin.is_like_the_log
            else pd.DataFrame(columns=list(COLUMNS))
        )
        advice = Advice(table, twin, wishes.bler_ceiling)
        _write(advice, folder, command)
    return advice


def _write(advice: Advice, folder: Folder, command: str) -> None:
    with folder.writing() as stage:
        write_csv(advice.table, stage / "advice.csv")
        write_csv(advice.twin.checks, stage / "checks.csv")
        write_page(advice, command, stage / "advice.html")


def advise(
    log: LogSource,
    *,
    env: str | Path | None = None,
    fields: GivenFields | None = None,
    policy: str | None = None,
    agents: str | Sequence[str] = (),
    bler_ceiling: float | str | None = USUAL_CEILING,
    budget: int = USUAL_BUDGET,
    out: str | Path = "results/advice",
    check: LogSource | None = None,
    columns: Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | None = None,
    time_unit: str | None = None,
    direction: str | None = None,
    jobs: int | None = None,
) -> Advice:
    """Do what `lighttune advise` does. The other arguments are those of `fit`.

    Args:
        agents: Your own, as `--agent` takes them. They are ranked beside the rivals, as they are.
        bler_ceiling: Within which agents are tuned and ranked. None or "none" lifts it.
        budget: How many configurations of each rival are tried.
        out: A folder.
    """
    options = checked_options(columns, where, time_unit, direction)
    env = str(env) if env else None
    question = Question(log=log, env=env, fields=fields or {}, policy=policy, check=check, options=options)
    wishes = Wishes(
        [agents] if isinstance(agents, str) else agents, checked_ceiling(plain(bler_ceiling)), plain(budget)
    )
    with Workers(plain(jobs)) as workers:
        return advise_on(question, wishes, Path(out), workers, "")
