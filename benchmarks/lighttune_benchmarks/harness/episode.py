"""Plays one episode: every agent on a link of its own, and all links on one computed channel."""

import math
import traceback
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from lighttune_benchmarks.harness.digests import check_unchanged
from lighttune_benchmarks.harness.entrant import Entrant
from lighttune_benchmarks.harness.generators import seed_all
from lighttune_benchmarks.harness.metrics import link_metrics
from lighttune_benchmarks.harness.options import storable
from lighttune_benchmarks.harness.sources import scenario_for_seed
from lighttune_benchmarks.harness.suite import Condition
from lighttune_gym import Hindsight, Simulation

Result = dict[str, Any]
_BEAT_S = 0.25


class Task(NamedTuple):
    """An episode, and who plays it: (entrant, which of its trainings)."""

    condition: Condition
    seed: int
    players: Sequence[tuple[Entrant, int]]

    def result(self, player: int, **columns: Any) -> Result:
        """Start a player's row."""
        entrant, training = self.players[player]
        key = {"condition": self.condition.name, "seed": self.seed, "agent": entrant.label, "training": training}
        if "error" in columns:
            return key | columns | {"status": "failed", "error": storable(columns["error"])}
        return key | columns | {"status": "ok"}


class _Player:
    """One agent, whose failure ends only its own part in the episode."""

    def __init__(self, simulation: Simulation, link: int) -> None:
        self._simulation, self._index, self._link = simulation, link, simulation.describe()
        self._n_actions = self._link.n_actions
        self.error: str | None = None
        self.seconds = self._predicted = 0.0
        self._n_predicted = 0
        self.predictions: list[float] = []

    def start(self, entrant: Entrant, training: int, seed: int, hindsight: Hindsight) -> None:
        try:
            self.agent: Any = entrant.build(training)
            if entrant.oracle:
                self.agent.foresee(hindsight)
            self.agent.reset(self._simulation.describe(), seed)
        except (Exception, SystemExit):
            self.error = traceback.format_exc()

    def act(self) -> int:
        if self.error:
            return 0
        observation, _, info = self._simulation.result(self._index)
        try:
            started = perf_counter()
            action = self.agent.act(observation, info)
            self.seconds += perf_counter() - started
            predicted = getattr(self.agent, "predicted_bler", None)
            if predicted is not None and not math.isnan(predicted):
                if not 0 <= predicted <= 1:
                    raise ValueError(f"predicted_bler must be a share from 0 to 1, got {predicted!r}")
                self._predicted += float(predicted)
                self._n_predicted += 1
            return action if type(action) is int and 0 <= action < self._n_actions else self._link.checked(action)
        except (Exception, SystemExit):
            self.error = traceback.format_exc()
            return 0

    def end_period(self) -> None:
        self.predictions.append(self._predicted / self._n_predicted if self._n_predicted else np.nan)
        self._predicted, self._n_predicted = 0.0, 0

    def updates(self) -> float | None:
        try:
            updates = None if self.error else getattr(self.agent, "updates", None)
            return float(updates) if isinstance(updates, int | np.integer) else None
        except (Exception, SystemExit):
            self.error = traceback.format_exc()
            return None


def rehearse(condition: Condition) -> None:
    """Load all that an episode of the condition needs."""
    simulation = Simulation(scenario_for_seed(condition, 0), condition.family)
    simulation.reset(0)
    simulation.step(simulation.n_actions - 1)
    simulation.describe()


def play(task: Task, heartbeat: Callable[[bool], None] = lambda is_watched: None) -> list[Result]:
    """Return a row for each player.

    Args:
        heartbeat: Called whenever progress was made, with whether the next call should follow soon.
    """
    check_unchanged(task.condition.files)
    scenario, family = scenario_for_seed(task.condition, task.seed), task.condition.family
    # One more link always sends the lowest level, to tell whether a BLER limit can be met at all.
    simulation = Simulation(scenario, family, links_per_channel=len(task.players) + 1)
    simulation.reset(task.seed)
    hindsight = simulation.hindsight()
    players = [_Player(simulation, link) for link in range(len(task.players))]
    for player, (entrant, training) in zip(players, task.players, strict=True):
        if entrant.oracle:
            heartbeat(False)
            hindsight.outlook  # noqa: B018  (It takes long, through no fault of the agent's.)
        heartbeat(not (entrant.oracle and entrant.is_built_in))
        if not entrant.is_built_in:  # It plays alone.
            seed_all(task.seed)
        player.start(entrant, training, task.seed, hindsight)
    heartbeat(True)
    periods = _run(simulation, players, heartbeat)
    updates = [player.updates() for player in players]
    heartbeat(False)

    floor = periods[-1, -1]
    shared = {"snr_db": hindsight.snr_db, "floor_bler": float(floor["first_failed"] / floor["first_sent"])}
    return [
        task.result(link, **shared, error=player.error)
        if player.error
        else task.result(
            link,
            **shared,
            **link_metrics(simulation, link, periods[:, link], np.array(player.predictions)),
            updates=updates[link],
            act_us=1e6 * player.seconds / scenario.episode_steps,
        )
        for link, player in enumerate(players)
    ]


def _run(simulation: Simulation, players: list[_Player], heartbeat: Callable[[bool], None]) -> np.ndarray:
    """Return the truth [CSI period, link] at the end of each period."""
    period_slots = simulation.timing.csi_period_slots
    n_periods = -(-simulation.timing.end_slot // period_slots)
    periods = np.zeros((n_periods, simulation.n_links), simulation.truth().dtype)
    n_ended, beat_at = 0, perf_counter()

    def end_periods(until: int) -> int:
        periods[n_ended:until] = simulation.truth()
        for player in players * (until - n_ended):
            player.end_period()
        return until

    for _ in range(simulation.scenario.episode_steps):
        if n_ended < (period := simulation.slot // period_slots):
            n_ended = end_periods(period)
        for link, player in enumerate(players):
            simulation.put_one(link, player.act())
        simulation.put_one(len(players), 0)
        simulation.run()
        if perf_counter() - beat_at > _BEAT_S:
            heartbeat(True)
            beat_at = perf_counter()
    end_periods(n_periods)
    return periods
