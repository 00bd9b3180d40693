"""Predictors on the ACKs of a log."""

import numpy as np
import pandas as pd
import pytest
from helpers import HOSTILE, lighttune

from lighttune_benchmarks import score_log, simulate_log
from lighttune_benchmarks.scoring.scoring import builders_of, predictions
from lighttune_gym.logs.blocks import BlockLog, Carrier
from lighttune_gym.logs.options import LogOptions

SCORED = ["olla", "lighttune", "lighttune-plus", "salad", "thompson", "grid-filter", "backprop-tune-broad"]


@pytest.fixture(scope="module")
def log():
    return simulate_log("olla", "LinkAdaptSlot-TDLB50-v0", snr_db=14, n_prb=24, episode_steps=2500)


class Recorder:
    """Keeps, for each block, how many outcomes it had heard and the slot of the latest."""

    asked = []  # noqa: RUF012

    def reset(self, link, seed):
        self.latest = -np.inf

    def act(self, observation, info):
        self.slot, self.latest = info["slot"], max([self.latest, *info["harq_slot"][info["harq_attempt"] > 0]])
        return 0

    def bler_of(self, action):
        self.asked.append(self.slot - self.latest)
        return 0.1


def test_an_outcome_is_heard_no_sooner_than_its_delay(log):
    score_log(log, Recorder(), delay_ms=6)
    assert min(Recorder.asked) == 12


def test_with_outcomes_that_depend_on_nothing_no_agent_beats_the_constant(log):
    drawn = log.assign(ack=(np.random.default_rng(0).random(len(log)) > 0.2).astype(int), attempt=1)
    scores = score_log(drawn.assign(sinr_db=30 * drawn.ack - 10).drop(columns="cqi"), SCORED, delay_ms=0)
    assert len(scores) == 9 and (scores.over_constant_high >= 0).all() and (scores.auc - 0.5).abs().max() < 0.05
    assert scores.set_index("agent").log_loss["constant"] == pytest.approx(0.5004, abs=0.02)  # the entropy of 0.2


def test_the_scores_of_the_exact_chances_are_those_of_scikit_learn_and_no_agent_beats_them(log):
    metrics = pytest.importorskip("sklearn.metrics")
    first = log[log.attempt == 1]
    chances, nacks = first.true_bler.clip(1e-6, 1 - 1e-6), 1 - first.ack

    class Truth:
        def reset(self, link, seed):
            self.chances = iter(chances)

        def act(self, observation, info):
            return 0

        def bler_of(self, action):
            return next(self.chances)

    scores = score_log(log, [Truth(), "lighttune-plus"]).set_index("agent")
    wanted = [score(nacks, chances) for score in (metrics.log_loss, metrics.brier_score_loss, metrics.roc_auc_score)]
    assert scores.loc["Truth", ["log_loss", "brier", "auc"]].tolist() == pytest.approx(wanted, abs=2e-4)
    assert scores.index[0] == "Truth" and scores.over_constant["lighttune-plus"] < 0
    assert nacks.sum() == pytest.approx(chances.sum(), abs=3 * np.sqrt((chances * (1 - chances)).sum()))


@pytest.mark.parametrize(
    "respelt",
    [
        lambda log: log.assign(ack=log.ack.map({1: "OK", 0: "KO"})).rename(columns={"ack": "CRC", "mcs": "DL MCS"}),
        lambda log: log.assign(ack=log.ack == 0).rename(columns={"ack": "nack", "rank": "layers"}),
        lambda log: log.assign(slot=(2 * log.time_ms).astype(int) + 10**6).drop(columns="time_ms"),
        lambda log: log.assign(new_tx=log.attempt == 1).drop(columns="attempt"),
        lambda log: log.assign(attempt=log.attempt - 1),
        lambda log: log.assign(slot=(2 * log.time_ms % 20).astype(int), sfn=(log.time_ms // 10 + 1000) % 1024).drop(
            columns="time_ms"
        ),
    ],
)
def test_a_log_in_another_spelling_gives_the_same_scores(log, respelt, tmp_path):
    (tmp_path / "log.csv").write_text("My log\n\n" + respelt(log[:600]).to_csv(index=False, sep=";"))
    pd.testing.assert_frame_equal(score_log(tmp_path / "log.csv", "olla"), score_log(log[:600], "olla"))


def test_each_user_has_its_own_agents(log):
    users = [log[:600].assign(rnti="0x4601"), log[:600].assign(rnti="0x4602", ack=1 - log.ack[:600])]
    apart = sum(score_log(user, "olla").set_index("agent").log_loss["olla"] for user in users) / 2
    for both in pd.concat(users), pd.concat(users).sort_values("time_ms", kind="stable"):
        assert score_log(both, "olla").set_index("agent").log_loss["olla"] == pytest.approx(apart)


def network(n_blocks, seed=0):
    """Users who send ten blocks each. Narrow grants fail, and so do those of one slot in ten."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"slot": np.cumsum(rng.integers(1, 4, n_blocks)), "prbs": rng.choice([4, 50], n_blocks)})
    log["chance"] = 0.02 + 0.3 * (log.prbs == 4) + 0.5 * (log.slot % 10 == 3)
    log["ack"] = (rng.random(n_blocks) > log.chance).astype(int)
    users = np.arange(n_blocks) // 30 * 3 + np.arange(n_blocks) % 3
    return log.assign(
        mcs=9, rnti=users, cqi=rng.integers(5, 9, n_blocks), sinr_db=rng.normal(8, 3, n_blocks), mcs_table=1
    )


def test_the_regression_learns_across_brief_users_what_the_width_and_the_slot_do():
    log = network(20_000)
    entropy = -np.mean(log.chance * np.log(log.chance) + (1 - log.chance) * np.log(1 - log.chance))
    scores = score_log(log).set_index("agent")
    assert scores.log_loss["logistic"] < 1.05 * entropy and scores.calibrated["logistic"] == "yes"
    assert scores.skill["logistic"] == pytest.approx(1 - scores.log_loss["logistic"] / scores.log_loss["constant"])


def test_an_agent_is_told_each_blocks_width_and_pause_and_may_serve_a_whole_cell():
    told = []

    class Shared:
        whole_cell = True

        def reset(self, link, seed):
            self.n_blocks = 0

        def act(self, observation, info):
            self.n_blocks += 1
            told.append((self.n_blocks, info["ue"], info["slot"], info["prbs"], info["pause_ms"]))

        def bler_of(self, action):
            return 0.1

    rows = {"time_ms": [0, 1, 2, 7], "pci": [1, 1, 2, 1], "rnti": [5, 6, 5, 5], "prbs": [4, 9, 2, 30]}
    score_log(pd.DataFrame(rows).assign(mcs=3, ack=1), Shared())
    assert told == [(1, 0, 0, 4, np.inf), (2, 1, 2, 9, np.inf), (1, 2, 4, 2, np.inf), (3, 0, 14, 30, 7)]


def test_no_prediction_changes_with_a_later_row_or_with_an_outcome_that_is_not_yet_heard(monkeypatch):
    def chances(log):
        blocks = BlockLog(log, LogOptions(), Carrier(), 4)
        return np.vstack(
            [predicted for _, predicted in predictions(blocks, builders_of(["olla", "lighttune-plus"]), 4)]
        )

    log, cut = network(400), 250
    other = pd.concat([log[:cut], network(400, seed=1).assign(slot=log.slot, mcs=20, prbs=200)[cut:]])
    is_unheard = other.slot > log.slot[cut - 1] - 8
    other.loc[is_unheard, ["ack", "sinr_db"]] = np.c_[1 - other.ack, other.sinr_db + 20][is_unheard]
    whole = chances(log)
    monkeypatch.setattr("lighttune_gym.logs.blocks._BLOCKS_AT_ONCE", 37)
    np.testing.assert_array_equal(chances(other)[:cut], whole[:cut])
    np.testing.assert_array_equal(chances(log[:cut]), whole[:cut])
    assert (chances(other)[cut:] != whole[cut:]).any(axis=0).all()


def test_exact_chances_are_calibrated_and_doubled_ones_are_not_and_the_page_says_so(tmp_path):
    log = network(20_000).assign(rnti=1)

    class Told:
        def __init__(self, factor):
            self.chances = np.minimum(factor * log.chance, 1).tolist()[::-1]

        def reset(self, link, seed):
            pass

        def act(self, observation, info):
            return 0

        def bler_of(self, action):
            return self.chances.pop()

    scores = score_log(log, {"exact": Told(1), "doubled": Told(2)}, out=tmp_path).set_index("agent")
    error = np.mean(np.minimum(2 * log.chance, 1) - log.chance)
    assert scores.calibration_error_low["doubled"] < error < scores.calibration_error_high["doubled"]
    assert scores.calibrated[["exact", "doubled"]].tolist() == ["yes", "no"]
    page = (tmp_path / "report.html").read_text()
    assert "exact predicts best, with a skill of" in page and "Not calibrated: doubled." in page
    assert "Perfect calibration" in page and "lighttune score DataFrame --agent exact" in page


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [
        (lambda log: log.drop(columns="ack"), "--column ack=NAME"),
        (lambda log: log.assign(ack=2), "ack as 1 or 0"),
        (lambda log: log.assign(time_ms=["soon", *log.time_ms[1:]]), r"(line|row) \d.*got 'soon'"),
        (lambda log: log[::-1], "goes back in time"),
        (lambda log: log.assign(dl_mcs=1), "mcs may be any of"),
        (lambda log: pd.concat([log.assign(who=1), log.assign(who=2)]).sort_values("time_ms"), "--column ue=who"),
    ],
)
def test_what_is_ambiguous_is_named(log, spoilt, words):
    with pytest.raises(ValueError, match=words):
        score_log(spoilt(log[:200]), "olla")


def test_the_scores_of_one_log_do_not_replace_those_of_another(log, tmp_path):
    for n_rows in 100, 200, 200:
        log[:n_rows].to_csv(tmp_path / f"{n_rows}.csv", index=False)
        lighttune("score", f"{n_rows}.csv", "--agent", "olla", cwd=tmp_path)
    assert len(list(tmp_path.glob("results/*/scores.csv"))) == 2


def test_the_command_writes_a_report_in_which_names_stay_text(log, tmp_path):
    log[:300].rename(columns={"ack": "fine"}).to_csv(tmp_path / "log.csv", index=False)
    done = lighttune("score", "log.csv", "--agent", "olla", "--column", "ack=fine", "--out", "out", cwd=tmp_path)
    assert "not who would have carried most" in " ".join(done.stdout.split())
    assert {"blocks", "log_loss", "brier", "auc"} < set(pd.read_csv(tmp_path / "out/scores.csv"))
    score_log(log[:300], {HOSTILE: "olla"}, out=tmp_path / "out")
    assert "<img src=x" not in (tmp_path / "out/report.html").read_text()
    with pytest.raises(ValueError, match="bler_of"):
        score_log(log, "illa")
