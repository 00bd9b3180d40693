"""Leaderboards and the files made from them."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import SISO

import lighttune_agents as agents
from lighttune_benchmarks import evaluate
from lighttune_benchmarks.harness.store import Run, read_run
from lighttune_benchmarks.reports.folder import write_reports
from lighttune_benchmarks.reports.standings import boards

HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> a|b_c $x^{ [red] \\input & 50%"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    labelled = {HOSTILE: agents.make("fixed", level=3)} | {
        name: name for name in ("illa", "genie", "olla:bler_target=0.3")
    }
    fields = {"n_prb": 10, "n_tx": 1, "episode_steps": 3000}
    evaluate(labelled, envs=[SISO, "LinkAdaptSlot-Switch-v0"], snr_db=[-15, 15], seeds=3, fields=fields, out=folder)
    return folder


def test_who_is_ranked_in_each_track(folder):
    table = boards(read_run(folder))[0].table()
    assert table["rank"].notna().to_dict() == {
        "genie": False,
        "olla:bler_target=0.3": False,
        "olla": True,
        "illa": True,
        HOSTILE: True,
    }
    # At -15 dB even the lowest level fails, which counts against no one.
    assert set(table.capped_rank.dropna().index) == {"olla", HOSTILE} and table.first_bler["olla"] > 0.4


def test_an_agent_with_missing_episodes_is_not_ranked(folder):
    about, rows = read_run(folder)
    row = boards(Run(about, rows.drop(rows.index[rows.agent == "illa"][0])))[0].table().loc["illa"]
    assert np.isnan(row["rank"]) and row.note == "played 11 of 12 episodes"


def test_reports_are_the_same_under_any_global_seed(folder, tmp_path):
    np.random.seed(123)
    write_reports(read_run(folder), tmp_path)
    for name in "leaderboard.md", "leaderboard.tex", "report.html", "episodes.csv":
        assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


def test_names_stay_text(folder):
    assert f"'{HOSTILE}" in set(pd.read_csv(folder / "episodes.csv").agent)
    markdown, latex = ((folder / f"leaderboard.{suffix}").read_text() for suffix in ("md", "tex"))
    assert "<img" not in markdown and r"a\|b\_c" in markdown
    assert r"b\_c \$x\textasciicircum{}\{ {[}red{]} \textbackslash{}input \& 50\%" in latex


def test_the_page_sorts_filters_and_draws_offline(folder):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        page, trouble = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request))
        page.goto((folder / "report.html").as_uri())

        def names():
            return [text.strip() for text in page.locator("td.agent label").all_text_contents()]

        assert names()[0] == "genie" and HOSTILE in names() and page.locator("img").count() == 0
        page.click("th.agent")
        assert names() == sorted(names())
        assert page.locator("#charts figure").count() == 3 and page.locator("#changes figure").count() == 2
        page.select_option("#scenario", "Slot-Siso")
        page.select_option("#snr", "15 dB")
        rows = pd.read_csv(folder / "episodes.csv").query(
            "scenario == 'Slot-Siso' and snr_db == 15 and agent == 'olla'"
        )
        assert float(page.inner_text("tr.reference td.throughput_mbps")) == pytest.approx(
            rows.throughput_mbps.mean(), abs=0.051
        )
        assert page.locator("#changes figure").count() == 0 and not trouble
