"""Many cells of one scenario. `Simulation(scenario, "cell")` makes this, and its links are then whole cells."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lighttune_gym._bound import bind
from lighttune_gym.cell.census import Census, take_census
from lighttune_gym.cell.slots import Air
from lighttune_gym.cell.state import AWAITING_ACTION, MAX_RETURNED_PIECES, PACKET, PIECE, PLAYING, new_cells
from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.channel.streams import Stream, subkey
from lighttune_gym.families.cell import QUEUE_FIELDS
from lighttune_gym.families.stepping import NEW_EPISODE
from lighttune_gym.hindsight import Hindsight
from lighttune_gym.link.foresight import GrantForesight
from lighttune_gym.link.grants import cell_formats
from lighttune_gym.link.info import CellInfo, LinkInfo
from lighttune_gym.link.state import TRUTH
from lighttune_gym.link.timing import data_slots
from lighttune_gym.simulation import MAX_LINKS, Simulation
from lighttune_gym.threads import for_each


class GrantOutlook(NamedTuple):
    """What each action would achieve with the grant that is now to be made."""

    n_prb: np.ndarray  # [action]
    payload_bits: np.ndarray  # [action]
    decoded: np.ndarray  # [attempt, action]: the chance by then, were retransmissions to meet the same channel


class CellHindsight(NamedTuple):
    """An oracle's view of one cell's present episode."""

    snr_db: float  # the mean of the users'
    next_grant: Callable[[], GrantOutlook]
    alone: Callable[[int], Hindsight]  # a user's, were it to have the whole band in the slot family
    changes: tuple[()] = ()  # Those of a single user are in its own.


class CellSimulation(Simulation):
    """Cells that share channels step at different paces. One that runs ahead waits: see `awaiting`."""

    def _allocate(self, window_slots: int) -> None:
        scenario, family = self.scenario, self.family
        if self.n_links * scenario.n_ues > MAX_LINKS:
            raise ValueError(
                f"num_envs times n_ues must be at most {MAX_LINKS} users, got {self.n_links} times {scenario.n_ues}"
            )
        self._formats, layout = cell_formats(scenario)
        self._allocate_links(layout, scenario.n_ues, window_slots)
        self._feedback = self._links.feedback[: self.n_links].copy()  # of each cell's named user
        block_bits = np.pad(self._grid["size_bits"].swapaxes(1, 2), [(0, 0), (0, 0), (1, 0)]).astype(np.int32, "C")
        mcs_of_cqi = family.level_of_cqi(scenario.mcs_table)
        reported_bits = np.zeros((5, 16))
        by_rank = self._grid["size_bits"][0, -1].reshape(len(scenario.ranks), -1)
        reported_bits[list(scenario.ranks)] = by_rank[:, [mcs_of_cqi[0], *mcs_of_cqi]]
        self._cells = new_cells(scenario, self.n_links, reported_bits, block_bits)

    def _queue_bytes(self) -> int:
        return self.scenario.queue_packets * PACKET.itemsize + MAX_RETURNED_PIECES * PIECE.itemsize

    def __getstate__(self) -> dict[str, Any]:
        # The formats are large, and follow from the scenario.
        return super().__getstate__() | {"_formats": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ |= state
        self._formats, _ = cell_formats(self.scenario)

    @property
    def _grid(self) -> np.ndarray:
        """The formats by [kind of slot, PRBs - 1, action]."""
        return self._formats.reshape(self.scenario.n_slot_kinds, self.scenario.n_prb, -1)

    def describe(self) -> LinkInfo:
        """Return a fresh description for an agent. Each user's link is one of the slot family, with more fields."""
        return replace(super().describe(), family="slot", cell=self._cell_info())

    def _cell_info(self) -> CellInfo:
        scenario, phases = self.scenario, self.timing.phases
        return CellInfo(
            n_ues=scenario.n_ues,
            scheduler=scenario.scheduler,
            traffic=scenario.traffic,
            budget_ms=scenario.budget_ms,
            fields=tuple(QUEUE_FIELDS),
            slot_kinds=tuple(phases["slot_kind"].tolist()),
            sizes_bits=self._cells.block_bits.copy(),
        )

    def _begin_drawn(self, channel: int, key: int, seed: int | None) -> None:
        n_ues, group = self.scenario.n_ues, self._rules.links_per_channel
        # The first user has the channel that the same seed gives a single link, and no user's depends on their number.
        keys = [key, *(subkey(subkey(key, Stream.USERS), ue) for ue in range(1, n_ues))]
        for ue, own in enumerate(keys):
            self._bank.begin(
                channel * n_ues + ue, ChannelEpisode(self.scenario, own, self.timing.end_slot, self._log, seed, ue), 0
            )
        for cell in range(channel * group, (channel + 1) * group):
            links = slice(cell * n_ues, (cell + 1) * n_ues)
            self._links.clear(links)
            self._cells.clear(cell)
            self._cells.users["source"]["key"][links] = [subkey(own, Stream.TRAFFIC) for own in keys]
            self._exchange.physical[links] = 0
            self._exchange.actions[cell] = NEW_EPISODE

    def run(self) -> None:
        """Carry out what was prepared and put, as far as each cell can go."""
        if not self._has_begun.all() and np.any(
            self._exchange.actions.reshape(self.n_channels, -1)[~self._has_begun] >= 0
        ):
            raise ValueError("a cell has no episode; call reset() for its channel before step()")
        step = self._bound_step or self._bind()
        while step() and self._serve_stalled():
            pass

    def step_one(self, action: int) -> tuple[np.ndarray, float, dict[str, Any]]:
        """Step the first cell, and return its result."""
        self.put_one(0, action)
        self.run()
        return self.result()

    def awaiting(self) -> dict[int, int]:
        """Return the slot of each cell that needs an action. The others have ended, or wait for a slower one."""
        statuses, slots = self._cells.states["status"].tolist(), self._cells.states["slot"].tolist()
        return {cell: slots[cell] for cell, status in enumerate(statuses) if status == AWAITING_ACTION}

    def result(self, link: int = 0) -> tuple[np.ndarray, float, dict[str, Any]]:
        """Return a cell's observation, reward and info, in new arrays."""
        ue = self._cells.states["ue"].item(link)
        self._feedback[link] = self._links.feedback[link * self.scenario.n_ues + ue]
        observation, reward, info = super().result(link)
        info["ue"] = ue
        return observation, reward, info

    def results(self) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Return the same for all cells, which are the first axis of each array."""
        ues = self._cells.states["ue"].copy()
        self._feedback[:] = self._links.feedback[np.arange(self.n_links) * self.scenario.n_ues + ues]
        observations, rewards, infos = super().results()
        return observations, rewards, infos | {"ue": ues}

    def truth(self) -> np.ndarray:
        """Return for each cell the sum of its users' records."""
        return np.array([self.truth_of(cell) for cell in range(self.n_links)], TRUTH)

    def truth_of(self, cell: int) -> tuple[int, ...]:
        """Return one cell's."""
        by_user = self._links.states["truth"].reshape(self.n_links, -1)[cell].tolist()
        return tuple(map(sum, zip(*by_user, strict=True)))

    def latencies(self) -> np.ndarray:
        """Return [cell, slots]: how many blocks were delivered so long after they were first sent."""
        return super().latencies().reshape(self.n_links, self.scenario.n_ues, -1).sum(axis=1)

    def census(self, cell: int = 0) -> Census:
        """Return what has become of a cell's packets and PRBs."""
        return take_census(self._cells, self._links, cell)

    def hindsight(self, cell: int = 0) -> CellHindsight:  # type: ignore[override]
        """Return an oracle's view of a cell's present episode."""
        n_ues = self.scenario.n_ues
        first_channel = cell // self._rules.links_per_channel * n_ues
        episodes = [self._bank.episodes[first_channel + ue] for ue in range(n_ues)]
        foresight, cell_info = GrantForesight(self._bank, self._formats, self.scenario), self._cell_info()

        def next_grant() -> GrantOutlook:
            state = self._cells.states[cell]
            slot, ue, first_prb = (int(state[name]) for name in ("slot", "ue", "next_prb"))
            slot_kind = self.timing.phases["slot_kind"][slot % len(self.timing.phases)]
            queue_bits = self._cells.users["queue"]["ready_bits"][cell * n_ues + ue]
            widths = cell_info.widths(slot, queue_bits, self.scenario.n_prb - first_prb)
            formats = self._grid[slot_kind, widths - 1, np.arange(self.n_actions)]
            from_slot = self._slowest_slots()[first_channel // n_ues]
            decoded = foresight.decoded(first_channel + ue, from_slot, slot, first_prb, formats)
            return GrantOutlook(widths, np.minimum(formats["size_bits"], queue_bits), decoded)

        snr_db = np.mean([episode.snr.played_db(episode.n_slots) for episode in episodes])
        return CellHindsight(float(snr_db), next_grant, lambda ue: self._alone(episodes[ue]))

    def _alone(self, episode: ChannelEpisode) -> Hindsight:
        laps, rest = divmod(self.timing.end_slot, len(self.timing.phases))
        steps = data_slots(self.timing.phases)
        n_steps = max(laps * len(steps) + sum(slot < rest for slot in steps), 1)
        single = Simulation(self.scenario.model_copy(update={"episode_steps": n_steps}), "slot")
        single._begin(0, episode.copy(single.scenario))
        return single.hindsight()

    def _bind(self) -> Callable[[], int]:
        group, bank = self._rules.links_per_channel, self._bank
        air = Air(bank.windows, self.timing, self._grid, self._formats, bank.tables, group)
        arguments = self._exchange, self._records(), self._cells, self._links, air, self._rules
        self._bound_step = bind(self.family.step_links, *arguments)
        return self._bound_step

    def _slowest_slots(self) -> np.ndarray:
        """Return for each group the slot of the cell that is furthest behind."""
        return self._cells.states["slot"].reshape(self.n_channels, -1).min(axis=1)

    def _serve_stalled(self) -> bool:  # type: ignore[override]
        """Compute what stalled cells lack, and return whether any of them can now go on."""
        n_ues, group, bank = self.scenario.n_ues, self._rules.links_per_channel, self._bank
        slots, needs_rank = self._slowest_slots(), self._links.states["clock"]["needs_rank"]
        stalled: dict[int, list[int]] = {}  # ranks, by channel
        for link in needs_rank.nonzero()[0].tolist():
            cell, ue = divmod(link, n_ues)
            stalled.setdefault(cell // group * n_ues + ue, []).append(needs_rank.item(link))
            needs_rank[link] = 0

        def add_ranks(channel: int) -> None:
            for rank in stalled[channel]:
                bank.add_rank(channel, rank, slots[channel // n_ues])

        for_each(add_ranks, list(stalled), self.threads)
        # A window stays until every cell of the group is through it.
        is_passed = bank.windows.headers["end"] <= slots.repeat(n_ues)
        is_wanted = (self._cells.states["status"] == PLAYING).reshape(self.n_channels, -1).any(axis=1).repeat(n_ues)
        passed = np.flatnonzero(is_passed & is_wanted).tolist()
        for_each(bank.advance, passed, self.threads)
        return bool(stalled or passed)
