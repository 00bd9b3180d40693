"""What is refused, or pointed out, before any episode is played."""

import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from lighttune_agents.stored.tuning_file import read_tuning
from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.suites.sources import announce_sources, played_by
from lighttune_benchmarks.suites.suite import Condition, Suite
from lighttune_gym import Simulation
from lighttune_gym.config.seeds import use_of

MAX_ROWS, MAX_RECORDED_PERIODS = 50_000_000, 100_000_000


def check_size(configs: Collection[AgentConfig], conditions: Sequence[Condition], n_seeds: int, record: bool) -> None:
    """Refuse a run beyond the limits."""
    n_players = sum(config.trainings for config in configs)
    n_rows = n_players * len(conditions) * n_seeds
    if n_rows > MAX_ROWS:
        raise ValueError(f"a run may have {MAX_ROWS} rows (agents times episodes), got {n_rows}")
    if record:
        n_periods = n_players * n_seeds * sum(condition.count_periods() for condition in conditions)
        if n_periods > MAX_RECORDED_PERIODS:
            raise ValueError(f"a run may record {MAX_RECORDED_PERIODS} CSI periods in all, got {n_periods}")


def try_on_links(config: AgentConfig, conditions: Sequence[Condition], seed: int) -> None:
    """Reset each of an agent's trainings on one link of each family in which it plays."""
    by_family = {condition.family: condition for condition in reversed(conditions)}
    for family in by_family.keys() & config.plays_in:
        link = Simulation(by_family[family].resolved(), family).describe()
        for training in range(config.trainings):
            config.in_rows(training, link).reset(config.shown(link), config.row_seeds(link, [seed]))


def check_weights(configs: Sequence[AgentConfig], conditions: Sequence[Condition]) -> None:
    """Refuse files that do not fit a built-in agent. It reads its weights only once it knows its link."""
    for config in configs:
        try:
            if config.is_built_in and config.user_files:
                try_on_links(config, conditions, 0)
        except KeyError as error:
            raise ValueError(f"agent {config.label!r} cannot be built: its weights lack {error}") from None
        except ValueError as error:
            raise ValueError(f"agent {config.label!r} cannot be built: {error}") from None


def check_unseen(configs: Collection[AgentConfig], suite: Suite) -> None:
    """Refuse an agent that was trained on the scored test episodes. Other seeds are the user's choice, so only warn."""
    scored = suite.seed_range
    for config in configs:
        for first, end in config.training_seeds:
            if max(first, scored.start) < min(end, scored.stop):
                met = f"{config.label} was trained with seed={first}, so it has met episodes on which it is now scored"
                if use_of(suite.first_seed) == "testing":
                    raise ValueError(f"{met}; train with a seed below a million, or score it on fresh seeds")
                warnings.warn(met, stacklevel=2)


def announce_logs(configs: Collection[AgentConfig], conditions: Sequence[Condition], seeds: range) -> None:
    """Say what is played of each log or channel array, and what of that an agent was tuned on."""
    played, tuned_on = list(played_by(conditions, seeds)), {}
    for config in configs:
        path = str(config.parameters.get("tuned_for"))
        if played and path in config.user_files:
            with suppress(ValueError):  # A user's own agent may mean something else by that parameter.
                tuned_on[config.label] = read_tuning(Path(path)).played_ms
    announce_sources(played, len(seeds), tuned_on)
