"""Many links of one scenario, stepped together. Both env classes and the harness are thin layers over this."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from lighttune_gym._jit import bind
from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.envs.observation import SLOT_RECORD, UE_RECORD, observation_fields, observation_scaling
from lighttune_gym.envs.stepping import NO_ACTION, OBSERVE_ONLY, Exchange, Rules, step_links
from lighttune_gym.link.foresight import Foresight
from lighttune_gym.link.harq import ACTION, ATTEMPT, FEEDBACK, NEEDS_WINDOW, new_links
from lighttune_gym.link.info import LinkInfo, action_formats, describe_link
from lighttune_gym.link.snr_log import snr_log_of
from lighttune_gym.link.timing import Family, timing_of
from lighttune_gym.link.windows import MAX_WINDOW_SLOTS, ChannelBank
from lighttune_gym.scenario import Scenario

MAX_LINKS = 16_384


class LinkBatch:
    """Links in groups that share a channel; the links of a group always step together."""

    def __init__(
        self,
        scenario: Scenario,
        family: Family,
        n_channels: int = 1,
        links_per_channel: int = 1,
        window_slots: int = MAX_WINDOW_SLOTS,
    ) -> None:
        n_links = n_channels * links_per_channel
        if not 1 <= n_links <= MAX_LINKS:
            raise ValueError(f"num_envs must be a number of links from 1 to {MAX_LINKS}, got {n_links}")
        self.scenario, self.family = scenario, family
        self.timing = timing_of(scenario, family)
        self._log = snr_log_of(scenario)
        self._formats = action_formats(scenario, family)
        max_age_slots = scenario.csi_period_slots + scenario.csi_delay_slots
        self._fields = observation_fields(family, self.timing.max_feedback, max_age_slots)
        self._scaling = observation_scaling(self._fields)
        self._rules = Rules(
            family == "ue",
            links_per_channel,
            scenario.csi_delay_slots,
            float(self._formats["size_bits"].max() * self.timing.data_slots_per_step),
            scenario.bler_penalty,
            scenario.undelayed_reward,
        )
        self.bank = ChannelBank(scenario, n_channels, window_slots)
        self.links = new_links(scenario, self.timing, self._formats, n_links)
        physical = np.zeros((n_links, self._scaling.shape[1]), np.float32)
        self.exchange = Exchange(
            np.full(n_links, NO_ACTION), physical, physical.copy(), np.zeros(n_links), np.zeros(n_links, np.int64)
        )
        self._bound_step: Callable[[], int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # The bound kernel holds views, which a copy would detach from their arrays.
        return self.__dict__ | {"_bound_step": None}

    def describe(self) -> LinkInfo:
        """Return a fresh description for an agent."""
        return describe_link(self.scenario, self.family, self._fields)

    def spaces(self) -> tuple[spaces.Box, spaces.Discrete]:
        """Return the observation and action space of one link."""
        return spaces.Box(-1.0, 1.0, self._scaling.shape[1:], np.float32), spaces.Discrete(len(self._formats))

    def _episode(self, key: int) -> ChannelEpisode:
        return ChannelEpisode(self.scenario, key, self.timing.end_slot, self._log)

    def begin(self, channel: int, rng: np.random.Generator) -> None:
        """Start a new episode for a channel's links. The next `run` gives their first observation."""
        self.bank.begin(channel, self._episode(int(rng.bit_generator.random_raw()) >> 1))
        while self.bank.windows.headers["end"][channel] < self.timing.first_slot:
            self.bank.advance(channel)
        group = slice(channel * self._rules.links_per_channel, (channel + 1) * self._rules.links_per_channel)
        self.links.clear(group, self.timing.first_slot)
        self.exchange.physical[group] = 0
        self.exchange.actions[group] = OBSERVE_ONLY

    def foresight(self, channel: int = 0) -> Foresight:
        """Return an oracle's view of the present episode, from its first step."""
        return Foresight(self._episode(self.bank.episodes[channel].key), self.timing, self._formats)

    def run(self) -> None:
        """Carry out `exchange.actions`, which must be in range."""
        step = self._bound_step or self._bind()
        while step():
            self._serve_stalled()

    def info(self, link: int) -> dict[str, Any]:
        """Return a link's info, in new arrays."""
        feedback = self.links.feedback[link].copy()
        return {
            "harq_feedback": feedback[FEEDBACK],
            "harq_action": feedback[ACTION],
            "harq_attempt": feedback[ATTEMPT],
            "acked_bits": self.exchange.acked_bits.item(link),
        }

    def _bind(self) -> Callable[[], int]:
        physical, is_ue = self.exchange.physical, self._rules.is_ue
        self._bound_step = bind(
            step_links,
            self.exchange,
            physical.reshape(-1).view(UE_RECORD) if is_ue else np.zeros(0, UE_RECORD),
            np.zeros(0, SLOT_RECORD) if is_ue else physical.reshape(-1).view(SLOT_RECORD),
            self._scaling,
            self.links,
            self.bank.windows,
            self.timing,
            self._rules,
            self._formats,
            self.bank.tables,
        )
        return self._bound_step

    def _serve_stalled(self) -> None:
        stalls = self.links.states["stall"].reshape(-1, self._rules.links_per_channel)
        for channel in np.nonzero(stalls.any(axis=1))[0].tolist():
            needs = set(stalls[channel].tolist())
            # A window stays until every link of the group is through it.
            if needs == {NEEDS_WINDOW}:
                self.bank.advance(channel)
            for rank in needs:
                if rank > 0:
                    self.bank.add_rank(channel, rank)
