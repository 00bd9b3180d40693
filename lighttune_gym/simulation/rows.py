"""A simulation as the harness's agents meet it: each player has a row for each user of each channel."""

from typing import Any, NamedTuple

import numpy as np

from lighttune_gym.decisions.stepping import UPLINK_RESULTS, Exchange, OfUser, new_of_user
from lighttune_gym.engine._bound import Stored, bind, unpacked
from lighttune_gym.engine.state import AWAITING_ACTION, ENDED, FEEDBACK_KEYS, counts, named_feedback
from lighttune_gym.kernels.jit import helper, kernel
from lighttune_gym.simulation.simulation import MAX_LINKS, Simulation

__all__ = ["MAX_LINKS", "NO_FAULT", "PERIOD", "Rows"]

NO_FAULT = -1
PERIOD = np.dtype(
    [
        # The truth at the period's end.
        *counts("delivered_bits", "first_sent", "first_failed", "started_blocks", "rank_sum").descr,
        # Of the decisions within it.
        *counts("n_actions", "level_sum", "n_predicted").descr,
        ("predicted_sum", np.float64),
    ]
)
_UNUSED = (*FEEDBACK_KEYS.values(), 0)


class _Arrays(NamedTuple):
    """All but `feedback`, `periods` and `n_ended` start with [player, row]."""

    observations: np.ndarray
    feedback: np.ndarray  # [feedback row, player, row, entry]
    acked_bits: np.ndarray
    slot: np.ndarray
    new_report: np.ndarray
    max_prbs: np.ndarray
    power_headroom_db: np.ndarray
    of_user: OfUser
    details: np.ndarray
    active: np.ndarray
    actions: np.ndarray
    predicted: np.ndarray
    periods: np.ndarray  # [player, channel, CSI period] PERIOD
    n_ended: np.ndarray  # [player, channel] of those
    action_level: np.ndarray  # [action]
    period_slots: int
    n_ues: int


@helper
def _end_periods(periods: np.ndarray, links: np.ndarray, first: int, end: int) -> None:
    for number in range(first, end):
        period = periods[number]
        for link in range(len(links)):
            truth = links[link]["truth"]
            period["delivered_bits"] += truth["delivered_bits"]
            period["first_sent"] += truth["first_sent"]
            period["first_failed"] += truth["first_failed"]
            period["started_blocks"] += truth["started_blocks"]
            period["rank_sum"] += truth["rank_sum"]


@helper
def _clear_row(arrays: _Arrays, player: int, row: int) -> None:
    arrays.active[player, row] = arrays.new_report[player, row] = False
    arrays.of_user.new_user[player, row] = False
    arrays.acked_bits[player, row] = 0
    for key in range(len(arrays.feedback)):
        for entry in range(arrays.feedback.shape[3]):
            arrays.feedback[key, player, row, entry] = _UNUSED[key]


@helper
def _show_row(arrays: _Arrays, exchange: Exchange, details: np.ndarray, cell: int, player: int, row: int) -> None:
    result = exchange.results[cell]
    arrays.active[player, row] = True
    arrays.new_report[player, row] = result["new_report"]
    arrays.acked_bits[player, row] = result["acked_bits"]
    arrays.slot[player, row] = result["slot"]
    arrays.max_prbs[player, row] = result["max_prbs"]
    arrays.power_headroom_db[player, row] = result["power_headroom_db"]
    arrays.of_user.cell[player, row] = exchange.of_user.cell[cell]
    arrays.of_user.new_user[player, row] = exchange.of_user.new_user[cell]
    arrays.of_user.first_prb[player, row] = exchange.of_user.first_prb[cell]
    for word in range(len(details)):
        arrays.details[player, row, word] = details[word]
    for place in range(exchange.of_user.neighbour_db.shape[1]):
        arrays.of_user.neighbour_db[player, row, place] = exchange.of_user.neighbour_db[cell, place]
        arrays.of_user.neighbour_load[player, row, place] = exchange.of_user.neighbour_load[cell, place]
    for element in range(arrays.observations.shape[2]):
        arrays.observations[player, row, element] = exchange.observations[cell, element]
    for key in range(len(arrays.feedback)):
        for entry in range(arrays.feedback.shape[3]):
            arrays.feedback[key, player, row, entry] = exchange.feedback[cell, key, entry]


@kernel
def _show(stored: Stored) -> int:
    """Write the rows of the cells that await an action, and count them. A period ends with the step after it."""
    arrays, exchange, cells, links, details = unpacked(stored)
    n_players, n_channels = arrays.n_ended.shape
    n_active = 0
    for channel in range(n_channels):
        for player in range(n_players):
            cell = channel * n_players + player
            state, periods = cells[cell], arrays.periods[player, channel]
            is_awaiting = state["status"] == AWAITING_ACTION
            for ue in range(arrays.n_ues):
                row = channel * arrays.n_ues + ue
                if is_awaiting and ue == state["ue"]:
                    _show_row(arrays, exchange, details[cell * arrays.n_ues + ue], cell, player, row)
                elif arrays.active[player, row]:
                    _clear_row(arrays, player, row)
            if is_awaiting or state["status"] == ENDED:
                end = state["slot"] // arrays.period_slots if is_awaiting else len(periods)
                _end_periods(
                    periods, links[cell * arrays.n_ues :][: arrays.n_ues], arrays.n_ended[player, channel], end
                )
                arrays.n_ended[player, channel] = end
            n_active += is_awaiting
    return n_active


@kernel
def _take(stored: Stored) -> int:
    """Hand the active rows' actions to the engine. If a player has a wrong one or a wrong BLER, return it instead."""
    arrays, exchange, cells, _, _ = unpacked(stored)
    n_players, n_rows = arrays.active.shape
    for player in range(n_players):
        for row in range(n_rows):
            is_valid = 0 <= arrays.actions[player, row] < len(arrays.action_level)
            if arrays.active[player, row] and (not is_valid or abs(arrays.predicted[player, row] - 0.5) > 0.5):
                return player
    for player in range(n_players):
        for channel in range(arrays.n_ended.shape[1]):
            cell = channel * n_players + player
            row = channel * arrays.n_ues + cells[cell]["ue"]
            if arrays.active[player, row]:
                exchange.actions[cell] = action = arrays.actions[player, row]
                period = arrays.periods[player, channel, arrays.n_ended[player, channel]]
                period["n_actions"] += 1
                period["level_sum"] += arrays.action_level[action]
                if not np.isnan(arrays.predicted[player, row]):
                    period["n_predicted"] += 1
                    period["predicted_sum"] += arrays.predicted[player, row]
    return NO_FAULT


class Rows:
    """Each of a channel's links is another player's. A row's number is `channel * n_ues + ue`.

    Attributes:
        observations, infos: By [player, row]. An inactive row keeps its last observation, and has no outcomes.
        actions, predicted: By [player, row], for the players to write; NaN stands for no predicted BLER.
        periods: [player, channel, CSI period] PERIOD, for scores. So many of them as `n_ended` says are whole.
        slots: By the simulation's link, how far it has come.
    """

    def __init__(self, simulation: Simulation) -> None:
        exchange, timing = simulation._exchange, simulation.timing
        cells = simulation.links_per_channel, simulation.n_channels
        shape = cells[0], cells[1] * simulation.n_ues
        feedback = np.empty((exchange.feedback.shape[1], *shape, timing.max_feedback), np.int64)
        feedback.T[:] = _UNUSED[: len(feedback)]
        arrays = _Arrays(
            observations=np.zeros((*shape, exchange.observations.shape[1]), np.float32),
            feedback=feedback,
            acked_bits=np.zeros(shape, np.int64),
            slot=np.zeros(shape, np.int64),
            new_report=np.zeros(shape, bool),
            max_prbs=np.zeros(shape, np.int64),
            power_headroom_db=np.zeros(shape),
            of_user=new_of_user(*shape),
            details=np.zeros((*shape, simulation.details.n_words), np.int64),
            active=np.zeros(shape, bool),
            actions=np.zeros(shape, np.int64),
            predicted=np.full(shape, np.nan),
            periods=np.zeros((*cells, -(-timing.end_slot // timing.csi_period_slots)), PERIOD),
            n_ended=np.zeros(cells, np.int64),
            action_level=simulation.describe().action_level,
            period_slots=timing.csi_period_slots,
            n_ues=simulation.n_ues,
        )
        self.observations = arrays.observations
        self.actions = arrays.actions
        self.predicted = arrays.predicted
        self.periods, self.n_ended = arrays.periods, arrays.n_ended
        keys = ["acked_bits", "slot", "new_report", "active"]
        if simulation.scenario.is_uplink:
            keys += UPLINK_RESULTS
        self.infos = named_feedback(feedback) | {key: getattr(arrays, key) for key in keys}
        self.infos |= {key: getattr(arrays.of_user, key) for key in simulation.user_keys}
        self.infos |= simulation.details.named(arrays.details)
        if simulation.family.has_traffic:
            self.infos["ue"] = np.tile(np.arange(simulation.n_ues), cells)
        self.slots = simulation._cells["slot"]
        self._simulation = simulation
        self._hindsights = dict[int, Any]()
        arguments = arrays, exchange, simulation._cells, simulation._links.states, simulation._links.details
        self.show = bind(_show, *arguments)
        self.take = bind(_take, *arguments)

    def hindsight(self, player: int, channel: int) -> Any:
        """Return an oracle's view. That of a single link is the same for all players, and is computed once."""
        simulation = self._simulation
        index = channel * simulation.links_per_channel + player if simulation.family.has_traffic else channel
        if index not in self._hindsights:
            self._hindsights[index] = simulation.hindsight(index)
        return self._hindsights[index]

    def shown_to(self, players: slice) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return views of the observations and infos, with some players' rows one after another."""

        def joined(array: np.ndarray) -> np.ndarray:
            return array[players].reshape(-1, *array.shape[2:])

        return joined(self.observations), {key: joined(values) for key, values in self.infos.items()}
