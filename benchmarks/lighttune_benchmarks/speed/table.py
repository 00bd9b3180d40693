"""Measures speed and memory: one thread, CPU time, resets and channel generation included."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from lighttune_agents.extras import MissingExtraError, require
from lighttune_benchmarks.console import announce_compiling, console
from lighttune_benchmarks.harness.sandbox import ONE_THREAD
from lighttune_benchmarks.reports.text import print_table

_SISO, _MIMO = "LinkAdaptSlot-Siso-v0", "LinkAdapt-TDLB50-v0"
_OURS = sys.executable, "-P", "-m", f"{__package__}.ours"


def _run(*command: str | Path, **variables: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONE_THREAD | variables, check=False)
    if done.returncode:
        raise ValueError(
            f"{command[0]} could not measure {command[-1]}: {done.stderr.strip().rpartition(os.linesep)[-1]}"
        )
    return done.stdout


def _ours(*arguments: str, **variables: str) -> float:
    return float(_run(*_OURS, *arguments, **variables).split()[-1])


def _peak_mib(env_id: str, n_links: int, n_steps: int) -> float:
    # A process's peak memory starts at its parent's, so a bare interpreter stands between.
    relay = sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    return float(_run(*relay, *_OURS, "peak_mib", env_id, str(n_links), str(n_steps)).split()[-1])


def _start_s(cache_folder: str) -> float:
    started = time.perf_counter()
    _ours("first_step", NUMBA_CACHE_DIR=cache_folder)
    return time.perf_counter() - started


def _rates(peer_python: Path | None) -> Iterator[list[str]]:
    peers: dict[str, float] = {}
    for name in ("linkgym", "sionna", "linkgym-olla") if peer_python else ():
        peers[name] = float(_run(str(peer_python), "-P", Path(__file__).with_name("peers.py"), name).split()[-1])
    for work, measurement, unit, peer, factor in (
        ("Siso, env.step through gym.make", "siso_steps", "steps/s", "linkgym", 150),
        ("Siso, 256 links in the vector env", "vector_slots", "link-slots/s", "sionna", 50),
        ("TDLB50 (4x4, 273 PRBs, HARQ) with olla", "olla_slots", "slots/s", "linkgym-olla", 500),
        ("Each further OLLA on a shared TDLB50 episode", "further_agent_slots", "slots/s", "linkgym-olla", 2000),
    ):
        rate = _ours(measurement)
        beside = f"{rate / peers[peer]:,.0f} x {peer}'s {peers[peer]:,.0f}" if peers else ""
        yield [work, f"{rate:,.0f} {unit}", beside, f"{factor} x {peer}"]


def _others() -> Iterator[list[str]]:
    try:
        require("rl")
        ppo = f"{_ours('ppo_percent'):.0f} %"
    except MissingExtraError:
        ppo = "needs the rl extra"
    yield ["PPO on Siso, against an env that does nothing", ppo, "", "80 %"]
    yield ["LightTune, a prediction over ten classes", f"{_ours('prediction_us'):.1f} us", "", "20 us"]
    yield ["LightTune, an update", f"{_ours('update_us'):.1f} us", "", "20 us"]
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        _run(sys.executable, "-P", "-m", "lighttune_benchmarks", "bench", "--out", folder)
        yield ["The quick suite, wall time on all cores", f"{time.perf_counter() - started:.0f} s", "", "60 s"]
        cold_s, *warm_s = (_start_s(folder) for _ in range(6))
        yield ["Process start to first step, cold cache", f"{cold_s:.1f} s", "", "20 s"]
        yield ["Process start to first step, warm cache", f"{statistics.median(warm_s):.2f} s", "", "1.5 s"]

    siso_mib, mimo_mib = _peak_mib(_SISO, 1, 1000), _peak_mib(_MIMO, 1, 100)
    yield ["Memory, one TDLB50 env", f"{mimo_mib:.0f} MiB", "", "250 MiB"]
    yield ["The same, ten times as long", f"{_peak_mib(_MIMO, 1, 1000):.0f} MiB", "", "flat"]
    yield ["Each further Siso link", f"{(_peak_mib(_SISO, 257, 1000) - siso_mib) / 256:.2f} MiB", "", "1 MiB"]
    yield ["Each further TDLB50 link", f"{(_peak_mib(_MIMO, 33, 100) - mimo_mib) / 32:.2f} MiB", "", "4 MiB"]


def print_speeds(peer_python: Path | None) -> None:
    """Measure every row, and print the table."""
    announce_compiling()
    console.print("Measuring takes a few minutes; leave the machine idle.")
    rows = [["Work", "Ours", "Beside the peer", "Target"], *_rates(peer_python), *_others()]
    print_table("Speed and memory", rows)
