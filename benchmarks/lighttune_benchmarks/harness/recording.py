"""An agent's own metrics, and an episode's curves over its CSI periods."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from lighttune_gym import Simulation

MAX_METRICS = 100
OWN = "own:"  # before a metric's name among the curves


def metrics_of(agent: Any) -> dict[str, float]:
    """Return the numbers in an agent's `metrics`. An attribute of that name that is something else is left alone."""
    given, found = getattr(agent, "metrics", None), {}
    if given is None or not isinstance(given, Mapping):  # The first test is far quicker.
        return {}
    if len(given) > MAX_METRICS:
        raise ValueError(f"an agent's metrics may have {MAX_METRICS} keys, got {len(given)}")
    for name, value in given.items():
        with suppress(TypeError, ValueError, RuntimeError, OverflowError):
            if not isinstance(value, str | bytes):
                found[str(name)] = float(value.item() if hasattr(value, "item") else value)
    return found


def finite(metrics: Mapping[str, float]) -> dict[str, float | None]:
    """Return them as JSON can hold them."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


class Recorder:
    """What one agent chose and said of itself, period by period."""

    def __init__(self) -> None:
        self.actions: list[int] = []
        self._ends: list[int] = []  # among the actions
        self._metrics: list[dict[str, float]] = []
        self._names: dict[str, None] = {}

    def end_period(self, agent: Any) -> None:
        """Note how things stand."""
        self._ends.append(len(self.actions))
        self._metrics.append(metrics_of(agent))
        self._names |= dict.fromkeys(self._metrics[-1])
        if len(self._names) > MAX_METRICS:
            raise ValueError(f"an agent's metrics may have {MAX_METRICS} keys in an episode, got {len(self._names)}")

    def curves(self, simulation: Simulation, action_level: np.ndarray, truths: np.ndarray) -> dict[str, str]:
        """Return each curve, packed; `truths` is [period], the link's truth at the end of each."""
        timing = simulation.timing
        edges_ms = np.minimum(np.arange(len(truths) + 1) * timing.csi_period_slots, timing.end_slot)
        edges_ms = edges_ms * simulation.scenario.slot_ms
        added = {name: np.diff(truths[name], prepend=0) for name in truths.dtype.names or ()}
        level_sums = np.cumsum([0, *action_level[self.actions]])[[0, *self._ends]]
        with np.errstate(invalid="ignore"):  # A period in which nothing was sent has no BLER.
            curves = {
                "time_ms": edges_ms[1:],
                "throughput_mbps": added["delivered_bits"] / np.diff(edges_ms) / 1e3,
                "first_bler": added["first_failed"] / added["first_sent"],
                "mean_rank": added["rank_sum"] / added["started_blocks"],
                "mean_level": np.diff(level_sums) / np.diff([0, *self._ends]),
            }
        for name in self._names:
            curves[OWN + name] = np.array([metrics.get(name, np.nan) for metrics in self._metrics])
        return {name: _packed(values) for name, values in curves.items()}


def _packed(values: np.ndarray) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(zlib.compress(values.astype("<f4").tobytes(), 1)).decode()


def unpacked(stored: str) -> dict[str, np.ndarray]:
    """Return the curves in a row's `curves`."""
    return {
        name: np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f4") for name, text in json.loads(stored).items()
    }
