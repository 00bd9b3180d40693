"""A user's own frequency responses, as an array or memory-mapped from a .npy file."""

from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from lighttune_gym.channel.fading import Propagation
from lighttune_gym.channel.tiles import count_tiles
from lighttune_gym.config.fields import HeldArray
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.config.subjects import AXES
from lighttune_gym.kernels._lanes import LANES, empty_lanes
from lighttune_gym.kernels.jit import kernel
from lighttune_gym.nr.codebook import PANELS
from lighttune_gym.nr.propagation import delay_profile

_SLOTS_AT_ONCE = 256
_USUAL_AXES = AXES[1:]
# The widths of NR carriers, in TS 38.101-1 and TS 38.101-2, Table 5.3.2-1.
_CARRIERS_PRBS = {11, 18, 24, 25, 31, 32, 38, 51, 52, 65, 66, 78, 79, 93, 106, 107, 121, 132, 133, 135, 160, 162, 189}
_CARRIERS_PRBS |= {216, 217, 245, 264, 270, 273}


def file_stamp(path: Path) -> tuple[int, ...]:
    """Return what changes whenever a file does."""
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size


def _in_usual_order(array: np.ndarray, axes: tuple[str, ...]) -> np.ndarray:
    """Return a view [ue, slot, prb, rx, tx]. An axis that is not named has one entry."""
    missing = [name for name in AXES if name not in axes]
    expanded = array.reshape(array.shape + (1,) * len(missing))
    return expanded.transpose([[*axes, *missing].index(name) for name in AXES])


def _is_in_doubt(shape: tuple[int, ...]) -> bool:
    """Tell whether a shape may well be in another order than [slot, prb, rx, tx]."""
    n_slots, n_prb, n_rx, n_tx = shape
    prbs_may_be_antennas = n_prb in PANELS and n_prb <= max(n_rx, n_tx) and max(n_rx, n_tx) > 1
    return prbs_may_be_antennas or (n_slots in _CARRIERS_PRBS and n_prb not in _CARRIERS_PRBS and n_prb > max(PANELS))


def _name_of(source: Path | HeldArray) -> str:
    return repr(str(source)) if isinstance(source, Path) else "the array"


def _stored(source: Path | HeldArray) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(source, mode="r") if isinstance(source, Path) else source.values
    except (OSError, ValueError) as error:
        raise ValueError(f"channel_array must be a .npy file of numbers, got {_name_of(source)}: {error}") from None


def open_array(source: Path | HeldArray, axes: tuple[str, ...] | None) -> np.ndarray:
    """Return complex numbers [ue, slot, prb, rx, tx], given the names of the source's own axes."""
    stored = _stored(source)
    got = f"got {stored.dtype} {stored.shape} in {_name_of(source)}"
    if stored.dtype.kind != "c":
        raise ValueError(
            "channel_array must be a complex frequency response, since real numbers may be gains, decibels, or real and"
            f" imaginary parts; save an amplitude as amplitude.astype(complex), {got}"
        )
    naming = "name its axes, as in channel_array_axes='slot,rx,tx,prb'"
    if stored.ndim != len(axes or _USUAL_AXES):
        raise ValueError(f"channel_array must have the axes [{', '.join(axes or _USUAL_AXES)}], {got}; {naming}")
    array = _in_usual_order(stored, axes or _USUAL_AXES)
    n_prb, n_rx, n_tx = array.shape[2:]
    if 0 in array.shape or n_prb > 275 or n_rx not in (1, 2, 4) or n_tx not in PANELS:
        raise ValueError(
            f"channel_array [{', '.join(axes or _USUAL_AXES)}] must have up to 275 PRBs, 1, 2 or 4 Rx and 1, 2, 4, 8,"
            f" 16 or 32 Tx, {got}; if they are in another order, {naming}"
        )
    if not axes and _is_in_doubt(array.shape[1:]):
        raise ValueError(f"channel_array may be [slot, prb, rx, tx] or in another order, {got}; {naming}")
    return array


def array_of(scenario: Scenario) -> np.ndarray:
    """Map a scenario's array."""
    assert scenario.channel_array
    return open_array(scenario.channel_array, scenario.channel_array_axes)


def check_array(scenario: Scenario, n_users: int) -> None:
    """Refuse a scenario of so many users that its array does not fit."""
    n_held, _, *sizes = array_of(scenario).shape
    for name, size in zip(("n_prb", "n_rx", "n_tx"), sizes, strict=True):
        if getattr(scenario, name) != size:
            raise ValueError(f"{name} must be {size}, as in channel_array, got {getattr(scenario, name)!r}")
    if n_users > n_held:
        raise ValueError(
            f"channel_array holds the fading of {n_held}, and each user needs its own; give n_ues={n_held}, or an array"
            f" with a ue axis among its channel_array_axes, got {n_users} users"
        )


@lru_cache(maxsize=16)
def _rms_gain(source: Path | HeldArray, axes: tuple[str, ...] | None, stamp: tuple[int, ...]) -> float:
    energy, array = 0.0, open_array(source, axes)
    n_users, n_slots = array.shape[:2]
    users_at_once = max(_SLOTS_AT_ONCE // n_slots, 1)
    for ue, first in product(range(0, n_users, users_at_once), range(0, n_slots, _SLOTS_AT_ONCE)):
        # Mapped anew for each piece, so that the pages already read leave this process's memory.
        piece = open_array(source, axes)[ue : ue + users_at_once, first : first + _SLOTS_AT_ONCE]
        energy += float(np.sum(np.abs(piece).astype(float) ** 2))
        if not np.isfinite(energy):
            raise ValueError(f"channel_array has NaN or infinity in the slots from {first} of {_name_of(source)}")
    if energy == 0:
        raise ValueError(f"channel_array is zero everywhere in {_name_of(source)}")
    return float(np.sqrt(energy / array.size))


@kernel
def _fill_tiles(responses: np.ndarray, scale: float, tiles: np.ndarray) -> None:
    """Lay [slot, prb, rx, tx] out as [slot, tile, antenna pair, 2, LANES], padded with zeros."""
    n_slots, n_prb, n_rx, n_tx = responses.shape
    for slot in range(n_slots):
        for prb in range(tiles.shape[1] * LANES):
            tile, lane = tiles[slot, prb // LANES], prb % LANES
            is_in_band = prb < n_prb
            for rx in range(n_rx):
                for tx in range(n_tx):
                    tile[tx * n_rx + rx, 0, lane] = responses[slot, prb, rx, tx].real * scale if is_in_band else 0
                    tile[tx * n_rx + rx, 1, lane] = responses[slot, prb, rx, tx].imag * scale if is_in_band else 0


class ArrayFading:
    """Plays the array in a loop, scaled to unit mean gain over all its users so that `snr_db` keeps its meaning.

    Args:
        entry: On the array's ue axis.
        span: The slots of the array that it loops over; by default all.
    """

    knot_spacing_slots = 1

    def __init__(
        self, scenario: Scenario, stated: Propagation, entry: int, start_slot: int, span: range | None = None
    ) -> None:
        source = scenario.channel_array
        assert source
        _, n_held, self.n_samples, _, n_tx = array_of(scenario).shape
        self._entry = entry
        self._scenario = scenario
        self._start_slot = start_slot
        self._span = span or range(n_held)
        stamp = file_stamp(source) if isinstance(source, Path) else ()
        self._gain = _rms_gain(source, scenario.channel_array_axes, stamp)
        # The file does not say these; they only feed the UE's estimates and its Wiener filter.
        self.propagation = stated
        self.transmit_covariance = np.eye(n_tx)
        self.taps = delay_profile(stated.profile, stated.delay_spread_ns)
        self.delay_spread_ns = stated.delay_spread_ns
        self.doppler_hz = stated.doppler_hz

    def response(self, slots: np.ndarray) -> np.ndarray:
        """Return the response at the given slots, laid out as `Fading.response` does."""
        array, first_slot = array_of(self._scenario)[self._entry], self._span.start
        played = np.minimum(first_slot + (slots + self._start_slot - first_slot) % len(self._span), len(array) - 1)
        n_rx, n_tx = array.shape[2:]
        tiles = empty_lanes(len(slots), count_tiles(self.n_samples), n_tx * n_rx, 2)
        precision = np.complex64 if array.itemsize == 8 else np.complex128
        gain = np.array(self._gain, precision).real[()]
        _fill_tiles(np.ascontiguousarray(array[played], precision), 1 / gain, tiles)
        return tiles
