"""Each page's shell commands, in order and at a small size. The tutorial's have a test of their own."""

import re
import shlex
import shutil
import subprocess
from itertools import pairwise

import pytest
from helpers import ROOT, lighttune

from lighttune_benchmarks import simulate_log
from lighttune_benchmarks.suites.suite import load_suite
from lighttune_gym.config.seeds import FIRST_TUNING_SEED

pytestmark = pytest.mark.slow
# test_policies.py plays saved models, each of which costs a worker with torch, and test_twin.py fits logs.
# run.py starts these very tests.
PLAYED_ELSEWHERE = re.compile(
    r"\.zip\b(?!$)|--agent model\.zip|load\.py|^lighttune (speed|advise)|twin\.toml|^python3 run\.py"
)
EXTRAS = {"train": "stable_baselines3", "collect": "minari", "policy.onnx": "onnx"}
MINE = """
class Mine:
    def __init__(self, margin_db=0.0, rate=0.01): pass
    def reset(self, link, seed): pass
    def act(self, observation, info): return 1
    def bler_of(self, action): return 0.1
"""
_GNB_LOG = "".join(
    f"2026-03-01T10:00:{frame // 100:02}.{frame % 100:02}{slot}000 [SCHED   ] [D] [{frame:>6}.{slot}]"
    f" Slot pci=1:\n- {entry}\n"
    for frame in range(300)
    for slot, entry in {
        1: "UE PDSCH: ue=0 c-rnti=0x4601 h_id=0 rb=[0..50) symb=[2..14) tbs=2800 mcs=10 rv=0 nrtx=0 k1=4 ri=2",
        7: f"HARQ-ACK: ue=0 rnti=0x4601 slot_rx={frame}.5 h_id=0 ack={int(frame % 9 > 0)}",
    }.items()
)


def commands_of(page):
    lines = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)).splitlines()
    return [line for line in (line.partition("  #")[0].strip() for line in lines) if not PLAYED_ELSEWHERE.search(line)]


def smaller(words):
    """Return the options that shrink a command. Of an option that is given twice, the last counts."""
    options, given = [], dict(pairwise(words))
    if "--suite" in given:
        given["--env"] = max((row.env for row in load_suite(given["--suite"]).scenarios), key=lambda env: "Slot" in env)
        options += ["--env", given["--env"], "--snr", 10]
    length = ["--set", "episode_ms=60" if "Cell" in given.get("--env", "") else "episode_steps=6"]
    played = [*options, *length, "--seeds", 2, "--jobs", 1]
    return {
        "bench": [*played, "--first-seed", FIRST_TUNING_SEED, *["--only"] * ("--reference" not in given)],
        "tune": [*played, "--budget", 1],
        "train": ["--steps", 60_000 if "--checkpoints" in given else 1, "--set", "n_prb=8"],
        "learning-curve": played,
        "collect": ["--episodes", 1, *length],
        "export": ["--episodes", 1],
    }.get(words[0], [])


def prepare(folder, command):
    """Write the files that a reader is taken to have."""
    for name in re.findall(r"score (\w+\.csv)", command):
        log = simulate_log("olla", "LinkAdaptSlot-Siso-v0", episode_steps=300)
        log = log.assign(time_ms=20.0 * log.index).drop(columns=["slot", "frame"], errors="ignore")
        log.rename(columns={"ack": "crc_ok"} if "crc_ok" in command else {}).to_csv(folder / name, index=False)
    (folder / "gnb.log").write_text(_GNB_LOG)
    (folder / "mine.py").write_text(MINE)
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/made_up_drive.csv", folder / "drive.csv")


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.stem != "tutorial"]


@pytest.mark.parametrize("page", [*filter(commands_of, PAGES)], ids=lambda path: path.name)
def test_the_commands_of_a_page_succeed(page, tmp_path):
    for command in commands_of(page):
        program, *words = shlex.split(command)
        for word in EXTRAS.keys() & words:
            pytest.importorskip(EXTRAS[word])
        if program == "lighttune":
            prepare(tmp_path, command)
            assert lighttune(*words, *smaller(words), cwd=tmp_path).stdout.strip()
        else:
            subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
