"""Agents that leave as C or ONNX, and those that come in so."""

import ctypes
import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers import DATA, ROOT, SLOT, STRICT, UE, lighttune, make, rollout

import lighttune_agents as agents
from lighttune_agents.export import export_agent
from lighttune_agents.export.library import Library
from lighttune_agents.rules import Rule
from lighttune_benchmarks import evaluate
from lighttune_benchmarks.planning.loader import load_agent

pytestmark = pytest.mark.skipif(not (shutil.which("cc") and shutil.which("make")), reason="needs a C compiler")
MINE = f"{ROOT / 'examples/own_rule.py'}:Mine"
SMALL = {"n_prb": 24, "episode_steps": 1000}


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.returncode}: {done.stdout}{done.stderr}"
    return done.stdout


def built(name):
    return load_agent(name).build()


# Building a library is what takes long, so the mark goes with the fixture to every test that uses it.
EXPORTED = [pytest.param(name, marks=pytest.mark.slow) for name in ("olla-tuned", "lighttune", "lighttune-plus", MINE)]


@pytest.fixture(scope="module", params=EXPORTED, ids=lambda name: name[-14:])
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    export_agent(built(request.param), make(SLOT, **SMALL), folder, 2)
    run("make", cwd=folder)
    return request.param, folder


def test_the_self_test_passes_and_can_fail(exported, tmp_path):
    folder = exported[1]
    words = run("make", "-s", "test", cwd=folder).split()
    assert words[2] == "2000" and int(words[words.index("bytes") - 1]) <= 16 * 1024
    all_acks = re.sub(r"^(O \S+ \S+) 0", r"\1 1", (folder / "calls.txt").read_text(), flags=re.M)
    (tmp_path / "calls.txt").write_text(all_acks)
    assert subprocess.run([folder / "self_test"], cwd=tmp_path, capture_output=True).returncode == 1


@pytest.mark.parametrize(
    ("env_id", "ceiling"),
    [
        ("LinkAdaptSlot-CellEdge-v0", 0.12),
        ("LinkAdaptSlot-TDD-v0", None),
        ("LinkAdaptSlot-UplinkCity-v0", 0.03),
        ("LinkAdaptSlot-UplinkEdge-v0", 0.3),
        ("LinkAdaptSlot-Factory-v0", 1e-3),
    ],
)
def test_one_library_decides_as_python_does_on_any_link_and_ceiling(exported, env_id, ceiling):
    env, twins = make(env_id, **SMALL), (built(exported[0]), Library(exported[1] / "libagent.so"))
    (observation, info), n_equal = env.reset(seed=3), 0
    for twin in twins:
        twin.reset(replace(env.link, bler_ceiling=ceiling), 5)
    for _ in range(1000):
        ours, theirs = (twin.act(observation, info) for twin in twins)
        n_equal += ours == theirs
        observation, *_, info = env.step(ours)
    assert n_equal >= 999


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -std=c99",
        "clang -std=c99",
        "g++ -x c++ -std=c++17",
        "clang++ -x c++ -std=c++17",
        "aarch64-linux-gnu-gcc -std=c99",
    ],
)
def test_it_compiles_without_a_warning(exported, compiler, tmp_path):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"needs {compiler}")
    sources = [exported[1] / name for name in ("agent.c", "link.c", "example_link.c", "self_test.c")]
    run(*compiler.split(), *STRICT, "-c", *sources, cwd=tmp_path)


def test_it_has_no_global_state_and_calls_only_mathematics(exported, tmp_path):
    run("cc", "-O2", "-fno-pic", "-fno-stack-protector", "-c", exported[1] / "agent.c", cwd=tmp_path)
    symbols = [line.split()[-2:] for line in run("nm", "agent.o", cwd=tmp_path).splitlines()]
    assert not [name for kind, name in symbols if kind in "bBdDC"]
    called = {name for kind, name in symbols if kind == "U"}
    assert all(
        re.fullmatch(r"mem(cpy|move|set)|(exp|log|pow|sqrt|cbrt|tanh|erfc|rint|fm|frexp|ceil|floor)\w*", name)
        for name in called
    )


def test_odd_calls_neither_crash_it_nor_spoil_its_state(exported, tmp_path):
    folder = exported[1]
    checks = "-fsanitize=address,undefined,float-cast-overflow,float-divide-by-zero", "-fno-sanitize-recover=all"
    sources = DATA / "odd_calls.c", folder / "agent.c", folder / "example_link.c"
    run("cc", "-O1", *checks, "-I", folder, *sources, "-lm", "-o", "odd", cwd=tmp_path)
    run("./odd", cwd=tmp_path)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_it_keeps_the_ceiling_in_a_schedulers_order_of_calls(exported, tmp_path):
    folder = exported[1]
    run("cc", "-c", folder / "example_link.c", cwd=tmp_path)
    run(
        "c++", "-I", folder, DATA / "scheduler.cpp", "example_link.o", folder / "libagent.so", "-o", "gnb", cwd=tmp_path
    )
    blers, mean_mcs = np.loadtxt(run("./gnb", cwd=tmp_path).splitlines()).T
    assert (blers > 0.01).all() and (blers < 0.12).all() and (np.diff(mean_mcs) > 4).all()


OTHER_RULES = [
    name
    for name in agents.names()
    if "slot" in agents.spec_of(name).families and not name.endswith(("-tuned", "-broad", "-frozen"))
    if isinstance(getattr(agent := agents.make(name), "agent", agent), Rule)
]


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_RULES)
def test_every_rule_is_exported_without_a_warning_and_chooses_as_python_does(name, tmp_path):
    export_agent(agents.make(name), make("LinkAdaptSlot-UplinkCity-v0", **SMALL), tmp_path, 2)
    words = run("make", "-s", "test", f"CFLAGS=-std=c99 {' '.join(STRICT)}", cwd=tmp_path).split()
    n_bytes = int(words[words.index("bytes") - 1])
    assert words[2] == "2000" and (n_bytes <= 16 * 1024 or name.startswith("backprop"))


@pytest.mark.parametrize("name", ["lighttune-plus", "olla-deadline"])
def test_a_rule_minds_its_queue_in_c_too(name, tmp_path):
    env = make("LinkAdaptCell-Xr-v0", n_prb=52, n_ues=3, episode_ms=400)
    export_agent(agents.make(name), env, tmp_path, 1)
    assert int(run("make", "-s", "test", cwd=tmp_path).split()[2]) > 200
    # After the queue come nine numbers of the neighbours, the first PRB, the rank and the MCS.
    without_queue = re.sub(r"^(G .*) \S+((?: \S+){12})$", r"\1 0\2", (tmp_path / "calls.txt").read_text(), flags=re.M)
    (tmp_path / "calls.txt").write_text(without_queue)
    assert subprocess.run([tmp_path / "self_test"], cwd=tmp_path, capture_output=True).returncode == 1


def edited_example(folder, *pairs):
    text = (ROOT / "examples/own_rule.py").read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    (folder / "rule.py").write_text(text)
    return text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("    state.n_blocks += 1", "    state.n_blocks += len([1])", "constant NumPy array"),
        ("    rank = grant.rank if", "    state.n_blocks = 0\n    rank = grant.rank if", "change the state in on_slot"),
        ("    state.n_reports += 1", "    report.rank = 1", "keep what changes in the state"),
        ("    return rank, level_for(state.thresholds_db", "    return rank, level_for(state.rank", "use an array"),
    ],
)
def test_a_users_rule_is_refused_with_its_file_and_line(tmp_path, old, new, words):
    line = edited_example(tmp_path, (old, new)).partition(new)[0].count("\n") + 1
    said = " ".join(lighttune("export", "rule.py:Mine", "--family", "slot", cwd=tmp_path, status=2).stderr.split())
    assert f"rule.py, line {line}:" in said and words in said and not (tmp_path / "results").exists()


@pytest.mark.slow
def test_the_users_of_a_cell_share_a_record_in_python_and_in_c(tmp_path):
    edited_example(
        tmp_path,
        ("    n_blocks=int,", "    shared=record(n_blocks=int),"),
        ("state.n_blocks", "state.shared.n_blocks"),
    )
    fields = {"n_prb": 24, "n_ues": 3, "episode_ms": 200}
    env, mine = make("LinkAdaptCell-FullBuffer-v0", **fields), built(f"{tmp_path / 'rule.py'}:Mine")
    export_agent(mine, env, tmp_path / "c", 2)
    run("make", "all", "test", cwd=tmp_path / "c")
    shared, in_c = (rollout(env, agent)["action"] for agent in (mine, Library(tmp_path / "c/libagent.so")))
    assert np.array_equal(shared, in_c)
    assert not np.array_equal(shared, rollout(env, agents.Alone(built(MINE).in_rows()))["action"])


def test_a_mistake_in_a_rule_is_named_with_its_line_in_a_run_too(tmp_path):
    text = edited_example(tmp_path, ("state.n_blocks += 1", "state.n_blockz += 1"))
    line = text.partition("n_blockz")[0].count("\n") + 1
    with pytest.warns(UserWarning, match=f"rule.py, line {line}: .* it has n_blocks"):
        evaluate(f"{tmp_path / 'rule.py'}:Mine", envs=[SLOT], snr_db=10, seeds=1, fields=SMALL, jobs=1)


def test_the_settings_of_a_rule_give_together_what_they_give_alone():
    run = {"envs": [SLOT], "snr_db": 10, "seeds": 2, "fields": SMALL, "jobs": 1}
    together = evaluate({"slow": f"{MINE}:step_db=0.01", "quick": f"{MINE}:step_db=1"}, **run).set_index("agent")
    alone = evaluate({"quick": f"{MINE}:step_db=1"}, **run).set_index("agent")
    by_agent = [rows.throughput_mbps[name].tolist() for rows, name in ((together, "quick"), (alone, "quick"))]
    assert by_agent[0] == by_agent[1] != together.throughput_mbps["slow"].tolist()


def test_an_index_beyond_its_array_is_an_error_in_a_users_rule(tmp_path):
    edited_example(tmp_path, ("range(MAX_RANK)", "range(MAX_RANK + link.n_ranks)"))
    with pytest.raises(IndexError):
        rollout(make(SLOT, **SMALL), built(f"{tmp_path / 'rule.py'}:Mine"))


def test_a_library_built_against_version_1_plays_as_it_does_against_todays(tmp_path):
    (tmp_path / "old").mkdir()
    shutil.copy(DATA / "link_agent-v1.h", tmp_path / "old/link_agent.h")
    old, env = by_hand(tmp_path / "old"), make(SLOT, **SMALL)
    assert ctypes.CDLL(str(old)).la_version() == 1
    assert np.array_equal(*(rollout(env, Library(path))["action"] for path in (old, by_hand(tmp_path))))


def by_hand(folder, name="libolla.so", old="", new=""):
    (folder / "olla.c").write_text((ROOT / "examples/olla.c").read_text().replace(old, new))
    header = ROOT / "agents/lighttune_agents/export/c"
    run("cc", "-shared", "-fPIC", "-I", header, "olla.c", "-lm", "-o", name, cwd=folder)
    return folder / name


@pytest.mark.slow
def test_a_library_by_hand_is_ranked_on_a_link_and_in_a_cell_and_tuned(tmp_path):
    library = by_hand(tmp_path)
    for env_id, fields in (
        (SLOT, SMALL),
        ("LinkAdaptCell-FullBuffer-v0", {"n_prb": 24, "n_ues": 2, "n_tx": 4, "episode_ms": 300}),
    ):
        rows = evaluate(f"mine={library}", envs=[env_id], snr_db=12, seeds=2, fields=fields, jobs=1)
        means = rows.groupby("agent").throughput_mbps.mean()
        assert means["mine"] == pytest.approx(means["olla"], rel=0.03)
    small = "--env", SLOT, "--set", "n_prb=24", "--set", "episode_steps=300", "--seeds", 1
    lighttune("tune", "--agent", "libolla.so", *small, "--budget", 3, "--out", "tuned.json", cwd=tmp_path)
    trials = json.loads((tmp_path / "tuned.json").read_text())["trials"]["slot"]
    assert len({trial["score"] for trial in trials}) > 1
    lighttune("bench", "--agent", "libolla.so:tuned_for=tuned.json", *small, cwd=tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "spec", "words"),
    [
        ("return LA_VERSION", "return 7", "", "version 7"),
        ("void la_on_outcome", "void other", "", "lacks la_on_outcome"),
        ("", "", ":stride=1", "its parameters are step_db"),
    ],
)
def test_a_library_that_does_not_fit_is_refused_before_the_run(tmp_path, old, new, spec, words):
    by_hand(tmp_path, old=old, new=new)
    done = lighttune("bench", "--env", SLOT, "--agent", f"libolla.so{spec}", cwd=tmp_path, status=2)
    assert words in " ".join(done.stderr.split()) and not (tmp_path / "results").exists()


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["*(volatile int *)0 = 1", "for (;;) continue"])
def test_a_crash_or_a_hang_fails_that_episode_alone(tmp_path, fault):
    import pandas as pd

    from lighttune_gym.config.seeds import agent_seed

    by_hand(tmp_path, old="return (void)seed, 0;", new=f"if (seed == {agent_seed(1) % 2**32}u) {fault}; return 0;")
    small = "--env", SLOT, "--snr", 10, "--set", "n_prb=24", "--set", "episode_steps=100", "--seeds", 3
    lighttune(
        "bench",
        "--agent",
        "libolla.so",
        *small,
        "--first-seed",
        0,
        "--timeout",
        3,
        "--out",
        "run",
        cwd=tmp_path,
        status=1,
    )
    rows = pd.read_csv(tmp_path / "run/episodes.csv")
    assert rows[rows.status != "ok"][["agent", "seed"]].to_numpy().tolist() == [["libolla.so", 1]]


def test_a_choice_out_of_range_is_named(tmp_path):
    library = Library(by_hand(tmp_path, old="choice->mcs = mcs;", new="choice->mcs = 40;"))
    with pytest.raises(ValueError, match=r"got rank \d and mcs 40"):
        rollout(make(SLOT, **SMALL), library)


def test_the_thresholds_in_c_are_the_links(exported, tmp_path):
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "example_link.c"\n'
        "int main(void) { for (double bler = 0.9; bler > 1e-6; bler /= 9)"
        ' printf("%f\\n", la_threshold_db(&la_example_link.formats[3][20], bler)); }'
    )
    run("cc", "-I", exported[1], "main.c", "-lm", cwd=tmp_path)
    link = make(SLOT, **SMALL).link
    wanted = [link.thresholds_db(0.9 / 9**power)[link.action(4, 20)] for power in range(7)]
    assert np.loadtxt(run("./a.out", cwd=tmp_path).splitlines()) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(("name", "env_id"), [("ppo", UE), ("dqn", SLOT), ("ppo-mixed", "LinkAdaptSlot-RedCap-v0")])
def test_a_policy_in_onnx_acts_as_the_policy(tmp_path, name, env_id):
    pytest.importorskip("onnxruntime")
    from lighttune_benchmarks.loading.onnx_policy import load
    from lighttune_benchmarks.workflows.exporting import export

    env = make(env_id, n_prb=24, episode_steps=60)
    (path,) = export(name, env.link.family, None, {}, tmp_path)
    played = [rollout(env, agent)["action"] for agent in (agents.make(name), agents.Alone(load(str(path))))]
    assert np.ptp(played[0]) and np.array_equal(*played)


@pytest.mark.parametrize("rows", ["rows", 1, 3])
def test_a_policy_from_elsewhere_is_played_or_refused_with_both_shapes(tmp_path, rows):
    onnx = pytest.importorskip("onnx")
    link = make(SLOT).link

    def saved(n_inputs):
        scores = np.arange(link.n_actions) == 7
        arrays = {"w": np.zeros((n_inputs, link.n_actions)), "b": scores}
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node("Gemm", ["x", "w", "b"], ["y"])],
            "mine",
            [onnx.helper.make_tensor_value_info("x", 1, [rows, n_inputs])],
            [onnx.helper.make_tensor_value_info("y", 1, [rows, link.n_actions])],
            [onnx.numpy_helper.from_array(array.astype("float32"), name) for name, array in arrays.items()],
        )
        opsets = [onnx.helper.make_opsetid("", 17)]
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / "mine.onnx")
        return str(tmp_path / "mine.onnx")

    fields = {"n_prb": 24, "episode_steps": 50}
    both = {"mine": saved(link.observation_size), "fixed": "fixed:level=7"}
    played = evaluate(both, envs=[SLOT], snr_db=5, seeds=4, fields=fields, reference="fixed", jobs=1)
    assert len(played) == 8 and (played.groupby("seed").throughput_mbps.nunique() == 1).all()
    with pytest.raises(ValueError, match=rf"5\], but .* \[rows, {link.observation_size}\]"):
        evaluate(saved(5), envs=[SLOT])
