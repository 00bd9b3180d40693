"""What commands write: refused before the work unless it is their own, and whole after any interruption."""

import shutil
import signal
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from helpers import COMMAND, ROOT, SISO, UE, make

import lighttune_agents as agents
from lighttune_agents.export import export_agent
from lighttune_agents.lighttune import ForwardForward
from lighttune_benchmarks import cli, collect, evaluate

SHORT = ["--env", SISO, "--set", "episode_steps=30"]
COMMANDS = {
    "report.html": ["bench", *SHORT, "--agent", "illa", "--snr", "9", "--seeds", "2", "--jobs", "1"],
    "lighttune.c": ["export", "cqi-tune", "--episodes", "1", "--set", "episode_steps=5"],
    "validation.md": ["validate", "--quick"],
    "report.md": ["reproduce", "--quick"],
    "tuned.json": ["tune", *SHORT, "--agent", "olla", "--budget", "1", "--snr", "9", "--jobs", "1"],
    "cqi-tune.npz": ["train", "cqi-tune", "--steps", "200"],
}


def run(*arguments):
    return cli.app(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_file_is_never_replaced(name, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(ValueError, match="choose another --out"):
        run(*COMMANDS[name], "--out", "out")
    assert [(file.name, file.read_text()) for file in tmp_path.glob("out/*")] == [(name, "mine")]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_destination_that_cannot_be_written_is_refused_before_the_work(name, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="cannot write"):
        run(*COMMANDS[name], "--out", "file/out")
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("name", ["report.html", "lighttune.c", "tuned.json", "cqi-tune.npz"])
def test_a_command_replaces_its_own_file_until_someone_edits_it(name, tmp_path):
    for _ in range(2):
        run(*COMMANDS[name], "--out", "out")
    (tmp_path / "out" / name).write_text("{}")
    with pytest.raises(ValueError, match="choose another --out"):
        run(*COMMANDS[name], "--out", "out")


def test_one_agents_tuning_does_not_replace_anothers():
    run(*COMMANDS["tuned.json"], "--out", "t.json")
    with pytest.raises(ValueError, match="other than a tuning of thompson"):
        run(*(word.replace("olla", "thompson") for word in COMMANDS["tuned.json"]), "--out", "t.json")


SMALL_RUN = {"envs": SISO, "snr_db": 9, "seeds": 2, "jobs": 1, "fields": {"episode_steps": 30}}


def test_an_edit_in_a_copy_of_a_run_stays(tmp_path):
    evaluate("illa", **SMALL_RUN, out="run")
    shutil.copytree("run", "copy", ignore=shutil.ignore_patterns(".*"))  # as `cp -r run/* copy/` does
    (tmp_path / "copy/paper/paper.tex").write_text("mine")
    with pytest.raises(ValueError, match="choose another --out"):
        evaluate("illa", **SMALL_RUN, out="copy")
    assert (tmp_path / "copy/paper/paper.tex").read_text() == "mine"


def test_a_users_own_file_beside_a_runs_stays_and_the_run_resumes(tmp_path):
    first = evaluate("illa", **SMALL_RUN, out="run")
    (tmp_path / "run/paper/my-notes.tex").write_text("mine")
    assert evaluate("illa", **SMALL_RUN, out="run").equals(first)
    assert (tmp_path / "run/paper/my-notes.tex").read_text() == "mine"


def test_a_new_export_leaves_no_library_of_the_old_one(tmp_path):
    options = ["--family", "slot", "--episodes", 1, "--set", "episode_steps=5", "--out", "out"]
    run("export", "olla", *options)
    (tmp_path / "out/libagent.so").write_bytes(b"built")
    run("export", "lighttune", *options)
    assert not (tmp_path / "out/libagent.so").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on a file's size")
@pytest.mark.parametrize(
    ("most_bytes", "command"),
    [(200_000, ["collect", "--agent", "olla", "--env", SISO, "--episodes", "20"]), (45_000, COMMANDS["report.html"])],
)
def test_a_full_disk_gets_one_line(most_bytes, command):
    import resource

    if command[0] == "collect":
        pytest.importorskip("minari")
    run(*command, "--out", "warm")  # The compiled kernels are then in their cache.

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    done = subprocess.run([*COMMAND, *command, "--out", "out"], preexec_fn=limit, capture_output=True, text=True)
    said = [line for line in done.stderr.splitlines() if not line.startswith("Episodes")]
    assert done.returncode == 2 and len(said) == 1, done.stderr


def test_a_full_disk_while_reports_are_written_leaves_the_old_ones(tmp_path, monkeypatch):
    options = SMALL_RUN | {"out": "run"}
    evaluate("illa", **options)
    before = {file.name: file.read_bytes() for file in tmp_path.glob("run/*.*")}

    def fail(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    with pytest.raises(OSError, match="No space"):
        evaluate("illa", **options)
    assert {file.name: file.read_bytes() for file in tmp_path.glob("run/*.*")} == before


class TestCollect:
    @pytest.fixture(autouse=True)
    def minari(self):
        return pytest.importorskip("minari")

    def collect(self, n_episodes):
        return collect("olla", SISO, n_episodes, "set", fields={"episode_steps": 30})

    @pytest.mark.parametrize("n_writes", [0, 3, 17])
    def test_an_interruption_within_any_write_leaves_the_set_whole_and_it_resumes(
        self, n_writes, monkeypatch, minari, tmp_path
    ):
        import h5py

        self.collect(2)
        calls, create = iter(range(n_writes)), h5py.Group.create_dataset

        def interrupted(*arguments, **named):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return create(*arguments, **named)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(h5py.Group, "create_dataset", interrupted)
            self.collect(6)
        assert [len(one.actions) for one in minari.MinariDataset(tmp_path / "set/data")] == [30] * 2
        resumed = [one.actions.tolist() for one in self.collect(6)]
        shutil.rmtree("set")
        assert resumed == [one.actions.tolist() for one in self.collect(6)]

    def test_the_count_is_the_sets_own(self, capsys):
        self.collect(6)
        run("collect", "--agent", "olla", *SHORT, "--episodes", 2, "--out", "set")
        assert "holds 6 episodes" in capsys.readouterr().out

    @pytest.mark.parametrize("metadata", ["{}", "[1]", "not JSON", '{"origin": 3}'])
    def test_foreign_metadata_gets_a_message(self, metadata, tmp_path):
        (tmp_path / "set/data").mkdir(parents=True)
        (tmp_path / "set/data/metadata.json").write_text(metadata)
        with pytest.raises(ValueError, match="choose another --out"):
            self.collect(1)

    @pytest.mark.parametrize("agent", ["genie", "best-fixed", "olla-deadline", "lighttune-plus"])
    def test_an_episode_without_a_grant(self, agent):
        fields = {"n_ues": 1, "files_per_s": 0.001, "episode_ms": 10, "n_prb": 8}
        assert collect(agent, "LinkAdaptCell-Ftp-v0", 1, "set", fields=fields).total_episodes == 1


BAD_CALLS = """
#include <math.h>
#include <string.h>
#include "lighttune.h"
int main(void) {
    static lighttune_state state, before;
    float features[LIGHTTUNE_FEATURES] = {0}, sinr_db[4] = {NAN, INFINITY, 9, 1e30f}, chances[LIGHTTUNE_CLASSES];
    lighttune_reset(&state, 0);
    lighttune_choice choice = lighttune_decide(&state, 77, sinr_db);
    before = state;
    lighttune_learn(&state, choice.period, NAN);
    lighttune_update(&state, features, LIGHTTUNE_CLASSES);
    lighttune_update(&state, features, -1);
    features[1] = NAN;
    lighttune_update(&state, features, 0);
    if (memcmp(&state, &before, sizeof state) || lighttune_predict(&state, features, chances) != -1) return 1;
    lighttune_learn(&state, choice.period, 1);
    for (int index = 0; index < 1000; index++) if (!isfinite(state.tuner.weights[index])) return 2;
    return !isfinite(choice.predicted_bler) || !isfinite(state.observer.ranks[0].mean_db);
}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("delay", ["harq_delay_slots", "csi_delay_slots"])
def test_exported_c_ignores_bad_input_and_passes_its_test_under_long_delays(delay, tmp_path):
    env = make(UE, tdd_pattern="DDDSU", csi_period_ms=5, n_prb=24, episode_steps=400, **{delay: 300})
    export_agent(agents.make("ri-cqi-tune"), env, tmp_path / "c", 2)
    (tmp_path / "c/bad.c").write_text(BAD_CALLS)
    for main in "bad.c", "lighttune_test.c":
        subprocess.run(["cc", "-std=c99", "-O1", "lighttune.c", main, "-lm", "-o", "main"], cwd="c", check=True)
        assert subprocess.run(["c/main"]).returncode == 0, main


def test_no_extra_allows_a_torch_whose_safe_loading_can_run_code():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {need for needs in extras.values() for need in needs if need.startswith("torch")} == {"torch>=2.10"}


def test_float_labels_get_one_line():
    with pytest.raises(ValueError, match="whole classes") as caught:
        ForwardForward(2, 3).fit(np.zeros((900, 2)), np.linspace(0, 1, 900))
    assert len(str(caught.value)) < 200 and "\n" not in str(caught.value)
