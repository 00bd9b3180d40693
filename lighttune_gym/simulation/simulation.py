"""Many cells of one scenario, stepped together. The env, the vector env and the harness are thin layers over this."""

import operator
import struct
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding

from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.channel.layout import Location
from lighttune_gym.channel.streams import Stream, subkey
from lighttune_gym.config.plausibility import check_variant
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.decisions import FAMILIES
from lighttune_gym.decisions.cell import QUEUE_FIELDS
from lighttune_gym.decisions.family import Family
from lighttune_gym.decisions.info import LinkInfo, describe_cell, describe_link
from lighttune_gym.decisions.observation import record_of, scaling_of
from lighttune_gym.decisions.stepping import NEW_EPISODE, RESULT, UPLINK_RESULTS, Exchange, Reward, new_of_user
from lighttune_gym.engine._bound import bind
from lighttune_gym.engine.grants import formats_of_every_width, link_formats
from lighttune_gym.engine.memo import new_memo
from lighttune_gym.engine.network.bank import NetworkBank
from lighttune_gym.engine.network.foresight import NetworkForesight
from lighttune_gym.engine.network.state import Network, network_of, new_activity
from lighttune_gym.engine.population import first_users
from lighttune_gym.engine.state import (
    ACTION_ROW,
    ATTEMPT_ROW,
    AWAITING_ACTION,
    CELL,
    FEEDBACK_ROW,
    MCS_ROW,
    NO_ACTION,
    SINR_ROW,
    SLOT_ROW,
    STEP_ROW,
    TRUTH,
    named_feedback,
    new_links,
)
from lighttune_gym.engine.timing import data_slots
from lighttune_gym.engine.traffic.cell_counts import CellCounts, count_cell
from lighttune_gym.engine.traffic.replay import place_users, read_packets, trace_of
from lighttune_gym.engine.traffic.state import OWN_SCHEDULER, bytes_of_a_queue, new_traffic
from lighttune_gym.engine.windows.bank import MAX_WINDOW_SLOTS, ChannelBank
from lighttune_gym.engine.windows.foresight import GrantForesight
from lighttune_gym.engine.world import WANT, World
from lighttune_gym.hints import Info
from lighttune_gym.logs.snr_log import snr_log_of
from lighttune_gym.phy.details import details_of
from lighttune_gym.simulation.hindsight import CellHindsight, Hindsight, NextGrant
from lighttune_gym.simulation.memory import check_room
from lighttune_gym.simulation.own_scheduler import OwnScheduler
from lighttune_gym.simulation.threads import checked_threads, for_each

MAX_LINKS = 16_384
_SHARES_A_THREAD = 6  # With fewer, threads wait for each other at the end of a step.
_unpack_result = struct.Struct("".join(RESULT[name].char for name in RESULT.names or ())).unpack_from

Seed = int | np.random.Generator | None


class Simulation:
    """Links in groups that share a channel. In the cell family, each link here is a whole cell, of several users.

    A link that runs ahead of its group waits for the slowest, once it is through the window: see `awaiting`.

    Args:
        family: "ue", "slot" or "cell".
        window_slots: The most slots of a channel that are computed at once. It changes no result.
        threads: So many compute channels at once. It changes no result either.
        warm_up_ms: `census` counts no packet that arrives earlier.
        logged_blocks: So many of each user's first transmissions are kept for `blocks`.

    Attributes:
        observations: [link, element], overwritten by each step.
    """

    def __init__(
        self,
        scenario: Scenario,
        family: str,
        n_channels: int = 1,
        links_per_channel: int = 1,
        window_slots: int = MAX_WINDOW_SLOTS,
        threads: int = 1,
        warm_up_ms: float = 0.0,
        logged_blocks: int = 0,
    ) -> None:
        n_channels = operator.index(n_channels)
        links_per_channel = operator.index(links_per_channel)
        if family not in FAMILIES:
            raise ValueError(f"family must be one of {', '.join(FAMILIES)}, got {family!r}")
        self.scenario = scenario
        self._family_name = family
        self.threads = checked_threads(threads)
        self.n_channels = n_channels
        self.links_per_channel = links_per_channel
        self.n_links = n_channels * links_per_channel
        self.n_ues = scenario.n_users if self.family.has_traffic else 1
        if not 1 <= self.n_links <= MAX_LINKS or n_channels < 1:
            raise ValueError(f"num_envs must be a number of links from 1 to {MAX_LINKS}, got {self.n_links}")
        if self.n_links * self.n_ues > MAX_LINKS:
            raise ValueError(
                f"num_envs times n_ues must be at most {MAX_LINKS} users, got {self.n_links} times {self.n_ues}"
            )
        self.timing = self.family.timing(scenario)
        self._log = snr_log_of(scenario)
        self._unstarted = set(range(n_channels))
        self.result_keys = ["acked_bits", "slot", "new_report"]  # of `info`, beside those of the outcomes
        if self.family.has_traffic:
            self.result_keys.append("ue")
        if scenario.is_uplink:
            self.result_keys += UPLINK_RESULTS
        self._bank_class = NetworkBank if scenario.n_sites else ChannelBank
        self.user_keys = ["cell", "neighbour_db", "neighbour_load"] if scenario.n_sites else []  # likewise
        if scenario.n_sites or scenario.traffic == "sessions":
            self.user_keys.append("new_user")
        if "subbands" in scenario.observe:
            self.user_keys.append("first_prb")
        self.details = details_of(scenario)
        self._has_details = bool(self.details.n_words)
        self._packets = read_packets(scenario) if self.family.has_traffic else None
        self._find_formats()
        self._allocate(window_slots, warm_up_ms, logged_blocks)
        self._unbind()

    def _find_formats(self) -> None:
        scenario, family = self.scenario, self.family
        is_corrected = scenario.gnb_outer_loop and self.timing.acts_by_report
        self._formats, self._layout = (
            formats_of_every_width(scenario)
            if family.has_traffic or scenario.p0_dbm is not None
            else link_formats(scenario, family.mcs_of_level(scenario), is_corrected)
        )
        self.n_actions, self._max_code_blocks = self._layout.n_actions, self._formats["n_code_blocks"].max()

    def bytes_of_a_link(self) -> int:
        """Return about how much memory each link takes, beside its channel's."""
        one = new_links(self.scenario, self.timing, self._layout, self._max_code_blocks, 1)
        queue_bytes = bytes_of_a_queue(self.scenario) * self.family.has_traffic
        return self.n_ues * (sum(part.nbytes for part in one if isinstance(part, np.ndarray)) + queue_bytes)

    def bytes_of_a_channel(self) -> int:
        """Return about how much each channel takes, or each set of a cell's."""
        return self.n_ues * self._bank_class.bytes_of_a_channel(self.scenario)

    def _allocate(self, window_slots: int, warm_up_ms: float, logged_blocks: int) -> None:
        scenario = self.scenario
        n_cells = self.n_links
        n_users = self.n_links * self.n_ues
        sizes = f"n_sites={scenario.n_sites} with n_ues={scenario.n_ues} users a cell" if scenario.n_sites else ""
        check_room(self.n_channels * self.bytes_of_a_channel() + n_cells * self.bytes_of_a_link(), n_cells, sizes)
        self._bank = self._bank_class(scenario, self.timing, self.n_channels * self.n_ues, window_slots)
        self._wants = np.zeros(self.n_channels * self.n_ues, WANT)
        self._cells = np.zeros(n_cells, CELL)
        self._links = new_links(scenario, self.timing, self._layout, self._max_code_blocks, n_users, logged_blocks)
        self._traffic = None
        if self.family.has_traffic:
            self._traffic = new_traffic(scenario, n_cells, self._formats, trace_of(self._packets), warm_up_ms)
        scaling = scaling_of(self.family.fields(self.timing))
        feedback = self._links.feedback
        self._activity = new_activity(scenario, n_cells) if scenario.n_sites else None
        self.observations = np.zeros((n_cells, len(scaling)), np.float32)
        peak_bits = float(self._formats["size_bits"].max() * self.timing.data_slots_per_step)
        self._exchange = Exchange(
            actions=np.full(n_cells, NO_ACTION),
            physical=np.zeros((n_users, len(scaling)), np.float32),
            scaling=scaling,
            observations=self.observations,
            feedback=feedback[:n_cells].copy() if self.n_ues > 1 else feedback,
            results=np.zeros(n_cells, RESULT),
            of_user=new_of_user(n_cells),
            reward=Reward(peak_bits, scenario.bler_penalty, scenario.undelayed_reward),
        )

    def _unbind(self) -> None:
        self._shares: list[tuple[Callable[[], int], World]] = []  # for the threads: a kernel's call, and its cells
        self._network: Network | None = None
        is_own = self._traffic and self._traffic.settings.scheduler == OWN_SCHEDULER
        self._scheduler = OwnScheduler(self.scenario.scheduler) if is_own else None
        self._views: dict[int, tuple[np.ndarray, np.ndarray, memoryview]] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A copy would detach views from their arrays. The formats are large, and follow from the scenario.
        return self.__dict__ | dict.fromkeys(("_shares", "_network", "_scheduler", "_views", "_formats"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ |= state
        self._find_formats()
        self._unbind()

    @property
    def family(self) -> Family:
        """The agent's role."""
        return FAMILIES[self._family_name]

    def describe(self) -> LinkInfo:
        """Return a fresh description for an agent."""
        cell = self._traffic and describe_cell(self.scenario, self.timing, QUEUE_FIELDS, self._traffic.block_bits)
        return describe_link(self.scenario, self.family, self._exchange.reward.peak_bits, cell)

    def spaces(self) -> tuple[spaces.Box, spaces.Discrete]:
        """Return the observation and action space of one link."""
        return spaces.Box(-1.0, 1.0, self.observations.shape[1:], np.float32), spaces.Discrete(self.n_actions)

    def reset(self, seed: Seed = None, channel: int = 0) -> None:
        """Start for a channel's links the episode that `env.reset(seed=seed)` starts, or a generator's next."""
        self.prepare(seed, channel)
        self.run()

    def step(self, actions: Any) -> None:
        """Play one step of every link, each with its own action or all with one."""
        self.put(actions)
        self.run()

    def prepare(self, seed: Seed, channel: int, seeded_by: int | None = None, variant: Scenario | None = None) -> None:
        """Let the next `run` reset a channel's links, in place of their step.

        Args:
            seeded_by: The seed that a generator has just been given, which chooses the piece of a log.
            variant: For this episode, a scenario that has other fading, SNR or interference, and is otherwise the same.
        """
        if variant:
            check_variant(self.scenario, variant)
        if isinstance(seed, np.random.Generator):
            rng = seed
        else:
            seeded_by = None if seed is None else operator.index(seed)
            rng, _ = seeding.np_random(seeded_by)
        if seeded_by is None and channel in self._unstarted:
            seeded_by = channel
        key = int(rng.bit_generator.random_raw()) >> 1
        users = first_users(variant or self.scenario, key, self.n_ues, self.timing.end_slot, self._log, seeded_by)
        self._begin(channel, users)

    def _begin(self, group: int, episodes: list[ChannelEpisode]) -> None:
        for ue, episode in enumerate(episodes):
            self._bank.begin(group * self.n_ues + ue, episode, self.timing.first_slot)
        cells = slice(group * self.links_per_channel, (group + 1) * self.links_per_channel)
        links = slice(cells.start * self.n_ues, cells.stop * self.n_ues)
        self._cells[cells] = 0
        self._exchange.physical[links] = 0
        self._exchange.actions[cells] = NEW_EPISODE
        self._links.clear(links)
        if self._traffic:
            self._traffic.begin(cells, [subkey(episode.key, Stream.TRAFFIC) for episode in episodes])
        if self._traffic and self._packets:
            sources = self._traffic.users["source"].reshape(self.n_links, -1)[cells]
            place_users(sources, self.scenario, self._packets, episodes[0].cell_seed.seed)
        if self._activity and isinstance(self._bank, NetworkBank):
            self._activity.clear(cells, links)
            self._bank.sort_into_cells(group)
        for _, world in self._shares:
            world.memo.entries["history"] = 0
        self._unstarted.discard(group)

    def put(self, actions: Any) -> None:
        """Let the next `run` step the links with these actions."""
        actions = np.asarray(actions)
        if actions.shape not in ((), (self.n_links,)) or actions.dtype.kind not in "iu":
            raise ValueError(f"actions must be {self.n_links} integers, got {actions.dtype} {actions.shape}")
        if actions.astype(np.uint64).max() >= self.n_actions:  # Negative ones wrap around to huge.
            wrong = actions[(actions < 0) | (actions >= self.n_actions)].item(0)
            raise ValueError(f"action must be an integer from 0 to {self.n_actions - 1}, got {wrong}")
        self._exchange.actions[:] = actions

    def put_one(self, link: int, action: int) -> None:
        """Do as `put` for one link; far quicker where there are few."""
        if not 0 <= action < self.n_actions:
            raise ValueError(f"action must be an integer from 0 to {self.n_actions - 1}, got {action!r}")
        self._exchange.actions[link] = action

    def run(self) -> None:
        """Carry out what was prepared and put, as far as each link can go."""
        if self._unstarted:
            self._refuse_steps_without_episode()
        shares = self._shares or self._bind()
        if len(shares) > 1:
            for_each(lambda share: self._run_share(*shares[share], threads=1), range(len(shares)), self.threads)
        elif shares[0][0]():
            self._serve_wants(shares[0][1], self.threads)
            self._run_share(*shares[0], self.threads)

    def _refuse_steps_without_episode(self) -> None:
        has_actions = (self._exchange.actions.reshape(self.n_channels, -1) >= 0).any(axis=1)
        if channels := self._unstarted.intersection(np.flatnonzero(has_actions).tolist()):
            raise ValueError(f"channel {min(channels)} has no episode; call reset() before step()")

    def _bind(self) -> list[tuple[Callable[[], int], World]]:
        # A step of many slots is worth handing to a thread. With shorter ones, the threads only compute channels.
        slots_per_step = self.timing.data_slots_per_step
        group = self.links_per_channel
        n_shares = min(self.n_channels, _SHARES_A_THREAD * self.threads) if min(self.threads, slots_per_step) > 1 else 1
        records = self._exchange.physical.reshape(-1).view(record_of(self.family.fields(self.timing)))
        for first, end in pairwise(share * self.n_channels // n_shares for share in range(n_shares + 1)):
            world = World(
                cells=self._cells,
                links=self._links,
                windows=self._bank.windows,
                wants=self._wants,
                timing=self.timing,
                formats=self._formats,
                tables=self._bank.tables,
                memo=new_memo(1 if self._activity else group, slots_per_step, self._max_code_blocks),
                n_ues=self.n_ues,
                cells_per_group=group,
                first_cell=first * group,
                end_cell=end * group,
                scheduler_address=self._scheduler.address if self._scheduler else 0,
            )
            if self._activity and isinstance(self._bank, NetworkBank):  # A cell's steps have only one share.
                self._network = network_of(world, self._bank, self._activity)
            step = bind(self.family.step, world, self._traffic, self._network, self._exchange, records)
            self._shares.append((step, world))
        return self._shares

    def _run_share(self, step: Callable[[], int], world: World, threads: int) -> None:
        while step():
            self._serve_wants(world, threads)

    def _serve_wants(self, world: World, threads: int) -> None:
        first, end = (cell // self.links_per_channel * self.n_ues for cell in (world.first_cell, world.end_cell))
        for_each(self._serve, (self._wants["ranks"][first:end].nonzero()[0] + first).tolist(), threads)
        if self._scheduler and self._traffic:
            self._scheduler.serve(self._cells, self._traffic)

    def _serve(self, channel: int) -> None:
        want = self._wants[channel]
        ranks, want["ranks"] = int(want["ranks"]), 0
        if ranks & 1:
            self._bank.advance(channel)
        for rank in range(1, ranks.bit_length()):
            if ranks >> rank & 1:
                self._bank.add_rank(channel, rank, int(want["from_slot"]))

    def awaiting(self) -> dict[int, int]:
        """Return the slot of each link that needs an action. The others have ended, or wait for a slower one."""
        statuses = self._cells["status"].tolist()
        slots = self._cells["slot"].tolist()
        return {cell: slots[cell] for cell, status in enumerate(statuses) if status == AWAITING_ACTION}

    def result(self, link: int = 0) -> tuple[np.ndarray, float, Info]:
        """Return a link's observation, reward and info, in new arrays."""
        observation, feedback, result = self._views.get(link) or self._view(link)
        feedback = feedback.copy()
        reward, acked_bits, slot, ue, max_prbs, headroom_db, new_report = _unpack_result(result)
        info = {
            "harq_feedback": feedback[FEEDBACK_ROW],
            "harq_action": feedback[ACTION_ROW],
            "harq_attempt": feedback[ATTEMPT_ROW],
            "harq_step": feedback[STEP_ROW],
            "harq_slot": feedback[SLOT_ROW],
            "harq_mcs": feedback[MCS_ROW],
            "acked_bits": acked_bits,
            "slot": slot,
            "new_report": new_report,
        }
        if self._traffic:
            info["ue"] = ue
        for key in self.user_keys:
            values = getattr(self._exchange.of_user, key)
            info[key] = values[link].copy() if values.ndim > 1 else values.item(link)
        if len(feedback) > SINR_ROW:
            info["harq_sinr_db"] = feedback[SINR_ROW].view(np.float64)
            if self.scenario.is_uplink:
                info["max_prbs"] = max_prbs
                info["power_headroom_db"] = headroom_db
        if self._has_details:
            info |= self.details.named(self._links.details[link * self.n_ues + ue].copy())
        return observation.copy(), reward, info

    def _view(self, link: int) -> tuple[np.ndarray, np.ndarray, memoryview]:
        # Kept, because on a SISO link indexing these arrays costs as much as the slot itself.
        result = self._exchange.results[link:][:1].view(np.uint8).data
        return self._views.setdefault(link, (self.observations[link], self._exchange.feedback[link], result))

    def step_one(self, action: int) -> tuple[np.ndarray, float, Info]:
        """Step the first link, and return its result."""
        if not 0 <= action < self.n_actions:
            raise ValueError(f"action must be an integer from 0 to {self.n_actions - 1}, got {action!r}")
        self._exchange.actions[0] = action
        self.run()
        return self.result()

    def results(self) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Return the observations, rewards and infos of all links, which are the first axis of each array."""
        results = self._exchange.results
        infos = named_feedback(self._exchange.feedback.swapaxes(0, 1).copy())
        for key in self.result_keys:
            infos[key] = results[key].copy()
        for key in self.user_keys:
            infos[key] = getattr(self._exchange.of_user, key).copy()
        if self._has_details:
            infos |= self.details.named(self._links.details[np.arange(self.n_links) * self.n_ues + results["ue"]])
        return self.observations.copy(), results["reward"].copy(), infos

    @property
    def slot(self) -> int:
        """The slot for which the first link's next action is chosen."""
        return self._exchange.results["slot"].item(0)

    @property
    def has_ended(self) -> np.ndarray:
        """[link]: whether it has played its whole episode."""
        return self._exchange.results["slot"] >= self.timing.end_slot

    def truth(self) -> np.ndarray:
        """Return for each link a record of what has really happened in its episode; no agent may see it."""
        by_user = self._links.states["truth"].reshape(self.n_links, -1)
        truth = np.zeros(self.n_links, TRUTH)
        for name in TRUTH.names or ():
            truth[name] = by_user[name].sum(axis=1)
        return truth

    def expected_failures(self, link: int = 0) -> float:
        """Return that part of a single link's truth, quickly."""
        return self._links.states["truth"]["expected_failures"].item(link)

    def first_attempts(self) -> np.ndarray:
        """Return [(sent, failed), user's link] of the truth, quickly."""
        truth = self._links.states["truth"]
        return np.array([truth["first_sent"], truth["first_failed"]])

    def blocks(self, link: int = 0, ue: int = 0) -> np.ndarray:
        """Return a record for each of a user's logged first transmissions, with its report and its outcome."""
        number = link * self.n_ues + ue
        return self._links.log[number, : self._links.states["truth"]["first_sent"][number]].copy()

    def latencies(self) -> np.ndarray:
        """Return [link, slots]: how many blocks were delivered so long after they were first sent."""
        return self._links.latencies.reshape(self.n_links, self.n_ues, -1).sum(axis=1)

    def census(self, cell: int = 0) -> CellCounts:
        """Return what has become of a cell's packets and PRBs."""
        if not self._traffic:
            raise ValueError(f"census() needs the cell family, got {self._family_name!r}")
        return count_cell(self._traffic, self._links, cell, int(self._cells["n_opened_slots"][cell]))

    def locations(self, index: int = 0) -> list[Location]:
        """Return where a network's present users are; no agent may see it."""
        first_channel = index // self.links_per_channel * self.n_ues
        found = (self._bank.episodes[first_channel + ue].location for ue in range(self.n_ues))
        return [location for location in found if location]

    def loads(self, index: int = 0, n_slots: int = 1) -> np.ndarray:
        """Return the share of its band that each cell of a network has used in the latest slots."""
        if not self._activity:
            raise ValueError("loads() needs n_sites, got a scenario without")
        used_prbs = self._activity.used_prbs[index]
        slots = self._cells["slot"][index] - 1 - np.arange(min(n_slots, len(used_prbs) - 1))
        return used_prbs[slots % len(used_prbs)].mean(axis=0) / self.scenario.n_prb

    def keep_windows(self, most_bytes: int) -> None:
        """Let each channel keep so much of what its hindsight computes, so that links need not compute it again."""
        for episode in self._bank.episodes.values():
            episode.window_cache.room_bytes = most_bytes // self.n_ues

    def hindsight(self, index: int = 0) -> Any:
        """Return an oracle's view of a present episode: a channel's `Hindsight`, or a cell's `CellHindsight`."""
        if not self._traffic:
            episode = self._bank.episodes[index]
            widest = (episode.snr.power.max_prbs - 1) * self._layout.per_prb
            by_kind = self._formats.reshape(self.scenario.n_slot_kinds, -1)[:, widest:][:, : self.n_actions]
            return Hindsight(episode, self.timing, by_kind, partial(self._replay, episode))
        first_channel = index // self.links_per_channel * self.n_ues
        episodes = [self._bank.episodes[first_channel + ue] for ue in range(self.n_ues)]
        snr_db = np.mean([episode.snr.played_db(episode.n_slots) for episode in episodes])
        cell = describe_cell(self.scenario, self.timing, QUEUE_FIELDS, self._traffic.block_bits)
        (_, world), *_ = self._shares or self._bind()
        foresight = GrantForesight(self._bank, world.formats)
        if self._network and isinstance(self._bank, NetworkBank):
            foresight = NetworkForesight(self._bank, world, self._network, index)
        next_grant = NextGrant(foresight, world, self._traffic, cell, index)
        return CellHindsight(float(snr_db), next_grant, lambda ue: self._alone(episodes[ue]))

    def _replay(self, episode: ChannelEpisode, plans: np.ndarray) -> np.ndarray:
        """Return the truth after playing [step, plan]."""
        other = Simulation(self.scenario, self._family_name, links_per_channel=plans.shape[1])
        other._begin(0, [episode.copy()])
        other.run()
        for extreme in plans.min(axis=0), plans.max(axis=0):
            other.put(extreme)  # It refuses a wrong one.
        for actions in plans:
            other._exchange.actions[:] = actions
            other.run()
        return other.truth()

    def _alone(self, episode: ChannelEpisode) -> Hindsight:
        if self.scenario.n_sites or self.scenario.traffic == "sessions":
            raise ValueError("this oracle plays each user alone, which n_sites and sessions do not allow; take genie")
        laps, rest = divmod(self.timing.end_slot, len(self.timing.phases))
        steps = data_slots(self.timing.phases)
        n_steps = max(laps * len(steps) + sum(slot < rest for slot in steps), 1)
        single = Simulation(self.scenario.model_copy(update={"episode_steps": n_steps}), self.family.side)
        single._begin(0, [episode.copy(single.scenario)])
        return single.hindsight()
