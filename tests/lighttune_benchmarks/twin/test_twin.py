"""`fit` and `advise`, with a short search on a small link. `python -m tools.hidden_links` measures the full one."""

import re
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import HOSTILE, ROOT, SLOT, lighttune
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import Parallel
from scipy import stats

from lighttune_benchmarks import advise, evaluate, fit, simulate_log
from lighttune_benchmarks.statistics.comparison import Comparison
from lighttune_benchmarks.suites.suite import conditions_of, load_suite
from lighttune_benchmarks.twin import advising, drive, fitting, searching
from lighttune_benchmarks.twin.carrier import fields_of_env
from lighttune_benchmarks.twin.inference import infer
from lighttune_benchmarks.twin.model import Model
from lighttune_benchmarks.twin.stacks import STACKS
from lighttune_benchmarks.twin.unknowns import Number, Space, unknowns_of

CARRIER = {"n_prb": 24, "n_tx": 1, "n_rx": 1, "csi_period_ms": 10.0, "mcs_table": 1}
KNOWN = {"profile": "TDL-B", "delay_spread_ns": 50, "interferers": 0, "interference_db": 0, "shadowing_db": 0}
HIDDEN = {"snr_db": 14.0, "doppler_hz": 25.0, "csi_bias_db": 3.0}
QUESTION = {"env": SLOT, "fields": CARRIER | KNOWN, "policy": "olla", "jobs": 1}


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(
        searching, "EFFORTS", dict.fromkeys(searching.EFFORTS, searching.Effort((96, 64, 64), 2000, 400))
    )
    monkeypatch.setattr(searching, "N_LINKS", 6)
    monkeypatch.setattr(drive, "_N_LINKS", 4)
    monkeypatch.setattr(fitting, "_SEEDS", 2)
    monkeypatch.setattr(advising, "_rivals", lambda *_: ["illa", "olla", "olla-tuned", "srsran-tuned", "oai-tuned"])


def logged(agent="olla", n_blocks=15_000, **fields):
    rows = simulate_log(agent, SLOT, 7, episode_steps=n_blocks, **CARRIER | KNOWN | HIDDEN | fields)
    return rows.drop(columns="true_bler")


def test_the_search_finds_the_posterior_of_a_gaussian_model():
    space = Space([Number("seen", (-5, 5)), Number("unseen", (-5, 5))], {})
    rng = np.random.default_rng(0)

    def simulate(points):
        return 10 * points[:, :1] - 5 + rng.normal(size=(len(points), 4))

    with Parallel(1, return_as="generator") as parallel:
        points = 10 * infer(space, np.full(4, 1.5), 1, simulate, (300, 300, 300, 600), parallel) - 5
    # Four measurements of deviation 1 leave a deviation of 1/2, and the other unknown keeps its prior's 2.9.
    assert points[:, 0].mean() == pytest.approx(1.5, abs=0.2)
    assert points.std(axis=0) == pytest.approx([0.5, 10 / 12**0.5], rel=0.3)


@given(st.data(), st.sampled_from(["downlink", "uplink"]), st.booleans())
@settings(max_examples=40)
def test_every_point_of_the_search_is_a_valid_link(data, direction, has_traffic):
    carrier = fields_of_env(None) | {"direction": direction} | ({"traffic": "ftp", "n_ues": 1} if has_traffic else {})
    space = Space(unknowns_of(carrier, {}, has_policy=False), {})
    point = np.array([data.draw(st.floats(0, 1)) for _ in space.unknowns])
    scenario = Model(carrier, None, None, 100, 0, 1.0, ()).scenario(space.values(point))
    assert -15 <= scenario.snr_db <= 45 and np.isfinite(space.features(point[None])).all()


@pytest.mark.slow
def test_a_twin_finds_the_hidden_link_holds_what_is_set_and_resumes(tmp_path, monkeypatch):
    log, out, play, n_played = logged(), tmp_path / "twin.toml", Model.play, []

    def killed_once(model, links, seeds):
        n_played.append(len(links))
        if len(n_played) == 4:
            raise KeyboardInterrupt
        return play(model, links, seeds)

    monkeypatch.setattr(Model, "play", killed_once)
    with pytest.raises(KeyboardInterrupt):
        fit(log, out=out, **QUESTION)
    twin = fit(log, out=out, **QUESTION)
    assert sum(n_played) - n_played[3] == 96 + 64 + 64 + 60 and list(tmp_path.iterdir()) == [out]
    assert twin.is_like_the_log and len(twin.checks) >= 10
    found = twin.links.median()
    assert found.snr_db == pytest.approx(14, abs=1.5) and found.csi_bias_db == pytest.approx(3, abs=1.5)
    assert 25 / 1.6 < found.doppler_hz < 25 * 1.6
    links = [condition.resolved() for condition in conditions_of(load_suite(out))]
    assert {(link.n_prb, link.profile, link.interferers) for link in links} == {(24, "TDL-B", 0)}

    out.write_text(out.read_text() + "# mine\n")
    with pytest.raises(ValueError, match="unedited twin"):
        fit(log, out=out, **QUESTION)


@pytest.mark.slow
def test_shuffled_outcomes_get_no_advice(tmp_path):
    log = logged().query("attempt == 1")
    log["ack"] = np.random.default_rng(0).permutation(log.ack)
    advice = advise(log, out=tmp_path, **QUESTION)
    assert advice.best is None and pd.read_csv(tmp_path / "advice.csv").empty
    assert "Falls of the MCS that a NACK explains" in advice.twin.verdict
    assert "There is no advice" in (tmp_path / "advice.html").read_text()


@pytest.mark.slow
def test_the_logs_rule_keeps_its_own_target_under_another_ceiling(tmp_path, monkeypatch):
    monkeypatch.setattr(advising, "_rivals", lambda *_: ["olla-tuned"])
    question = QUESTION | {"fields": CARRIER | KNOWN | HIDDEN}
    advice = advise(logged(), bler_ceiling=0.05, budget=1, out=tmp_path, **question)
    blers = advice.table.set_index("agent").bler
    assert blers["olla"] == pytest.approx(0.1, abs=0.01) and blers["olla-tuned"] < 0.05
    assert advice.best.agent == "olla-tuned" and "not shown to keep" in advice.sentences[1]


@pytest.mark.slow
def test_a_link_too_weak_for_the_ceiling_gets_the_agent_that_carries_most(tmp_path):
    weak = {"snr_db": -8.0, "csi_bias_db": 0.0}
    question = QUESTION | {"fields": CARRIER | KNOWN | HIDDEN | weak}
    advice = advise(logged(**weak), budget=1, out=tmp_path, **question)
    assert advice.best.score >= 0.998 * advice.table.score.max() and advice.best.bler > 0.12
    assert "too weak" in advice.sentences[0]


@pytest.mark.parametrize(
    ("ceiling", "worst_blers", "expected"),
    [
        (0.12, [0.10, 0.11, 0.13], [True, True, False]),
        (0.12, [0.20, 0.21, 0.30], [True, True, False]),  # None keeps it.
        (1e-3, [5e-4, 9e-4, 2e-3], [True, False, False]),  # Rare errors need the bound.
    ],
)
def test_who_may_be_advised(ceiling, worst_blers, expected):
    verdicts = ["within", "undecided", "above"] if worst_blers[0] < ceiling else ["above"] * 3
    table = pd.DataFrame({"worst_bler": worst_blers, "verdict": verdicts})
    assert advising._may_be_advised(table, ceiling, is_drive=False).tolist() == expected


@pytest.mark.slow
def test_advice_resumes_between_tuning_and_ranking(tmp_path, monkeypatch):
    monkeypatch.setattr(advising, "_rivals", lambda *_: ["olla-tuned"])
    question = QUESTION | {"fields": CARRIER | KNOWN | HIDDEN, "budget": 2}
    whole = advise(logged(), out=tmp_path / "whole", **question)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(advising, "Plan", interrupt)
        advise(logged(), out=tmp_path / "cut", **question)
    (tuning,) = (tmp_path / "cut/work").glob("olla-tuned-*.json")
    chosen = tuning.read_text()
    resumed = advise(logged(), out=tmp_path / "cut", **question)
    assert tuning.read_text() == chosen
    pd.testing.assert_frame_equal(resumed.table, whole.table)


def as_gnb_log(rows):
    """Spell first transmissions as srsRAN's scheduler does, with each answer four slots later."""
    lines = []
    for process, block in enumerate(
        rows.query("attempt == 1").assign(slot=(2 * rows.time_ms).astype(int)).itertuples()
    ):
        frame, slot = divmod(block.slot + 4, 20)
        size = f"rb=[0..24) symb=[2..14) mcs={block.mcs} rv=0 nrtx=0 k1=4 ri=1"
        lines.append((block.slot, f"UE PDSCH: ue=0 c-rnti=0x4601 h_id={process % 16} {size}"))
        answer = f"slot_rx={frame % 1024}.{slot} h_id={process % 16} ack={int(block.ack)}"
        lines.append((block.slot + 6, f"HARQ-ACK: ue=0 rnti=0x4601 {answer}"))
    return "".join(
        f"2026-03-01T10:00:{slot / 2000:09.6f} [SCHED   ] [D] [{slot // 20 % 1024:>6}.{slot % 20}]"
        f" Slot pci=1:\n- {entry}\n"
        for slot, entry in sorted(lines)
    )


@pytest.mark.slow
def test_the_operators_page_leads_from_a_gnb_log_to_a_library(tmp_path):
    # This rule aims far too low, so any sound one gains much.
    policy = "olla:bler_target=0.01"
    (tmp_path / "gnb.log").write_text(as_gnb_log(logged(policy, csi_bias_db=0)))
    held = [word for name, value in (CARRIER | KNOWN).items() for word in ("--set", f"{name}={value}")]
    options = *held, "--policy", policy, "--jobs", 1
    page = (ROOT / "docs/advice.md").read_text("utf-8")
    printed = lighttune(
        *re.search(r"^lighttune (advise .*)", page, re.M)[1].split(), *options, "--budget", 3, cwd=tmp_path
    )
    assert "no field trial" in " ".join(printed.stdout.split())

    table = pd.read_csv(tmp_path / "advice/advice.csv").set_index("agent")
    (best,) = table[table.is_advised].itertuples()
    hidden = CARRIER | KNOWN | HIDDEN | {"csi_bias_db": 0, "episode_steps": 5000}
    true = evaluate(
        {"best": best.spec}, envs=SLOT, snr_db=hidden.pop("snr_db"), fields=hidden, reference=policy, summary=True
    )
    assert 0 < best.gain_low < true.gain["best"] < best.gain_high and true.judged_bler["best"] < 0.12
    assert "olla_target_bler" in table.configuration["srsran-tuned"]
    assert "dl_bler_target_upper" in table.configuration["oai-tuned"]

    lighttune(*shlex.split(best.export)[1:], "--episodes", 1, cwd=tmp_path)
    if shutil.which("make"):
        subprocess.run(["make", "-C", "library", "test"], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.slow
def test_a_drive_test_tells_the_snr_and_the_speed_and_leaves_the_rest_open(tmp_path):
    path = tmp_path / f"{HOSTILE.replace('/', '')}.csv"
    pd.DataFrame({"time_s": range(400), "SNR": [8, 12] * 200, "Speed": [30] * 200 + [90] * 200}).to_csv(
        path, index=False
    )
    advice = advise(path, fields=CARRIER, budget=1, out=tmp_path / "advice", jobs=1)
    links = [condition.resolved() for condition in conditions_of(load_suite(advice.twin.path))]
    assert [link.speed_kmh for link in links] == [30, 30, 90, 90] and {link.trace.name for link in links} == {path.name}
    assert len({link.delay_spread_ns for link in links}) == 4 and advice.twin.checks.empty
    page = (tmp_path / "advice/advice.html").read_text()
    assert "could not be checked" in page and "<img" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--where", "attempt=1"], "at least 3,000 first transmissions"),
        (["--policy", "genie"], "no oracle"),
        (["--set", "n_prb=-1"], "n_prb"),
        (["--check", "none.csv"], "none.csv"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, options, message):
    logged(n_blocks=1000 if "--where" in options else 4000).to_csv(tmp_path / "blocks.csv", index=False)
    done = lighttune("fit", "blocks.csv", "--out", "twin.toml", *options, cwd=tmp_path, status=2)
    assert message in " ".join(done.stderr.split()) and [path.name for path in tmp_path.iterdir()] == ["blocks.csv"]


def test_the_interval_over_alternatives_is_students_for_one_more_of_them():
    gains = np.array([1.0, 1.1, 1.3, 1.05, 1.2])
    scores = {"base": np.ones((1, 5, 3)), "other": np.ones((1, 5, 3)) * gains[:, None]}
    half = stats.t.ppf(0.975, 4) * gains.std(ddof=1) * (1 + 1 / 5) ** 0.5
    found = Comparison(scores, alternatives=list("abcde")).gain("other", "base")
    assert tuple(found) == pytest.approx((0.13, 0.13 - half, 0.13 + half))


def test_a_stacks_settings_are_spelt_as_its_configuration_has_them():
    settings = {"lower_bler": 0.00005, "upper_bler": 0.1, "floor_mcs": 2}
    assert STACKS["oai-tuned"].configuration(settings, "uplink").splitlines()[1:] == [
        "ul_bler_target_lower = 0.00005;",
        "ul_bler_target_upper = 0.1;",
        "ul_min_mcs = 2;",
    ]


@pytest.mark.parametrize("command", ["fit", "advise"])
def test_each_option_that_the_notes_on_a_log_name_is_taken(command, tmp_path, monkeypatch):
    logged(n_blocks=4000)[["time_ms", "mcs", "ack"]].to_csv(tmp_path / "log.csv", index=False)
    read = []

    def stop(evidence, *_):
        read.append(evidence)
        raise ValueError("the log is read")

    monkeypatch.setattr(fitting, "carrier_of", stop)
    options = "--scs-khz", 15, "--mcs-table", 2, "--rank", 2, "--direction", "downlink"
    for given_options in (), options:
        lighttune(command, "log.csv", *given_options, "--jobs", 1, cwd=tmp_path, status=2)
    bare, told = read
    assert set(re.findall(r"--[a-z-]+", " ".join(bare.notes))) == {"--mcs-table", "--rank", "--direction"}
    assert "--" not in " ".join(told.notes) and told.scs_khz == 15 and set(told.blocks["rank"]) == {2}
