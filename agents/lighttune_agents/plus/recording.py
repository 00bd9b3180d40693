"""Training episodes: what an OLLA saw at each step, and at some steps what every action would have achieved."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from lighttune_agents.classical.olla_per_rank import PerRankOlla
from lighttune_agents.links import mixed_cell
from lighttune_agents.protocol import Info
from lighttune_agents.spec import Training
from lighttune_agents.weights import Arrays
from lighttune_gym import LinkInfo, Simulation, scenario_of

_HARQ_KEYS = ("harq_feedback", "harq_action", "harq_attempt", "harq_step", "harq_slot", "harq_mcs")
_CELL_EVERY = 7  # episodes, in a gNB's mixed training
_LABEL_EVERY = {"ue": 1, "slot": 11, "cell": 5}  # steps; neighbouring slots are nearly alike
_MOST_UE_SLOTS = 12_000


def simulation_for(training: Training, number: int) -> tuple[Any, int]:
    """Return an episode's simulation and its seed. Episodes are short, so that training meets many channels."""
    seed, fields = training.episode(number)
    rng = np.random.default_rng([seed, 1])
    if training.mixed and training.family == "slot" and not training.fields and number % _CELL_EVERY == 0:
        return Simulation(*scenario_of("LinkAdaptCell-FullBuffer-v0", **mixed_cell(rng), episode_ms=900)), seed
    period_slots = scenario_of(training.env_id, **fields)[0].csi_period_slots
    if training.family == "ue":
        n_steps = max(min(rng.choice([30, 100]), _MOST_UE_SLOTS // period_slots), 6)
    else:
        n_steps = 4000 if period_slots > 200 else rng.choice([600, 1200, 3000] if period_slots > 4 else [600, 1200])
    return Simulation(*scenario_of(training.env_id, **{"episode_steps": int(n_steps)} | fields)), seed


def _player(link: LinkInfo, seed: int) -> PerRankOlla:
    """Draw an OLLA that may be bold or shy, and that may keep to the reported rank or stray."""
    rng = np.random.default_rng([seed, 2])
    target, step, rank_cost_db = np.exp(rng.uniform(np.log([0.04, 0.6, 0.7]), np.log([0.5, 3, 6])))
    player = PerRankOlla(
        bler_target=rng.uniform(0.08, 0.13) if link.gnb_outer_loop else target,
        step_db=step * (1.5 if link.family == "ue" else 0.25),
        rank_cost_db=rank_cost_db,
        csi_weight=rng.choice([0.05, 0.3, 1.0]),
        adapts_filter=True,
    )
    player.reset(link, seed)
    return player


class _Tape:
    """One user's steps."""

    def __init__(self, link: LinkInfo, seed: int) -> None:
        self.player = _player(link, seed)
        self.steps: list[tuple[np.ndarray, Info]] = []
        self.decoded: dict[int, np.ndarray] = {}  # [attempt, action], by step

    def arrays(self) -> Arrays:
        observations, infos = zip(*self.steps, strict=True)
        harq = np.array([[info[key] for key in _HARQ_KEYS] for info in infos]).swapaxes(0, 1)  # [key, step, entry]
        is_kept = harq[_HARQ_KEYS.index("harq_attempt")] > 0
        is_kept[:, 0] = True  # No step's arrays are empty.
        return {
            "observations": np.array(observations),
            "harq": np.ascontiguousarray(harq[:, is_kept]),
            "harq_ends": is_kept.sum(axis=1).cumsum(),
            **{key: np.array([info[key] for info in infos]) for key in ("slot", "new_report")},
            "labelled": np.array(list(self.decoded)),
            "decoded": np.array(list(self.decoded.values()), np.float16),
        }


def record(simulation: Any, seed: int) -> list[Arrays]:
    """Play an episode, and return each user's tape."""
    simulation.reset(seed)
    link, hindsight = simulation.describe(), simulation.hindsight()
    tapes = [_Tape(link, seed + ue) for ue in range(link.cell.n_ues if link.cell else 1)]
    foresight, every = None if link.cell else hindsight.foresight(), _LABEL_EVERY[simulation.family.name]
    observation, _, info = simulation.result()
    while not simulation.has_ended[0]:
        tape = tapes[info.get("ue", 0)]
        if len(tape.steps) % every == 0:
            tape.decoded[len(tape.steps)] = (foresight.next_step() if foresight else hindsight.next_grant().decoded)[:2]
        elif foresight:
            foresight.skip_step()
        tape.steps.append((observation, info))
        observation, _, info = simulation.step_one(tape.player.act(observation, info))
    return [tape.arrays() for tape in tapes if tape.steps]


def replay(tape: Arrays) -> Iterator[tuple[np.ndarray, Info, bool]]:
    """Yield each step's observation and info, and whether it is labelled."""
    rows, labelled = dict(zip(_HARQ_KEYS, tape["harq"], strict=True)), set(tape["labelled"].tolist())
    spans = pairwise([0, *tape["harq_ends"].tolist()])
    for step, (span, slot, is_new) in enumerate(
        zip(spans, tape["slot"].tolist(), tape["new_report"].tolist(), strict=True)
    ):
        info = {key: row[span[0] : span[1]] for key, row in rows.items()} | {"slot": slot, "new_report": is_new}
        yield tape["observations"][step], info, step in labelled
