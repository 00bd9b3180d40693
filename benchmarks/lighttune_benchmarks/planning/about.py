"""What a run records of itself, beside its rows."""

import json
from collections.abc import Sequence
from pathlib import Path

from lighttune_agents.protocol.agent import Parameters
from lighttune_benchmarks.common.digests import software
from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.planning.lineup import Lineup
from lighttune_benchmarks.results.store import About
from lighttune_benchmarks.suites.suite import Condition, Suite
from lighttune_gym import SIMULATOR_REVISION, Scenario, Simulation

_OF_THE_RANKING = {"overall", "are_alternatives", "best_classical", "further_ceilings", "sweeps_snr"}
ByScenario = dict[str, Parameters]


def _kinds_of_link(conditions: Sequence[Condition]) -> list[tuple[Condition, Scenario]]:
    """Return one condition for each scenario, direction and traffic. An agent's parameters depend on nothing else."""
    by_kind = {
        (condition.scenario, condition.fields.get("direction"), str(condition.fields.get("traffic"))): condition
        for condition in conditions
    }
    return [(condition, condition.resolved()) for condition in by_kind.values()]


def _settings(config: AgentConfig, links: list[tuple[Condition, Scenario]]) -> ByScenario:
    by_role: dict[tuple[str, ...], Parameters] = {}
    found: ByScenario = {}
    for condition, scenario in links:
        if condition.family not in config.plays_in:
            continue
        role = condition.family, scenario.direction, scenario.traffic_name
        if role not in by_role:
            by_role[role] = config.settings(condition.family, scenario)
        if found.setdefault(condition.scenario, by_role[role]) != by_role[role]:  # The direction or traffic is swept.
            found[f"{condition.scenario} ({scenario.direction}, {scenario.traffic_name})"] = by_role[role]
    return found


def _grouped(settings: ByScenario) -> ByScenario:
    """Join the scenarios in which an agent has the same parameters; "" stands for all."""
    scenarios: dict[str, list[str]] = {}
    for scenario, values in settings.items():
        scenarios.setdefault(json.dumps(values), []).append(scenario)
    return {", ".join(names) if len(scenarios) > 1 else "": json.loads(values) for values, names in scenarios.items()}


def _tunings(settings: ByScenario) -> dict[str, str]:
    """Return the name of an agent's tuning by scenario, where it takes one."""
    return {
        scenario: Path(str(values["tuned_for"])).name for scenario, values in settings.items() if "tuned_for" in values
    }


def describe_run(suite: Suite, conditions: Sequence[Condition], lineup: Lineup, frontier: bool, command: str) -> About:
    """Return the record. All but "reference" and "made" must be the same for a run to be resumed."""
    links = _kinds_of_link(conditions)
    settings = {label: _settings(config, links) for label, config in lineup.configs.items()}
    by_family = {condition.family: scenario for condition, scenario in reversed(links)}
    described = {family: Simulation(scenario, family).describe() for family, scenario in by_family.items()}
    agents = {label: config for label, config in lineup.configs.items() if not config.frontier_of}
    sizes = {
        label: {family: config.sizes_on(link) for family, link in described.items() if family in config.plays_in}
        for label, config in agents.items()
    }
    ranking = suite.model_dump(include=_OF_THE_RANKING, exclude_defaults=True)
    return {
        "suite": {"name": suite.name, "version": suite.version, "bler_ceiling": suite.bler_ceiling, **ranking},
        "simulator": {"revision": SIMULATOR_REVISION},
        "conditions": {condition.name: condition.identity() for condition in conditions},
        "seeds": {"first": suite.first_seed, "count": suite.seeds},
        "agents": {label: config.identity() for label, config in lineup.configs.items()},
        "reference": lineup.shown_reference,
        "packages": software(),
        "made": {
            "command": command,
            "named": [config.label for config in lineup.named],
            "settings": {label: _grouped(by_scenario) for label, by_scenario in settings.items()},
            "tunings": {label: _tunings(by_scenario) for label, by_scenario in settings.items()},
            "sizes": sizes,
            "changes": {config.label: config.count_changes() for config in lineup.named},
            "frontier": frontier,
        },
    }
