"""Training episodes: at some steps of an OLLA's, the network's inputs and what every action would have achieved."""

from typing import Any

import numpy as np

from lighttune_agents.classical.olla_per_rank import PerRankOlla
from lighttune_agents.plus.reports import STATISTICS, begin_statistics, enter_outcome, enter_report, write_inputs
from lighttune_agents.protocol.batching import decisions
from lighttune_agents.protocol.spec import Training
from lighttune_agents.protocol.training_links import mixed_cell
from lighttune_agents.rules import Events, Grant, Link, Outcome, Record, Rule, helper
from lighttune_agents.stored.weights import Arrays
from lighttune_gym import LinkInfo, Simulation, scenario_of

_CELL_EVERY = 3  # episodes, in a gNB's mixed training
_LABEL_EVERY = {"ue": 1, "slot": 9, "cell": 4}  # steps; neighbouring slots are nearly alike
_MOST_UE_SLOTS = 12_000
_CELL_MS, _NETWORK_MS, _SESSIONS_MS = 700, 600, 3000


def simulation_for(training: Training, number: int) -> tuple[Any, int]:
    """Return an episode's simulation and its seed. Episodes are short, so that training meets many channels."""
    seed, fields = training.episode(number)
    rng = np.random.default_rng([seed, 1])
    if training.mixed and training.family == "slot" and not training.fields and number % _CELL_EVERY == 0:
        fields = mixed_cell(rng)
        episode_ms = _NETWORK_MS if "n_sites" in fields else _SESSIONS_MS if "session_gap_ms" in fields else _CELL_MS
        return Simulation(*scenario_of("LinkAdaptCell-FullBuffer-v0", **fields, episode_ms=episode_ms)), seed
    period_slots = scenario_of(training.env_id, **fields)[0].csi_period_slots
    if training.family == "ue":
        n_steps = max(min(rng.choice([30, 100]), _MOST_UE_SLOTS // period_slots), 6)
    elif fields.get("mcs_table") == 3:  # Rare errors need long episodes, which are cheap there.
        n_steps = rng.choice([2000, 5000])
    else:
        n_steps = 4000 if period_slots > 200 else rng.choice([600, 1200, 3000] if period_slots > 4 else [600, 1200])
    return Simulation(*scenario_of(training.env_id, **{"episode_steps": int(n_steps)} | fields)), seed


def _player(link: LinkInfo, seed: int) -> PerRankOlla:
    """Draw an OLLA that may be bold or shy, and that may keep to the reported rank or stray."""
    rng = np.random.default_rng([seed, 2])
    target, step, rank_cost_db = np.exp(rng.uniform(np.log([0.04, 0.6, 0.7]), np.log([0.5, 3, 6])))
    return PerRankOlla(
        bler_target=rng.uniform(0.08, 0.13) if link.gnb_outer_loop else target,
        step_db=step * (1.5 if link.family == "ue" else 0.25),
        rank_cost_db=rank_cost_db,
        csi_weight=rng.choice([0.05, 0.3, 1.0]),
        adapts_filter=True,
    )


@helper
def _start(statistics: Record, link: Link, settings: Record) -> None:
    begin_statistics(statistics, link, False)


@helper
def _on_outcome(statistics: Record, link: Link, outcome: Outcome) -> None:
    enter_outcome(statistics, outcome)


@helper
def _choose(statistics: Record, link: Link, grant: Grant) -> tuple[int, int]:
    return link.ranks[0], 0


class _Follower(Rule):
    """Only keeps the statistics."""

    state_type, takes_every_report = STATISTICS, True
    events = Events(_choose, _start, enter_report, _on_outcome, write_inputs)


def record(simulation: Simulation, seed: int) -> Arrays:
    """Play an episode. Return by sample `inputs`, `base_db` [rank - 1] and `failed` [attempt, action]."""
    simulation.reset(seed)
    link = simulation.describe()
    hindsight = simulation.hindsight()
    every = _LABEL_EVERY[simulation.family.name]
    foresight = None if link.cell else hindsight.foresight()
    seeds = np.arange(simulation.n_ues)
    follower = _Follower().in_rows()
    n_steps = [0] * len(seeds)
    samples = []
    follower.reset(link, seeds)
    for observations, infos in decisions(simulation, _player(link, seed).in_rows(), seeds.tolist()):
        follower.act(observations, infos)
        row = infos["active"].argmax()
        state = follower.states[row]
        if n_steps[row] % every == 0 and state["memory"]["n_reports"]:
            decoded = foresight.next_step() if foresight else hindsight.next_grant().decoded
            samples.append((state["inputs"].copy(), state["base_db"].copy(), (1 - decoded[:2]).astype(np.float16)))
        elif foresight:
            foresight.skip_step()
        n_steps[row] += 1
    return dict(zip(("inputs", "base_db", "failed"), map(np.array, zip(*samples, strict=True)), strict=False))
