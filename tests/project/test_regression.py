"""Released envs keep their trajectories, and the traces that pin them can tell when they do not."""

import shutil
import subprocess

import numpy as np
import pytest
from helpers import DATA, ROOT, SLOT, UE, lighttune

from lighttune_gym import ENV_IDS
from lighttune_gym.channel.streams import Stream
from tools.regression import traces

STORED = traces.load(DATA / "traces.npz")


def differences(name):
    return "; ".join(traces.differences(STORED[name], traces.record(*traces.cases()[name])))


@pytest.mark.parametrize("name", traces.cases())
def test_a_released_env_keeps_its_trajectories(name):
    assert differences(name) == ""


@pytest.mark.parametrize("name", STORED)
def test_in_every_trace_blocks_both_pass_and_fail(name):
    feedback = STORED[name]["harq_feedback"][STORED[name]["harq_attempt"] == 1]
    assert min(np.sum(feedback < 0), np.sum(feedback > 0)) > 100


@pytest.mark.slow
@pytest.mark.parametrize("name", STORED)
def test_every_trace_catches_other_decoding_draws(name, monkeypatch):
    monkeypatch.setattr(Stream, "DECODING", 99)
    assert "harq_feedback" in differences(name)


@pytest.mark.parametrize(
    ("stream", "name"),
    [
        *(("EPISODE", "LinkAdapt-Mismatch-v0"), ("SEGMENT", "LinkAdapt-Random-v0"), ("FADING", UE), ("CSI_NOISE", UE)),
        *(("PRECODER", "random precoders"), ("SHADOWING", "LinkAdapt-Drive-v0"), ("BLOCKAGE", "LinkAdapt-Drive-v0")),
        ("INTERFERENCE", "LinkAdaptSlot-Interference-v0"),
        *(("NEIGHBOURS", "LinkAdapt-RedCap-v0"), ("CONTROL", "LinkAdapt-RedCap-v0")),
    ],
)
def test_the_traces_catch_a_change_of_any_other_stream(stream, name, monkeypatch):
    monkeypatch.setattr(Stream, stream, 99)
    assert differences(name)


@pytest.mark.parametrize("name", [UE, "late feedback"])
def test_the_traces_catch_another_reward_and_any_two_observation_elements_swapped(name):
    trace = STORED[name]
    assert "reward" in next(traces.differences(trace, trace | {"reward": 1.001 * trace["reward"]}))
    by_element = trace["observation"].T
    distances = np.abs(by_element[:, None] - by_element).max(axis=-1) + np.eye(len(by_element))
    assert distances.min() > 2 * traces.TOLERANCES["observation"]
    assert "observation" in next(traces.differences(trace, trace | {"observation": by_element[::-1].T}))


@pytest.mark.slow
def test_the_comparison_with_a_revision_finds_what_was_edited_there(tmp_path):
    if not shutil.which("git"):
        pytest.skip("needs git")
    shutil.copytree(ROOT / "lighttune_gym", tmp_path / "lighttune_gym", ignore=shutil.ignore_patterns("__pycache__"))
    catalogue = tmp_path / "lighttune_gym/envs/catalogue.py"
    catalogue.write_text(catalogue.read_text().replace("interference_db=8.0", "interference_db=7.0"))
    with (tmp_path / "lighttune_gym/__init__.py").open("a") as file:  # Fewer envs there have less to compile.
        print("import gymnasium", file=file)
        for env_id in ENV_IDS.keys() - {SLOT, "LinkAdaptSlot-Interference-v0"}:
            print(f"del gymnasium.registry[{env_id!r}]", file=file)
    for command in "init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm edited":
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    shutil.rmtree(tmp_path / "lighttune_gym")
    lines = lighttune("compare", "HEAD", cwd=tmp_path, status=1, apart=True).stdout.splitlines()
    equal = {line.strip().removesuffix("equal").strip() for line in lines if line.strip().endswith("equal")}
    assert equal == {SLOT, *(name for name in STORED if name not in ENV_IDS)}
    assert "must name a commit" in lighttune("compare", "nothing", cwd=tmp_path, status=2, apart=True).stderr
