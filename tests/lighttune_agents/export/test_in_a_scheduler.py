"""Exported agents under a real scheduler's calls: no soundings, a fixed rank, a long round trip, bare outcomes."""

import ctypes
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest
from helpers import DATA, SLOT, STRICT, first_bler, make, mbps, rollout

import lighttune_agents as agents
from lighttune_agents.export import abi, export_agent
from lighttune_gym.nr import mcs_schemes

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("c++") and shutil.which("make")), reason="needs compilers"),
]
AGENTS = ["olla-tuned", "lighttune", "lighttune-plus"]
LONG_ROUND_TRIP = {"tdd_pattern": "DDDDDDSUUU", "harq_delay_slots": 10}


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @cache
    def built(name):
        folder = tmp_path_factory.mktemp("exported")
        export_agent(agents.make(name), make(SLOT, n_prb=24, episode_steps=10), folder, 1)
        subprocess.run(["make", "-s", "libagent.so"], cwd=folder, check=True)
        return folder

    return built


def struct(kind, **fields):
    struct = np.zeros(1, kind)
    for name, value in fields.items():
        struct[name] = value
    return struct


class User:
    """One state of a library."""

    def __init__(self, folder, **carrier):
        self.library, self.link = ctypes.CDLL(str(folder / "libagent.so")), struct(abi.LINK)
        self.state = np.zeros(self.library.la_state_bytes(), np.uint8)
        self.code = self.library.la_build_link(self.link.ctypes, struct(abi.CARRIER, **carrier).ctypes)
        assert self.code or self.library.la_init(self.state.ctypes, self.link.ctypes, None, 0) == 0

    def call(self, name, *structs):
        getattr(self.library, name)(self.state.ctypes, *(struct.ctypes for struct in structs))

    def report(self, slot, rank, cqi):
        self.call("la_on_report", struct(abi.REPORT, slot=slot, sinr_db=np.nan, age_slots=-1, rank=rank, cqi=cqi))

    def choose(self, **grant):
        self.call("la_choose", struct(abi.GRANT, **grant), choice := struct(abi.CHOICE))
        return choice[0]


class Stack:
    """Plays a library as OCUDU's controller would. Its outcomes have an MCS alone, and those of retransmissions too."""

    def __init__(self, folder, has_reports, layers=0):
        self.folder, self.has_reports, self.layers = folder, has_reports, layers

    def reset(self, link, seed):
        self.link, self.rank = link, 1
        carrier = {"n_prb": link.n_prb, "mcs_table": link.mcs_table, "max_rank": link.ranks[-1], "round_trip_slots": 9}
        self.user = User(self.folder, is_uplink=link.direction == "uplink", **carrier)

    def act(self, observation, info):
        user, slot = self.user, info["slot"]
        for entry in np.flatnonzero(info["harq_attempt"]):
            sinr_db = info["harq_sinr_db"][entry] if "harq_sinr_db" in info else np.nan
            is_ack, mcs = info["harq_feedback"][entry] > 0, info["harq_mcs"][entry]
            user.call("la_on_outcome", struct(abi.OUTCOME, slot=-1, sinr_db=sinr_db, is_ack=is_ack, mcs=mcs))
        if info["new_report"] and self.has_reports:
            self.rank = self.layers or self.link.read(observation, "ri")
            user.report(slot, self.link.read(observation, "ri"), self.link.read(observation, "cqi"))
        choice = user.choose(slot=slot, rank=self.rank)
        assert choice["rank"] == self.rank
        if self.link.read(observation, "new_block"):
            user.call("la_on_transmit", struct(abi.GRANT, slot=slot), np.array([choice]))
        return self.link.action(self.rank, choice["mcs"])


def played(env, agent, seeds=range(3)):
    """Return the mean throughput and BLER."""
    return np.mean([(mbps(env, run), first_bler(run)) for run in (rollout(env, agent, seed) for seed in seeds)], axis=0)


@pytest.mark.parametrize("name", AGENTS)
def test_without_soundings_the_uplink_carries_what_the_stacks_own_rule_does(folder_of, name):
    env = make("LinkAdaptSlot-UplinkWalk-v0", n_prb=52, allowed_ranks=[1], episode_steps=3000)
    ours_mbps, bler = played(env, Stack(folder_of(name), has_reports=False))
    assert ours_mbps >= played(env, agents.make("srsran"))[0] and bler < 0.12


@pytest.mark.parametrize("name", AGENTS)
def test_it_keeps_the_ceiling_when_the_round_trip_is_twice_what_it_was_told(folder_of, name):
    env = make("LinkAdaptSlot-TDD-v0", n_prb=52, snr_db=15, episode_steps=5000, **LONG_ROUND_TRIP)
    ours_mbps, bler = played(env, Stack(folder_of(name), has_reports=True))
    assert env.link.round_trip_slots >= 17 and bler < 0.12
    assert ours_mbps > 0.95 * played(env, agents.make("olla"))[0]


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("name", AGENTS)
def test_it_keeps_the_ceiling_at_a_rank_that_is_not_the_reported_one(folder_of, name, layers):
    env = make(SLOT, n_prb=24, snr_db=15, episode_steps=5000)
    ours_mbps, bler = played(env, Stack(folder_of(name), has_reports=True, layers=layers), range(2))
    at_that_rank = make(SLOT, n_prb=24, snr_db=15, episode_steps=5000, allowed_ranks=[layers])
    assert bler < 0.12 and ours_mbps > 0.75 * played(at_that_rank, agents.make("olla"), range(2))[0]


@pytest.mark.parametrize("name", AGENTS)
def test_a_downlink_without_any_report_is_found_by_its_acks(folder_of, name):
    env = make(SLOT, n_prb=24, allowed_ranks=[1], snr_db=5, episode_steps=3000)
    ours_mbps, bler = played(env, Stack(folder_of(name), has_reports=False))
    assert ours_mbps > 0.85 * played(env, agents.make("olla"))[0] and bler < 0.13


@pytest.mark.parametrize("name", AGENTS)
def test_it_answers_at_a_given_rank_and_table_and_says_when_not_to_send(folder_of, name):
    user = User(folder_of(name), n_prb=106, mcs_table=2, max_rank=4)
    user.report(0, 2, 8)
    by_rank = [user.choose(rank=rank) for rank in (1, 2, 4)]
    assert [choice["rank"] for choice in by_rank] == [1, 2, 4] and by_rank[0]["mcs"] > by_rank[1]["mcs"]
    wanted, mcs = mcs_schemes(2)[by_rank[1]["mcs"]].efficiency, user.choose(rank=2, mcs_table=1)["mcs"]
    assert mcs_schemes(1)[mcs].efficiency <= wanted < mcs_schemes(1)[mcs + 1].efficiency
    user.report(40, 1, 0)
    assert user.choose()["do_not_send"] and not by_rank[0]["do_not_send"]
    user.report(80, 1, 1)
    assert not user.choose()["do_not_send"]


@pytest.mark.parametrize(
    ("env_id", "fields"),
    [
        (SLOT, {"n_prb": 273, "mcs_table": 2}),
        (SLOT, {"n_prb": 11, "mcs_table": 3}),
        (SLOT, {"n_prb": 52, "mcs_table": 4}),
        (SLOT, {"n_prb": 2, "mcs_table": 1, "max_transmissions": 8}),
        ("LinkAdaptSlot-UplinkEdge-v0", {"n_prb": 106}),
    ],
)
def test_a_link_built_in_c_is_the_simulators(folder_of, env_id, fields):
    link = make(env_id, channel_estimation="fixed", **fields).link
    names = "n_prb", "mcs_table", "transform_precoding", "data_re_per_prb", "max_transmissions"
    built = User(folder_of(AGENTS[0]), max_rank=link.ranks[-1], **{name: getattr(link, name) for name in names}).link
    wanted = abi.link_struct(link)
    for name in "bits", "n_code_blocks", "code_rate", "bits_per_symbol":
        assert np.array_equal(built["formats"][name], wanted["formats"][name])
    assert built["formats"]["threshold_db"] == pytest.approx(wanted["formats"]["threshold_db"], abs=0.25)
    assert built["cqi_sinr_db"] == pytest.approx(wanted["cqi_sinr_db"], abs=0.3)
    assert np.quantile(abs(built["formats"]["half_db"] - wanted["formats"]["half_db"]), 0.9) < 0.5


@pytest.mark.parametrize("wrong", [{"n_prb": 0}, {"mcs_table": 5}, {"max_rank": 9}, {"max_transmissions": 99}])
def test_a_carrier_out_of_range_is_refused(folder_of, wrong):
    assert User(folder_of(AGENTS[0]), **{"n_prb": 52} | wrong).code == 1


def test_two_exports_link_into_one_program(folder_of, tmp_path):
    for prefix, name in ("dl_", "olla-tuned"), ("ul_", "lighttune"):
        for source in "agent", "link", "example_link":
            command = [
                "cc",
                "-c",
                f"-DLA_PREFIX={prefix}",
                folder_of(name) / f"{source}.c",
                "-o",
                f"{prefix}{source}.o",
            ]
            subprocess.run(command, cwd=tmp_path, check=True)
    included = "".join(
        f'#define LA_PREFIX {prefix}\n#include "link_agent.h"\n#undef LA_PREFIX\n' for prefix in ("dl_", "ul_")
    )
    (tmp_path / "main.c").write_text(included + "int main(void) { return dl_la_state_bytes() >= ul_la_state_bytes(); }")
    subprocess.run(["cc", "-I", folder_of(name), "main.c", *tmp_path.glob("*.o"), "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


@pytest.mark.parametrize("name", AGENTS)
def test_the_adapter_keeps_the_ceiling_in_both_directions(folder_of, name, tmp_path):
    folder = folder_of(name)
    sources = DATA / "with_adapter.cpp", folder / "libagent.so"
    subprocess.run(["c++", "-std=c++17", *STRICT, "-I", folder, *sources, "-o", tmp_path / "gnb"], check=True)
    blers, shares_of_best = np.loadtxt(subprocess.check_output([tmp_path / "gnb"], text=True).splitlines()).T
    assert (blers < 0.12).all() and (shares_of_best > 0.8).all()
