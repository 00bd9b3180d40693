"""Fits a twin to a log of blocks, and checks it."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks.common.digests import digest, software
from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.twin.checks import CHECKS, measures_of, run_checks
from lighttune_benchmarks.twin.evidence import Evidence
from lighttune_benchmarks.twin.inference import infer
from lighttune_benchmarks.twin.model import Model
from lighttune_benchmarks.twin.summary import Stretch, summary_of
from lighttune_benchmarks.twin.unknowns import Space, unknowns_of
from lighttune_gym.config.seeds import FIRST_TRAINING_SEED
from lighttune_gym.hints import Fields

N_LINKS = 12  # of a twin
_N_CANDIDATES, _STRETCHES_OF_EACH = 20, 3
_LINKS_AT_ONCE = 32
_LARGE_PATHS = 1600  # PRBs times antenna pairs. Such a link is slow to compute, and its fades average out.
_HUGE_PATHS = 9000  # the same, times the slots that pass for each block
_SLOW_RULES = ("oai", "srsran")  # They take seconds to find their level.
SLOW_WARM_BLOCKS = 3000
_BAD_SLOTS = 0.02  # the deviation of their BLERs, from which some slots count as worse than others


class Effort(NamedTuple):
    """How much is simulated."""

    rounds: tuple[int, ...]  # the links of each
    n_blocks: int
    n_warm_blocks: int


# Between packets, and for each new session, the channel has to be computed without giving a block.
EFFORTS = {
    "full": Effort((288, 160, 160, 160, 160), 3000, 800),
    "large": Effort((288, 160, 160, 160, 160), 1800, 500),
    "huge": Effort((192, 96, 96, 96), 1200, 400),
    "ftp": Effort((256, 128, 128, 128, 128), 2500, 300),
    "sessions": Effort((160, 80, 80, 80, 80), 1500, 0),
}


class Found(NamedTuple):
    """What a search gives."""

    model: Model
    links: list[Fields]  # the values of each one's unknowns
    checks: pd.DataFrame


def _slot_shape(blocks: np.ndarray, n_slots: int) -> tuple[float, ...]:
    """Return for each slot of a frame how much more often its blocks fail than their MCS usually does, from 0 to 1.

    Return nothing if they hardly differ.
    """
    table = pd.DataFrame({"nack": ~blocks["ack"], "mcs": blocks["mcs"], "phase": blocks["slot"] % n_slots})
    table["expected"] = table.groupby("mcs").nack.transform("mean")
    by_phase = table.groupby("phase")[["nack", "expected"]].sum().reindex(range(n_slots), fill_value=0)
    if (by_phase.nack - by_phase.expected).std() < _BAD_SLOTS * len(blocks) / n_slots:
        return ()
    excess = np.log((by_phase.nack + 20) / (by_phase.expected + 20)).to_numpy()
    return tuple(((excess - excess.min()) / np.ptp(excess)).round(2).tolist())


def _model(evidence: Evidence, carrier: Fields, policy: AgentConfig | None, parts: Sequence[np.ndarray]) -> Model:
    fitted = parts[0]
    effort = _effort(carrier)
    is_slow = policy is not None and policy.name.startswith(_SLOW_RULES) and effort.n_warm_blocks > 0
    slot_ms = 15 / evidence.scs_khz
    gaps_ms = np.where(np.diff(fitted["link"]), np.nan, np.diff(fitted["slot"]) * slot_ms)
    return Model(
        carrier=carrier,
        policy=policy,
        known=evidence.known,
        n_blocks=min(effort.n_blocks, *map(len, parts)),
        n_warm_blocks=SLOW_WARM_BLOCKS if is_slow else effort.n_warm_blocks,
        block_ms=float(np.nanmean(np.minimum(gaps_ms, 1000))),
        # With a full buffer, the BLER rises from each report to the next. A fit would take that for bad slots.
        slot_shape=_slot_shape(fitted, round(10 / slot_ms)) if "traffic" in carrier else (),
    )


def _effort(carrier: Fields) -> Effort:
    if "traffic" in carrier:
        return EFFORTS["sessions" if carrier["traffic"] == "sessions" else "ftp"]
    n_paths = carrier.get("n_prb", 273) * carrier.get("n_rx", 4) * max(carrier.get("n_tx", 4), 2)
    pattern = carrier.get("tdd_pattern", "D")
    n_used = pattern.count("U" if carrier["direction"] == "uplink" else "D") or len(pattern)
    if n_paths * len(pattern) / n_used >= _HUGE_PATHS:
        return EFFORTS["huge"]
    return EFFORTS["large" if n_paths >= _LARGE_PATHS else "full"]


def _played(model: Model, links: Sequence[Fields], seeds: range, path: Path) -> np.ndarray:
    if not path.exists():
        try:
            results = model.play(links, seeds)
        except Exception as error:
            if not model.policy or model.policy.is_built_in:
                raise
            raise ValueError(
                f"policy {model.policy.label!r} failed: {traceback.format_exception_only(error)[-1]}"
            ) from None
        with whole_file(path) as unfinished:
            np.save(unfinished, results)
    return np.load(path, allow_pickle=False)


class _Player:
    """Plays links, each on the next training seed. Its results stay in a folder, so that a search resumes."""

    def __init__(self, model: Model, work: Path, parallel: Parallel, show: Callable[[int], None]) -> None:
        self._model, self._work, self._parallel, self._show = model, work, parallel, show
        policy = model.policy and [model.policy.identity(), model.policy.inputs]
        self._origin = repr([{**vars(model), "policy": policy}, software()])
        self._n_played = 0

    def __call__(self, links: Sequence[Fields]) -> np.ndarray:
        calls = []
        n_batches = -(-len(links) // (2 * _LINKS_AT_ONCE)) * 2
        for places in np.array_split(np.arange(len(links)), n_batches):
            batch = [links[place] for place in places]
            first_seed = FIRST_TRAINING_SEED + self._n_played + int(places[0])
            path = self._work / f"{digest([self._origin, batch, first_seed])}.npy"
            calls.append(delayed(_played)(self._model, batch, range(first_seed, first_seed + len(batch)), path))
        results = []
        for played in self._parallel(calls):
            results.append(played)
            self._n_played += len(played)
            self._show(self._n_played)
        return np.concatenate(results)


def _stretches(blocks: np.ndarray, model: Model, space: Space) -> list[Stretch]:
    scenario = model.scenario(space.values(np.full(len(space.unknowns), 0.5)))
    return [Stretch(piece, model.known, scenario) for piece in np.array_split(blocks, len(blocks) // model.n_blocks)]


def _with_slow_changes(links: list[Fields], logged_db: np.ndarray, simulated_db: np.ndarray) -> list[Fields]:
    """Let the SNR differ among episodes, by as much as the log's stretches differ more than a link's own."""
    variance = logged_db.var(ddof=1) - 2 * simulated_db.var(axis=1, ddof=1).mean() if len(logged_db) > 2 else 0
    if variance < 0.25 or "snr_db" not in links[0]:
        return links
    spreads_db = [np.sqrt(values.get("snr_spread_db", 0) ** 2 + 3 * variance) for values in links]
    return [
        values | {"snr_spread_db": round(min(spread_db, 20), 2)}
        for values, spread_db in zip(links, spreads_db, strict=True)
    ]


def search(
    evidence: Evidence,
    parts: Sequence[np.ndarray],
    carrier: Fields,
    held: Fields,
    policy: AgentConfig | None,
    work: Path,
    parallel: Parallel,
    progress: Callable[[int, int], None],
) -> Found:
    """Fit links to the first of a log's two parts, and check them against both."""
    model = _model(evidence, carrier, policy, parts)
    space = Space(unknowns_of(carrier, held, policy is not None, bool(model.slot_shape)), held)
    rounds = _effort(carrier).rounds
    n_total = sum(rounds) + _N_CANDIDATES * _STRETCHES_OF_EACH
    play = _Player(model, work, parallel, lambda n_played: progress(n_played, n_total))
    fitted, held_out = parts
    # A log may begin with its rule's first block. A simulated stretch never does.
    is_settled = pd.Series(fitted["link"]).groupby(fitted["link"]).cumcount().to_numpy() >= model.n_warm_blocks
    fitted = fitted[is_settled] if is_settled.sum() >= max(2 * model.n_blocks, len(fitted) / 2) else fitted
    stretches = [_stretches(blocks, model, space) for blocks in (fitted, held_out)]
    summaries = np.array([summary_of(stretch) for stretch in stretches[0]])
    observed = summaries.mean(axis=0)

    def simulate(points: np.ndarray) -> np.ndarray:
        return play([space.values(point) for point in points])[:, : len(observed)]

    points = (
        infer(space, observed, len(summaries), simulate, (*rounds, _N_CANDIDATES), parallel)
        if space.unknowns
        else np.zeros((_N_CANDIDATES, 0))
    )
    candidates = [space.values(point) for point in points]
    # The networks may flatter a link, so each is played again, and those nearest to the log are kept.
    played = play([values for values in candidates for _ in range(_STRETCHES_OF_EACH)])
    played = played.reshape(_N_CANDIDATES, _STRETCHES_OF_EACH, -1)
    simulated = played[..., : len(observed)]
    variances = simulated.var(axis=1, ddof=1).mean(axis=0) + 1e-4
    distances = np.log1p((simulated.mean(axis=1) - observed) ** 2 / variances).sum(axis=1)
    kept = np.sort(distances.argsort()[:N_LINKS])
    measured = (np.array([measures_of(stretch) for stretch in of_part]) for of_part in stretches)
    checks = run_checks(played[kept][..., -len(CHECKS) :], *measured)
    links = _with_slow_changes([candidates[place] for place in kept], summaries[:, 0], simulated[kept, :, 0])
    return Found(model, links, checks)
