"""Plays one episode: every agent on a link of its own, and all links on one computed channel."""

import math
import traceback
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from lighttune_benchmarks.harness.cell_metrics import cell_metrics
from lighttune_benchmarks.harness.digests import check_unchanged
from lighttune_benchmarks.harness.entrant import Entrant
from lighttune_benchmarks.harness.generators import seed_all
from lighttune_benchmarks.harness.metrics import link_metrics, share
from lighttune_benchmarks.harness.options import storable
from lighttune_benchmarks.harness.recording import Recorder, finite, metrics_of
from lighttune_benchmarks.harness.stopwatch import Stopwatch
from lighttune_benchmarks.harness.suite import Condition
from lighttune_gym import CellHindsight, CellSimulation, Hindsight, Simulation
from lighttune_gym.config.seeds import agent_seed

Result = dict[str, Any]
_BEAT_S = 0.25


class Task(NamedTuple):
    """An episode, and who plays it: (entrant, which of its trainings)."""

    condition: Condition
    seed: int
    players: Sequence[tuple[Entrant, int]]
    record: bool = False  # whether to keep curves

    def result(self, player: int, **columns: Any) -> Result:
        """Start a player's row."""
        entrant, training = self.players[player]
        key = {"condition": self.condition.name, "seed": self.seed, "agent": entrant.label, "training": training}
        if "error" in columns:
            return key | columns | {"status": "failed", "error": storable(columns["error"])}
        return key | columns | {"status": "ok"}


class _Player:
    """One agent, whose failure ends only its own part in the episode."""

    def __init__(self, simulation: Simulation, link: int, record: bool) -> None:
        self.recorder = Recorder() if record else None
        self._simulation, self._index, self._link = simulation, link, simulation.describe()
        self._n_actions = self._link.n_actions
        self.error: str | None = None
        self.stopwatch, self._predicted, self._n_predicted = Stopwatch(), 0.0, 0
        self.predictions: list[float] = []

    def start(self, entrant: Entrant, training: int, seed: int, hindsight: Hindsight | CellHindsight) -> None:
        try:
            self.agent: Any = entrant.started(training, self._simulation.describe(), seed, hindsight)
        except (Exception, SystemExit):
            self.error = traceback.format_exc()

    def act(self) -> int:
        if self.error:
            return 0
        observation, _, info = self._simulation.result(self._index)
        try:
            started = perf_counter()
            action = self.agent.act(observation, info)
            self.stopwatch.add(perf_counter() - started)
            predicted = getattr(self.agent, "predicted_bler", None)
            if predicted is not None and not math.isnan(predicted):
                if not 0 <= predicted <= 1:
                    raise ValueError(f"predicted_bler must be a share from 0 to 1, got {predicted!r}")
                self._predicted += float(predicted)
                self._n_predicted += 1
            if type(action) is not int or not 0 <= action < self._n_actions:
                action = self._link.checked(action)
            if self.recorder:
                self.recorder.actions.append(action)
            return action
        except (Exception, SystemExit):
            self.error = traceback.format_exc()
            return 0

    def end_period(self) -> None:
        self.predictions.append(self._predicted / self._n_predicted if self._n_predicted else np.nan)
        self._predicted, self._n_predicted = 0.0, 0
        try:
            if self.recorder and not self.error:
                self.recorder.end_period(self.agent)
        except (Exception, SystemExit):
            self.error = traceback.format_exc()

    def own_columns(self) -> Result:
        """Return what the agent says of itself."""
        if self.error:
            return {}
        try:
            updates = getattr(self.agent, "updates", None)
            counted = float(updates) if isinstance(updates, int | np.integer) else None
            return {"updates": counted, "metrics": finite(metrics_of(self.agent))}
        except (Exception, SystemExit):
            self.error = traceback.format_exc()
            return {}

    def curves(self, truths: np.ndarray) -> dict[str, str] | None:
        return self.recorder.curves(self._simulation, self._link.action_level, truths) if self.recorder else None


def rehearse(condition: Condition) -> None:
    """Load all that an episode of the condition needs."""
    simulation = Simulation(condition.resolved(), condition.family)
    simulation.reset(0)
    simulation.step(simulation.n_actions - 1)
    simulation.describe()


def play(task: Task, heartbeat: Callable[[bool], None] = lambda is_watched: None) -> list[Result]:
    """Return a row for each player.

    Args:
        heartbeat: Called whenever progress was made, with whether the next call should follow soon.
    """
    check_unchanged(task.condition.files)
    scenario, family = task.condition.resolved(), task.condition.family
    # One more link always sends the lowest level, to tell whether a BLER limit can be met at all.
    simulation = Simulation(scenario, family, links_per_channel=len(task.players) + 1)
    simulation.reset(task.seed)
    hindsight: Any = simulation.hindsight()
    players = [_Player(simulation, link, task.record) for link in range(len(task.players))]
    for link, (entrant, training) in enumerate(task.players):
        if isinstance(simulation, CellSimulation):
            hindsight = simulation.hindsight(link)
        elif entrant.oracle:
            heartbeat(False)
            hindsight.outlook  # noqa: B018  (It takes long, through no fault of the agent's.)
        heartbeat(not (entrant.oracle and entrant.is_built_in))
        if not entrant.is_built_in:  # It plays alone.
            seed_all(agent_seed(task.seed))
        players[link].start(entrant, training, task.seed, hindsight)
    heartbeat(True)
    run = _run_cells if isinstance(simulation, CellSimulation) else _run_links
    periods = run(simulation, players, _paced(heartbeat))
    own_columns = [player.own_columns() for player in players]
    heartbeat(False)

    floor = periods[-1, -1]
    shared = {"snr_db": hindsight.snr_db, "floor_bler": share(floor["first_failed"], floor["first_sent"])}
    return [
        task.result(link, **shared, error=player.error)
        if player.error
        else task.result(
            link,
            **shared,
            **_metrics(simulation, link, periods[:, link], player),
            **own_columns[link],
            curves=player.curves(periods[:, link]),
            act_us=player.stopwatch.steady_us(),
        )
        for link, player in enumerate(players)
    ]


def _metrics(simulation: Simulation, link: int, truths: np.ndarray, player: _Player) -> Result:
    if isinstance(simulation, CellSimulation):  # A period's BLER is then of many users, and tests no prediction.
        return link_metrics(simulation, link, truths, np.full(len(truths), np.nan)) | cell_metrics(simulation, link)
    return link_metrics(simulation, link, truths, np.array(player.predictions))


def _paced(heartbeat: Callable[[bool], None]) -> Callable[[], None]:
    beat_at = perf_counter()

    def beat() -> None:
        nonlocal beat_at
        if perf_counter() - beat_at > _BEAT_S:
            heartbeat(True)
            beat_at = perf_counter()

    return beat


def _no_periods(simulation: Simulation) -> np.ndarray:
    n_periods = -(-simulation.timing.end_slot // simulation.timing.csi_period_slots)
    return np.zeros((n_periods, simulation.n_links), simulation.truth().dtype)


def _run_links(simulation: Simulation, players: list[_Player], beat: Callable[[], None]) -> np.ndarray:
    """Return the truth [CSI period, link] at the end of each period."""
    periods, period_slots, n_ended = _no_periods(simulation), simulation.timing.csi_period_slots, 0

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
        beat()
    end_periods(len(periods))
    return periods


def _run_cells(simulation: Any, players: list[_Player], beat: Callable[[], None]) -> np.ndarray:
    """Do the same for cells, each of which has its own steps. A period ends with the first step after it."""
    periods, period_slots = _no_periods(simulation), simulation.timing.csi_period_slots
    n_ended = [0] * simulation.n_links

    def end_periods(cell: int, until: int) -> None:
        periods[n_ended[cell] : until, cell] = simulation.truth_of(cell)
        for player in players[cell : cell + 1] * (until - n_ended[cell]):
            player.end_period()
        n_ended[cell] = until

    while awaiting := simulation.awaiting():
        for cell, slot in awaiting.items():
            if n_ended[cell] < slot // period_slots:
                end_periods(cell, slot // period_slots)
            simulation.put_one(cell, players[cell].act() if cell < len(players) else 0)
        simulation.run()
        beat()
    for cell in range(simulation.n_links):
        end_periods(cell, len(periods))
    return periods
