"""What each action would achieve on the coming channel. Only marked oracles and validation use this."""

import numpy as np

from lighttune_gym._jit import kernel
from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.link.timing import Timing
from lighttune_gym.link.windows import ChannelBank, Windows, add_slot_information
from lighttune_gym.phy.decoding import Tables, success_chance

_SLOTS_PER_STEP = 40  # looked at, at the most


@kernel
def _add_outlook(
    windows: Windows,
    slot: int,
    formats: np.ndarray,
    n_levels: int,
    max_transmissions: int,
    tables: Tables,
    soft: np.ndarray,
    out: np.ndarray,
) -> None:
    fresh, held, passed = soft[0], soft[1], soft[2]
    for first in range(0, len(formats), n_levels):
        certain = False
        for action in range(first + n_levels - 1, first - 1, -1):
            block_format, n_blocks = formats[action], formats[action]["n_code_blocks"]
            delivered, attempts = 1.0, 1.0
            # Below a level that is certain to pass, all are.
            if not certain:
                for block in range(n_blocks):
                    fresh[block] = passed[block] = 0.0
                add_slot_information(windows, 0, slot, block_format, len(tables.information), fresh)
                worst = 1.0
                for block in range(n_blocks):
                    worst = min(worst, fresh[block])
                # Retransmissions are taken to meet the channel of the first attempt.
                for attempt in range(max_transmissions):
                    delivered = 0.0
                    if worst > block_format["hopeless_information"][attempt]:
                        for block in range(n_blocks):
                            held[block] = fresh[block] * (attempt + 1)
                        delivered = success_chance(block_format, attempt, held, passed, tables)
                    if delivered > 0.9999:
                        certain = attempt == 0
                        break
                    attempts += (1 - delivered) * (attempt + 1 < max_transmissions)
            out[0, action] += delivered
            out[1, action] += attempts


class Foresight:
    """Follows an episode step by step, on its own copy of the channel."""

    def __init__(self, episode: ChannelEpisode, timing: Timing, formats: np.ndarray) -> None:
        self._scenario, self._timing, self._formats = episode.scenario, timing, formats
        self._ranks = episode.scenario.ranks
        self._bank = ChannelBank(episode.scenario, 1)
        self._bank.begin(0, episode)
        self._window_end = self._fill_window()
        self._slot = timing.first_slot
        self._soft = np.zeros((3, formats["n_code_blocks"].max()), np.float32)

    def _fill_window(self) -> int:
        for rank in self._ranks:
            self._bank.add_rank(0, rank)
        return int(self._bank.windows.headers["end"][0])

    def next_step(self) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each action over the next step, the share of blocks delivered and the slots that one takes."""
        n_slots = int(self._timing.step_slots[self._slot % len(self._timing.step_slots)])
        stride = -(-n_slots // _SLOTS_PER_STEP)
        slots = range(self._slot, self._slot + (n_slots if self._timing.data_slots_per_step != 1 else 1), stride)
        self._slot += n_slots
        sums = np.zeros((2, len(self._formats)))
        sizes = len(self._formats) // len(self._ranks), self._scenario.max_transmissions
        for slot in slots:
            while slot >= self._window_end:
                self._bank.advance(0)
                self._window_end = self._fill_window()
            _add_outlook(self._bank.windows, slot, self._formats, *sizes, self._bank.tables, self._soft, sums)
        delivered, attempts = sums / len(slots)
        return delivered, attempts
