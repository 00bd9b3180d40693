"""What each action would achieve on the coming channel. Only marked oracles and validation use this."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.engine.timing import Timing
from lighttune_gym.engine.windows.bank import ChannelBank, Windows, add_slot_information
from lighttune_gym.kernels.jit import helper, kernel
from lighttune_gym.phy.decoding import Tables, success_chance

_SLOTS_PER_STEP = 20  # looked at, at the most
_STEPS_AT_ONCE = 256
_LOOK = np.dtype([(name, np.int64) for name in ("step", "slot", "slot_kind")])


class _Work(NamedTuple):
    """Arrays over the code blocks."""

    fresh: np.ndarray  # information per bit in one transmission
    held: np.ndarray
    passed: np.ndarray


def _work_for(formats: np.ndarray) -> _Work:
    return _Work(*(np.zeros(formats["n_code_blocks"].max(), np.float32) for _ in _Work._fields))


@helper
def _add_outlook(
    windows: Windows,
    formats: np.ndarray,
    n_levels: int,
    tables: Tables,
    work: _Work,
    channel: int,
    slot: int,
    first_prb: int,
    out: np.ndarray,
) -> None:
    fresh, held, passed = work.fresh, work.held, work.passed
    for first in range(0, len(formats), n_levels):
        certain_from = len(out)  # Below a level that is certain to pass by some attempt, all are.
        for action in range(first + n_levels - 1, first - 1, -1):
            block_format, n_blocks = formats[action], formats[action]["n_code_blocks"]
            worst = 1.0
            if certain_from:
                for block in range(n_blocks):
                    fresh[block] = passed[block] = 0.0
                add_slot_information(
                    windows, channel, slot, block_format, first_prb, block_format["n_prb"], tables, fresh
                )
                for block in range(n_blocks):
                    worst = min(worst, fresh[block])
            # Retransmissions are taken to meet the channel of the first attempt.
            for attempt in range(len(out)):
                if attempt >= certain_from:
                    out[attempt, action] += 1
                elif worst > block_format["hopeless_information"][attempt]:
                    for block in range(n_blocks):
                        held[block] = fresh[block] * (attempt + 1)
                    chance = success_chance(block_format, attempt, held, passed, tables)
                    out[attempt, action] += chance
                    if chance > 0.99999:
                        certain_from = attempt if attempt == 0 else attempt + 1


@kernel
def _add_outlooks(
    windows: Windows,
    formats: np.ndarray,
    n_levels: int,
    tables: Tables,
    work: _Work,
    channel: int,
    first_prb: int,
    looks: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to [step, attempt, action] the chances in each _LOOK's slot; `formats` is [kind of slot, action]."""
    for index in range(len(looks)):
        look = looks[index]
        own = formats[look["slot_kind"]]
        _add_outlook(windows, own, n_levels, tables, work, channel, look["slot"], first_prb, out[look["step"]])


class Foresight:
    """Follows an episode step by step, on its own copy of the channel.

    Args:
        formats: [kind of slot, action].
    """

    def __init__(self, episode: ChannelEpisode, timing: Timing, formats: np.ndarray) -> None:
        self._scenario, self._timing, self._formats = episode.scenario, timing, np.ascontiguousarray(formats)
        self._step_slots = timing.phases["step_slots"].tolist()
        self._ranks = episode.scenario.ranks
        self._bank = ChannelBank(episode.scenario, 1)
        self._bank.begin(0, episode, 0)
        self._window_end = self._fill_window()
        self._slot = timing.first_slot
        self._work = _work_for(formats)
        self._n_levels = formats.shape[1] // len(self._ranks)

    def _fill_window(self) -> int:
        for rank in self._ranks:
            self._bank.add_rank(0, rank)
        self._bank.keep(0)
        return int(self._bank.windows.headers["end"][0])

    def skip_step(self) -> range:
        """Move past the next step, and return the slots by which it is judged."""
        first, n_slots = self._slot, self._step_slots[self._slot % len(self._step_slots)]
        self._slot += n_slots
        return range(
            first, first + (n_slots if self._timing.data_slots_per_step != 1 else 1), -(-n_slots // _SLOTS_PER_STEP)
        )

    def next_step(self) -> np.ndarray:
        """Return the share of the next step's blocks that would be decoded by each attempt: [attempt, action]."""
        return self._next_steps(1)[0]

    def _next_steps(self, n_steps: int) -> np.ndarray:
        looked_at, slot_kinds = [self.skip_step() for _ in range(n_steps)], self._timing.phases["slot_kind"]
        counts = np.array([len(slots) for slots in looked_at])
        looks = np.zeros(counts.sum(), _LOOK)
        looks["step"], looks["slot"] = np.arange(n_steps).repeat(counts), list(chain(*looked_at))
        looks["slot_kind"] = slot_kinds[looks["slot"] % len(slot_kinds)]
        bank, sums = self._bank, np.zeros((n_steps, self._scenario.max_transmissions, self._formats.shape[1]))
        while len(looks):
            if count := looks["slot"].searchsorted(self._window_end):
                _add_outlooks(
                    bank.windows, self._formats, self._n_levels, bank.tables, self._work, 0, 0, looks[:count], sums
                )
                looks = looks[count:]
            else:
                bank.advance(0)
                self._window_end = self._fill_window()
        return sums / counts[:, None, None] if counts.max() > 1 else sums

    def outlook(self, n_steps: int) -> np.ndarray:
        """Return for the next steps [(share of blocks delivered, slots that a block takes), step, action]."""
        outlook = np.empty((2, n_steps, self._formats.shape[1]), np.float32)
        for first in range(0, n_steps, _STEPS_AT_ONCE):
            delivered, slots = outlook[:, first : first + _STEPS_AT_ONCE]
            decoded = self._next_steps(len(slots))
            delivered[:], slots[:] = decoded[:, -1], 1 + (1 - decoded[:, :-1]).sum(axis=1)
        return outlook


class GrantForesight:
    """Looks at single grants, on the windows that are being played. Adding a rank to those changes no result."""

    def __init__(self, bank: ChannelBank, formats: np.ndarray) -> None:
        self._bank, self._work = bank, _work_for(formats)
        self._ranks, self._n_attempts = bank.scenario.ranks, bank.scenario.max_transmissions

    def decoded(self, channel: int, from_slot: int, slot: int, first_prb: int, formats: np.ndarray) -> np.ndarray:
        """Return [attempt, action], given each action's format. No link still needs the slots before `from_slot`."""
        bank, chances = self._bank, np.zeros((1, self._n_attempts, len(formats)))
        for rank in self._ranks:
            bank.add_rank(channel, rank, from_slot)
        n_levels = len(formats) // len(self._ranks)
        look = np.zeros(1, _LOOK)
        look["slot"] = slot
        _add_outlooks(bank.windows, formats[None], n_levels, bank.tables, self._work, channel, first_prb, look, chances)
        return chances[0]
