"""Many links of one scenario, stepped together. The env, the vector env and the harness are thin layers over this."""

import operator
import struct
from collections.abc import Callable
from functools import partial
from itertools import pairwise, starmap
from pkgutil import resolve_name
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding

from lighttune_gym._bound import bind
from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.families import FAMILIES
from lighttune_gym.families.family import Family
from lighttune_gym.families.observation import record_of, scaling_of
from lighttune_gym.families.stepping import NEW_EPISODE, NO_ACTION, RESULT, Exchange, Rules
from lighttune_gym.hindsight import Hindsight
from lighttune_gym.link.grants import Layout, link_formats
from lighttune_gym.link.info import LinkInfo, describe_link
from lighttune_gym.link.snr_log import snr_log_of
from lighttune_gym.link.state import (
    ACTION_ROW,
    ATTEMPT_ROW,
    FEEDBACK_KEYS,
    FEEDBACK_ROW,
    MCS_ROW,
    SLOT_ROW,
    STEP_ROW,
    new_links,
)
from lighttune_gym.link.windows import MAX_WINDOW_SLOTS, ChannelBank, bytes_of_a_channel
from lighttune_gym.memory import check_room
from lighttune_gym.threads import checked_threads, for_each

MAX_LINKS = 16_384
_SHARES_A_THREAD = 6  # With fewer, threads wait for each other at the end of a step.
_unpack_result = struct.Struct("".join(RESULT[name].char for name in RESULT.names or ())).unpack_from
Seed = int | np.random.Generator | None


class Simulation:
    """Links in groups that share a channel; the links of a group always step together.

    Args:
        family: "ue", "slot" or "cell". With the last, each link here is a whole cell; see `CellSimulation`.
        window_slots: The most slots of a channel that are computed at once. It changes no result.
        threads: So many compute channels at once. It changes no result either.

    Attributes:
        observations: [link, element], overwritten by each step.
    """

    def __new__(cls, scenario: Scenario | None = None, family: str = "", *_: Any, **__: Any) -> "Simulation":
        is_general = cls is Simulation and family in FAMILIES
        return super().__new__(resolve_name(FAMILIES[family].simulation) if is_general else cls)

    def __init__(
        self,
        scenario: Scenario,
        family: str,
        n_channels: int = 1,
        links_per_channel: int = 1,
        window_slots: int = MAX_WINDOW_SLOTS,
        threads: int = 1,
    ) -> None:
        n_channels, links_per_channel = operator.index(n_channels), operator.index(links_per_channel)
        n_links = n_channels * links_per_channel
        if not 1 <= n_links <= MAX_LINKS or n_channels < 1:
            raise ValueError(f"num_envs must be a number of links from 1 to {MAX_LINKS}, got {n_links}")
        if family not in FAMILIES:
            raise ValueError(f"family must be one of {', '.join(FAMILIES)}, got {family!r}")
        self.scenario, self.n_channels, self.n_links = scenario, n_channels, n_links
        self._family_name, self.threads = family, checked_threads(threads)
        self.timing = self.family.timing(scenario)
        self._log, self._has_begun = snr_log_of(scenario), np.zeros(n_channels, bool)
        self._allocate(window_slots)
        self.n_actions = self._links.layout.n_actions
        self._fields = self.family.fields(self.timing)
        self._rules = Rules(
            links_per_channel=links_per_channel,
            peak_bits=float(self._formats["size_bits"].max() * self.timing.data_slots_per_step),
            bler_penalty=scenario.bler_penalty,
            undelayed_reward=scenario.undelayed_reward,
        )
        scaling = scaling_of(self._fields)
        self.observations = np.zeros((n_links, len(scaling)), np.float32)
        self._exchange = Exchange(
            actions=np.full(n_links, NO_ACTION),
            physical=np.zeros((len(self._links.states), len(scaling)), np.float32),
            scaling=scaling,
            observations=self.observations,
            results=np.zeros(n_links, RESULT),
        )
        self._bound_step: Callable[[], int] | None = None
        self._shares: list[tuple[Callable[[], int], slice]] = []  # a step and its channels
        self._views: dict[int, tuple[np.ndarray, np.ndarray, memoryview]] = {}

    def _allocate(self, window_slots: int) -> None:
        scenario = self.scenario
        is_corrected = scenario.gnb_outer_loop and self.timing.acts_by_report
        self._formats, layout = link_formats(scenario, self.family.mcs_of_level(scenario.mcs_table), is_corrected)
        self._allocate_links(layout, 1, window_slots)
        self._feedback = self._links.feedback

    def _allocate_links(self, layout: Layout, n_ues: int, window_slots: int) -> None:
        max_code_blocks = self._formats["n_code_blocks"].max()
        one_link = new_links(self.scenario, self.timing, layout, max_code_blocks, 1)
        link_bytes = sum(own.nbytes for own in one_link if isinstance(own, np.ndarray)) + self._queue_bytes()
        check_room(
            n_ues * (self.n_channels * bytes_of_a_channel(self.scenario) + self.n_links * link_bytes), self.n_links
        )
        self._bank = ChannelBank(self.scenario, self.n_channels * n_ues, window_slots)
        self._links = new_links(self.scenario, self.timing, layout, max_code_blocks, self.n_links * n_ues)

    def _queue_bytes(self) -> int:
        return 0

    def __getstate__(self) -> dict[str, Any]:
        # These hold views, which a copy would detach from their arrays.
        return self.__dict__ | {"_bound_step": None, "_shares": [], "_views": {}}

    @property
    def family(self) -> Family:
        """The agent's role."""
        return FAMILIES[self._family_name]

    def describe(self) -> LinkInfo:
        """Return a fresh description for an agent."""
        family, table = self.family, self.scenario.mcs_table
        return describe_link(
            self.scenario,
            family.name,
            family.level_name,
            family.mcs_of_level(table),
            family.level_of_cqi(table),
            self._fields,
            is_corrected=self._links.layout.n_mcs > 0,
            peak_bits=self._rules.peak_bits,
        )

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

    def prepare(self, seed: Seed, channel: int, seeded_by: int | None = None) -> None:
        """Let the next `run` reset a channel's links, in place of their step.

        Args:
            seeded_by: The seed that a generator has just been given, which chooses the piece of a log.
        """
        if isinstance(seed, np.random.Generator):
            rng = seed
        else:
            seeded_by = None if seed is None else operator.index(seed)
            rng, _ = seeding.np_random(seeded_by)
        if seeded_by is None and not self._has_begun[channel]:
            seeded_by = channel
        self._has_begun[channel] = True
        self._begin_drawn(channel, int(rng.bit_generator.random_raw()) >> 1, seeded_by)

    def _begin_drawn(self, channel: int, key: int, seed: int | None) -> None:
        self._begin(channel, ChannelEpisode(self.scenario, key, self.timing.end_slot, self._log, seed))

    def _begin(self, channel: int, episode: ChannelEpisode) -> None:
        self._bank.begin(channel, episode, self.timing.first_slot)
        group = slice(channel * self._rules.links_per_channel, (channel + 1) * self._rules.links_per_channel)
        self._links.clear(group)
        self._exchange.physical[group] = 0
        self._exchange.actions[group] = NEW_EPISODE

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
        """Carry out what was prepared and put."""
        # A UE's step is worth handing to a thread. A gNB's is not, so there the threads only compute channels.
        if self.threads > 1 and self.timing.acts_by_report:
            self._shares = self._shares or self._bind_shares()
            for_each(self._run_share, range(len(self._shares)), self.threads)
            return
        step = self._bound_step or self._bind()
        while step():
            self._serve_stalled()

    def _run_share(self, share: int) -> None:
        step, channels = self._shares[share]
        while step():
            for channel in self._stalled(channels):
                self._serve(channel)

    def result(self, link: int = 0) -> tuple[np.ndarray, float, dict[str, Any]]:
        """Return a link's observation, reward and info, in new arrays."""
        observation, feedback, result = self._views.get(link) or self._view(link)
        feedback = feedback.copy()
        reward, acked_bits, slot, new_report = _unpack_result(result)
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
        return observation.copy(), reward, info

    def _view(self, link: int) -> tuple[np.ndarray, np.ndarray, memoryview]:
        # Kept, because on a SISO link indexing these arrays costs as much as the slot itself.
        result = self._exchange.results[link:][:1].view(np.uint8).data
        return self._views.setdefault(link, (self.observations[link], self._feedback[link], result))

    def step_one(self, action: int) -> tuple[np.ndarray, float, dict[str, Any]]:
        """Step the first link, and return its result."""
        if not 0 <= action < self.n_actions:
            raise ValueError(f"action must be an integer from 0 to {self.n_actions - 1}, got {action!r}")
        self._exchange.actions[0] = action
        step = self._bound_step or self._bind()
        while step():
            self._serve_stalled()
        return self.result()

    def results(self) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Return the same for all links, which are the first axis of each array."""
        results = self._exchange.results
        infos = dict(zip(FEEDBACK_KEYS, self._feedback.swapaxes(0, 1).copy(), strict=True))
        infos |= {key: results[key].copy() for key in ("acked_bits", "slot", "new_report")}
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
        return self._links.states["truth"].copy()

    def latencies(self) -> np.ndarray:
        """Return [link, slots]: how many blocks were delivered so long after they were first sent."""
        return self._links.latencies.copy()

    def hindsight(self, channel: int = 0) -> Hindsight:
        """Return an oracle's view of a channel's present episode, from its first step."""
        episode = self._bank.episodes[channel]
        by_kind = self._formats.reshape(self.scenario.n_slot_kinds, -1)[:, : self.n_actions]
        return Hindsight(episode, self.timing, by_kind, partial(self._replay, episode))

    def _replay(self, episode: ChannelEpisode, n_links: int) -> "Simulation":
        other = Simulation(self.scenario, self._family_name, links_per_channel=n_links)
        other._begin(0, episode.copy())
        other.run()
        return other

    def _records(self) -> np.ndarray:
        return self._exchange.physical.reshape(-1).view(record_of(self._fields))

    def _bind(self) -> Callable[[], int]:
        self._bound_step = self._step_of(slice(0, self.n_channels))
        return self._bound_step

    def _bind_shares(self) -> list[tuple[Callable[[], int], slice]]:
        n_shares = min(self.n_channels, _SHARES_A_THREAD * self.threads)
        edges = [share * self.n_channels // n_shares for share in range(n_shares + 1)]
        return [(self._step_of(channels), channels) for channels in starmap(slice, pairwise(edges))]

    def _step_of(self, channels: slice) -> Callable[[], int]:
        group = self._rules.links_per_channel
        links = slice(channels.start * group, channels.stop * group)
        return bind(
            self.family.step_links,
            self._exchange.part(links),
            self._records()[links],
            self._links.part(links),
            self._bank.windows.part(channels),
            self.timing,
            self._rules,
            self._formats,
            self._bank.tables,
        )

    def _clocks(self) -> np.ndarray:
        """Return [channel, link of its group]."""
        return self._links.states["clock"].reshape(self.n_channels, -1)

    def _stalled(self, channels: slice) -> list[int]:
        clocks = self._clocks()[channels]
        return ((clocks["needs_window"] | clocks["needs_rank"]).any(axis=1).nonzero()[0] + channels.start).tolist()

    def _serve_stalled(self) -> None:
        for_each(self._serve, self._stalled(slice(0, self.n_channels)), self.threads)

    def _serve(self, channel: int) -> None:
        if channel not in self._bank.episodes:
            raise ValueError(f"channel {channel} has no episode; call reset() before step()")
        clocks = self._clocks()[channel]
        ranks = set(clocks["needs_rank"].tolist()) - {0}
        for rank in ranks:
            self._bank.add_rank(channel, rank, min(clocks["slot"].tolist()))
        if not ranks:  # A window stays until every link of the group is through it.
            self._bank.advance(channel)
