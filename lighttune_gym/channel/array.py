"""A user's own frequency responses, memory-mapped from a .npy file."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from lighttune_gym.channel.fading import Propagation
from lighttune_gym.channel.tiles import to_tiles
from lighttune_gym.nr.codebook import PANELS
from lighttune_gym.nr.propagation import delay_profile

_SLOTS_AT_ONCE = 256


def file_stamp(path: Path) -> tuple[int, ...]:
    """Return what changes whenever a file does."""
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size


def open_array(path: Path) -> np.ndarray:
    """Map the file, which must hold numbers [slot, prb, rx, tx]."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise ValueError(f"channel_array must be a .npy file of numbers, got {str(path)!r}: {error}") from None
    shape = array.shape
    if (
        array.dtype.kind not in "cf"
        or len(shape) != 4
        or 0 in shape
        or shape[1] > 275
        or shape[2] not in (1, 2, 4)
        or shape[3] not in PANELS
    ):
        raise ValueError(
            "channel_array must be complex [slot, prb, rx, tx] with up to 275 PRBs, 1, 2 or 4 Rx and 1, 2, 4, 8, 16 or"
            " 32 Tx,"
            f" got {array.dtype} {shape} in {str(path)!r}"
        )
    return array


@lru_cache(maxsize=16)
def _rms_gain(path: Path, stamp: tuple[int, ...]) -> float:
    energy, array = 0.0, open_array(path)
    for first in range(0, len(array), _SLOTS_AT_ONCE):
        # Mapped anew for each piece, so that the pages already read leave this process's memory.
        energy += float(np.sum(np.abs(open_array(path)[first : first + _SLOTS_AT_ONCE]).astype(float) ** 2))
        if not np.isfinite(energy):
            raise ValueError(f"channel_array {str(path)!r} has NaN or infinity in the slots from {first}")
    if energy == 0:
        raise ValueError(f"channel_array {str(path)!r} is zero everywhere")
    return float(np.sqrt(energy / array.size))


class ArrayFading:
    """Plays the array in a loop, scaled to unit mean gain so that `snr_db` keeps its meaning."""

    knot_spacing_slots = 1

    def __init__(self, path: Path, stated: Propagation, start_slot: int) -> None:
        self._path, self._start_slot = path, start_slot
        self._gain = _rms_gain(path, file_stamp(path))
        _, self.n_samples, _, n_tx = open_array(path).shape
        # The file does not say these; they only feed the UE's estimates and its Wiener filter.
        self.propagation, self.transmit_covariance = stated, np.eye(n_tx)
        self.taps = delay_profile(stated.profile, stated.delay_spread_ns)
        self.delay_spread_ns, self.doppler_hz = stated.delay_spread_ns, stated.doppler_hz

    def response(self, slots: np.ndarray) -> np.ndarray:
        """Return the response at the given slots, laid out as `Fading.response` does."""
        array = open_array(self._path)
        pairs = (
            (array[(slots + self._start_slot) % len(array)] / self._gain)
            .transpose(0, 3, 2, 1)
            .reshape(len(slots), -1, self.n_samples)
        )
        return np.ascontiguousarray(to_tiles(pairs).swapaxes(1, 2))
