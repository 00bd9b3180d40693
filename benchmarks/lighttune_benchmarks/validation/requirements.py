"""The minimum performance tests of TS 38.101-4, run through the registered environments."""

import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from lighttune_benchmarks.validation.check import FIRST_SEED, Check, Finding, TableRow, read_reference
from lighttune_benchmarks.validation.playing import constant_run, crossing
from lighttune_benchmarks.validation.tables import CORRELATION_NAMES
from lighttune_gym import ScenarioWarning
from lighttune_gym.hints import Fields

_ENV_ID = "lighttune_gym:LinkAdapt-TDLA30-v0"
_EPISODE_SLOTS = 1000
_ONE_PRECODER = "000001"
# The standard sets no upper limit, so those are our own guesses at its implementation margin.
_GUESSED_LIMIT = Finding("the upper limit is our own guess, and 1024QAM is given more margin", 4.5, 6.2)
_SPARE_DB = {"fixed": (0.5, 4.0), "ideal": (2.5, 5.5), "wiener": (0.0, 4.5)}
_ALIGNMENT_DB = 0.3  # beyond the companies' own range
_FIELDS = ("doppler_hz", "n_tx", "n_rx", "n_prb", "scs_khz", "mcs_table", "n_symbols", "harq_processes")


def _spare_db(row: TableRow, receiver: str, quick: bool) -> float:
    """Return by how much the SNR may fall below the test's before the throughput does."""
    n_episodes = int(np.clip(400 / row.doppler_hz, 6, 32)) // (4 if quick else 1)  # Slow fading needs more slots.
    fields = {name: getattr(row, name) for name in (*_FIELDS, "max_transmissions")}
    fields |= {"profile": row.delay_profile, "correlation": CORRELATION_NAMES[row.correlation], "precoder": "random"}
    fields |= {"prb_bundle": row.prb_bundle if row.prb_bundle == "wideband" else int(row.prb_bundle)}
    fields |= {"harq_delay_slots": row.harq_processes, "csi_period_ms": 1000}  # These tests use no reports.
    if receiver == "wiener":
        fields |= {"channel_estimation": "wiener", "dmrs_symbols": 1 + row.additional_dmrs}
    else:
        fields |= {"channel_estimation": "fixed", "dmrs_re_per_prb": row.dmrs_re_per_prb}
        fields |= {"ideal_receiver": receiver == "ideal"}

    def shortfall(spare_db: float) -> float:
        seeds = range(FIRST_SEED, FIRST_SEED + n_episodes)
        at_snr = fields | {"snr_db": row.snr_db - spare_db}
        return row.target - constant_run(at_snr, row.rank, row.mcs, _EPISODE_SLOTS, seeds)[1]

    with warnings.catch_warnings(action="ignore", category=ScenarioWarning):  # of the fixed receiver at 400 Hz
        return crossing(shortfall, -1, 7, 4)


def _linear_tests() -> pd.DataFrame:
    tests = read_reference("pdsch_requirements.csv")
    return tests[tests.delay_profile.str.startswith("TDL") & (tests.receiver == "baseline")]


def _margin(row: TableRow, receiver: str, quick: bool) -> Check:
    name = f"{row.spec_table} {row.test}, {row.propagation}, {row.modulation} rank {row.rank}, {receiver}"
    finding = _GUESSED_LIMIT if row.modulation == "1024QAM" and receiver != "fixed" else None
    required = f"{row.target:.0%} at {row.snr_db:g} dB"
    return Check(name, required, _spare_db(row, receiver, quick), *_SPARE_DB[receiver], finding=finding)


def pdsch_margins(quick: bool) -> Iterator[Check]:
    """The required SNR minus the one at which we reach the required throughput, in dB."""
    for row in _linear_tests().query("doppler_hz <= 400").iloc[:: 9 if quick else 1].itertuples():
        yield from (_margin(row, receiver, quick) for receiver in ("fixed", "ideal"))


def wiener_margins(quick: bool) -> Iterator[Check]:
    """The PDSCH tests' margins with the Wiener estimator, and our SNR for 70 % at RAN4's alignment point, in dB."""
    tests = _linear_tests().query("enhanced_dmrs == 0")  # We have no Release 18 DM-RS.
    yield from (_margin(row, "wiener", quick) for row in tests.iloc[:: 9 if quick else 1].itertuples())
    for (table, test), companies in read_reference("ran4_alignment_snr.csv").groupby(["spec_table", "test"]):
        (row,) = tests[(tests.spec_table == table) & (tests.test == test)].itertuples()
        low_db = companies.snr_at_70pct_db.min()
        high_db = companies.snr_at_70pct_db.max()
        name = f"RAN4 alignment, 2x{row.n_rx}"
        reference = f"four companies: {low_db} to {high_db} dB"
        snr_db = row.snr_db - _spare_db(row, "wiener", quick)
        finding = Finding("our filter knows the channel's statistics, which a real UE must guess", low_db - 1, low_db)
        yield Check(name, reference, snr_db, low_db - _ALIGNMENT_DB, high_db + _ALIGNMENT_DB, finding=finding)


def _follow(
    row: TableRow, snr_db: float, subset: str, quick: bool, rank: int = 0, cqi: int = 0, **fields: Any
) -> tuple[float, float, np.ndarray]:
    """Report what the UE measures, or the given rank or CQI; return bits, BLER and the measured CQIs."""
    fields = {"n_prb": 52, "channel_estimation": "wiener", **fields}
    n_steps = 3000 if quick else 20_000
    env: Any = gym.make(
        _ENV_ID,
        profile="TDLA30",
        doppler_hz=5,
        correlation=CORRELATION_NAMES[row.correlation],
        snr_db=snr_db,
        **fields,
        dmrs_re_per_prb=24,
        mcs_table=row.cqi_table,
        codebook_subset=subset,
        csi_period_ms=getattr(row, "report_period_slots", 5),
        csi_delay_slots=round(row.csi_delay_ms * row.scs_khz / 15),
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
        acks = acks + link.read(observation, "acks")
        nacks = nacks + link.read(observation, "nacks")
    return bits, nacks / (acks + nacks), np.array(cqis)


def _cqi_checks(row: TableRow, snr_db: float, quick: bool) -> list[Check]:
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


def interference_gains(quick: bool) -> Iterator[Check]:
    """Throughput beside one static interferer over that in white noise of the same power, and the BLER."""
    tests = read_reference("csi_requirements_more.csv").query("kind == 'cqi_interference'")
    for row in tests.iloc[:: 4 if quick else 1].itertuples():
        modem: Fields = {"channel_estimation": "wiener"}
        modem |= {"n_prb": 106, "tdd_pattern": "DDDDDDDSUU"} if row.duplex == "TDD" else {}
        neighbour = {"interferers": 1, "interferer_load": 1, "interferer_fading": False, "inr_db": row.inr_db}
        neighbour["receiver"] = "irc"
        snr_db = row.snr_db + 10 * np.log10(1 + 10 ** (row.inr_db / 10))  # The test states the SINR.
        bits, bler, _ = _follow(row, snr_db, _ONE_PRECODER, quick, **modem | neighbour)
        white_bits, _, _ = _follow(row, row.snr_db, _ONE_PRECODER, quick, **modem)
        name = f"{row.clause} {row.duplex}, {row.n_rx} Rx"
        yield Check(f"{name}: throughput", "over that in white noise", bits / white_bits, row.gamma, np.inf)
        yield Check(f"{name}: BLER", "when following the CQI", bler, 0.02, 1)
