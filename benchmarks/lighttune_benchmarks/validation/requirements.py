"""The minimum performance tests of TS 38.101-4, run through the registered environments."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from lighttune_benchmarks.validation.check import FIRST_SEED, Check, Finding, read_reference
from lighttune_benchmarks.validation.tables import CORRELATION_NAMES

_ENV_ID = "lighttune_gym:LinkAdapt-TDLA30-v0"
_EPISODE_SLOTS = 1000
# The standard sets no upper limit, so those are our own guesses at its implementation margin.
_GUESSED_LIMIT = Finding("the upper limit is our own guess, and 1024QAM is given more margin", 5.5, 6.2)
_SPARE_DB = {"default": (0.5, 4.0), "ideal": (2.5, 5.5)}


def _throughput_share(row: Any, snr_db: float, ideal: bool, quick: bool) -> float:
    n_episodes = int(np.clip(400 / row.doppler_hz, 6, 32))  # Slow fading needs more slots for as many fades.
    n_episodes //= 4 if quick else 1
    env: Any = gym.make(
        "lighttune_gym:LinkAdaptSlot-TDLA30-v0",
        profile=row.delay_profile,
        correlation=CORRELATION_NAMES[row.correlation],
        prb_bundle=row.prb_bundle if row.prb_bundle == "wideband" else int(row.prb_bundle),
        precoder="random",
        ideal_receiver=ideal,
        snr_db=snr_db,
        harq_delay_slots=row.harq_processes,
        csi_period_ms=1000,  # These tests use no reports.
        episode_steps=_EPISODE_SLOTS,
        **{name: getattr(row, name) for name in ("doppler_hz", "n_tx", "n_rx", "n_prb", "scs_khz", "mcs_table")},
        **{
            name: getattr(row, name) for name in ("n_symbols", "dmrs_re_per_prb", "harq_processes", "max_transmissions")
        },
    ).unwrapped
    action = env.link.action(row.rank, row.mcs)
    bits = 0
    for seed in range(FIRST_SEED, FIRST_SEED + n_episodes):
        env.reset(seed=seed)
        bits += sum(env.step(action)[4]["acked_bits"] for _ in range(_EPISODE_SLOTS))
    # The last slots' ACKs come after the episode's end.
    return bits / (n_episodes * (_EPISODE_SLOTS - row.harq_processes + 1) * row.tbs)


def crossing(function: Callable[[float], float], low: float, high: float, halvings: int) -> float:
    """Return where a rising function crosses zero, or NaN if it does not between `low` and `high`."""
    function = cache(function)
    for _ in range(halvings):
        middle = (low + high) / 2
        low, high = (middle, high) if function(middle) < 0 else (low, middle)
    if not function(low) < 0 <= function(high):
        return np.nan
    return low - function(low) * (high - low) / (function(high) - function(low))


def pdsch_margins(quick: bool) -> Iterator[Check]:
    """The required SNR minus the one at which we reach the required throughput, in dB."""
    tests = read_reference("pdsch_requirements.csv")
    tests = tests[
        tests.delay_profile.str.startswith("TDL") & (tests.receiver == "baseline") & (tests.doppler_hz <= 400)
    ]
    for row in tests.iloc[:: 9 if quick else 1].itertuples():
        for receiver, limits_db in _SPARE_DB.items():

            def shortfall(spare_db: float, row: Any = row, ideal: bool = receiver == "ideal") -> float:
                return row.target - _throughput_share(row, row.snr_db - spare_db, ideal, quick)

            name = f"{row.spec_table} {row.test}, {row.propagation}, {row.modulation} rank {row.rank}, {receiver}"
            required, spare_db = f"{row.target:.0%} at {row.snr_db:g} dB", crossing(shortfall, -1, 7, 4)
            is_guessed = receiver == "ideal" and row.modulation == "1024QAM"
            yield Check(name, required, spare_db, *limits_db, finding=_GUESSED_LIMIT if is_guessed else None)


def _follow(
    row: Any, snr_db: float, subset: str, quick: bool, rank: int = 0, cqi: int = 0
) -> tuple[float, float, np.ndarray]:
    """Report what the UE measures, or the given rank or CQI; return bits, BLER and the measured CQIs."""
    n_steps = 3000 if quick else 20_000
    env: Any = gym.make(
        _ENV_ID,
        profile="TDLA30",
        doppler_hz=5,
        correlation=CORRELATION_NAMES[row.correlation],
        snr_db=snr_db,
        n_prb=52,
        dmrs_re_per_prb=24,
        mcs_table=row.cqi_table,
        codebook_subset=subset,
        csi_period_ms=row.report_period_slots,
        csi_delay_slots=round(row.csi_delay_ms),
        episode_steps=n_steps,
        **{name: getattr(row, name) for name in ("n_tx", "n_rx", "scs_khz", "max_transmissions")},
    ).unwrapped
    link, (observation, _) = env.link, env.reset(seed=FIRST_SEED)
    bits, acks, nacks, cqis = 0, 0, 0, []
    for _ in range(n_steps):
        used_rank = rank or link.read(observation, "ri")
        cqis.append(link.read(observation, "cqi")[used_rank - 1])
        observation, *_, info = env.step(link.action(used_rank, cqi or max(cqis[-1], 1)))
        bits += info["acked_bits"]
        acks, nacks = acks + link.read(observation, "acks"), nacks + link.read(observation, "nacks")
    return bits, nacks / (acks + nacks), np.array(cqis)


def _cqi_checks(row: Any, snr_db: float, quick: bool) -> list[Check]:
    bits, bler, cqis = _follow(row, snr_db, row.codebook_subset, quick)
    median = int(np.median(cqis))
    fixed_bits, _, _ = _follow(row, snr_db, row.codebook_subset, quick, cqi=median)
    name = f"{row.clause} CQI test {row.test}, {snr_db:g} dB"
    spread = float(np.mean(np.abs(cqis - median) > 1))
    return [
        Check(f"{name}: throughput", "over the median CQI's", bits / fixed_bits, row.gamma, np.inf),
        Check(f"{name}: spread", "reports 2 or more from the median", spread, row.alpha_percent / 100, 1),
        Check(f"{name}: BLER", "when following the CQI", bler, 0.02, 1),
    ]


def csi_ratios(quick: bool) -> Iterator[Check]:
    """Throughput ratios and shares."""
    tests = read_reference("csi_requirements.csv")
    tests = tests[
        (tests.duplex == "FDD") & tests.kind.isin(["cqi_fading", "ri"]) & tests.correlation.isin([*CORRELATION_NAMES])
    ]
    for row in tests.iloc[:: 3 if quick else 1].itertuples():
        if row.kind == "cqi_fading":
            # The standard accepts either of two SNRs.
            checks = _cqi_checks(row, row.snr_db, quick)
            yield from checks if all(check.passed for check in checks) else _cqi_checks(row, row.snr_alt_db, quick)
            continue
        rank = int(row.gamma_baseline[-1])
        subset = row.codebook_subset_baseline if row.n_tx == 2 else row.codebook_subset
        ratio = (
            _follow(row, row.snr_db, row.codebook_subset, quick)[0] / _follow(row, row.snr_db, subset, quick, rank)[0]
        )
        name = f"{row.clause} RI test {row.test}, {row.n_tx}x{row.n_rx} {row.correlation}, {row.snr_db:g} dB"
        yield Check(name, f"throughput over rank {rank}'s", ratio, row.gamma, np.inf)
