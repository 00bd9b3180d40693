"""The report, in a real browser."""

import shutil

import pytest
from helpers import HOSTILE, LONG, SISO, short_run

import lighttune_agents as agents
from lighttune_benchmarks import evaluate
from lighttune_benchmarks.reports.html import report_html
from lighttune_benchmarks.reports.standings import boards

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")]


class Failing:
    def reset(self, link, seed):
        pass

    def act(self, observation, info):
        raise RuntimeError(HOSTILE)


@pytest.fixture
def visit():
    """Opens a file, and fails the test on any error in the page or any request that leaves the disk."""
    trouble = []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 1280, "height": 800})
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or trouble.append(sent))
        yield lambda path: (page.goto(path.as_uri()), page)[1]
    assert not trouble


def names(page):
    return [text.strip() for text in page.locator("tbody .agent label").all_text_contents()]


def count_plots(page, section):
    return (
        page.locator(f"#{section} .plot .main-svg .trace >> nth=0").count()
        and page.locator(f"#{section} figure").count()
    )


def overflow(page, selector):
    return page.eval_on_selector(selector, "node => node.scrollWidth - node.clientWidth")


def test_a_run_with_a_sweep_curves_a_cell_and_odd_agents(tmp_path, visit):
    labelled = {HOSTILE: agents.make("fixed", level=3), LONG: "illa", "failing": Failing()}
    fields = {"n_prb": 10, "n_tx": 1}
    (tmp_path / "cell.toml").write_text('base = "LinkAdaptCell-Xr-v0"\nepisode_ms = 200\nn_ues = 2\nxr_mbps = 1')
    run = {"envs": [SISO, tmp_path / "cell.toml"], "snr_db": [5, 15], "seeds": 2, "fields": fields, "jobs": 1}
    with pytest.warns(UserWarning, match="failing failed"):
        rows = evaluate(labelled, **run, sweep={"csi_bias_db": [0, 3]}, record=True, out=tmp_path / "run")
    page = visit(tmp_path / "run/report.html")
    assert {HOSTILE, LONG} < set(names(page)) and names(page)[-1] == "failing" and page.locator("img").count() == 0
    assert HOSTILE in page.text_content("#failures pre") and "evaluate([" in page.inner_text("#method")
    assert [count_plots(page, section) for section in ("sweeps", "charts", "curves")] == [2, 3, 8]
    assert any("=1+1 </script><img" in text for text in page.locator("#charts .legendtext").all_text_contents())
    assert all((tmp_path / "run" / link.get_attribute("href")).exists() for link in page.locator("#method a").all())

    page.select_option("#snr", "15 dB")
    page.reload()
    expected = rows.query("scenario == 'Slot-Siso' and snr_db == 15 and agent == 'olla'").throughput_mbps.mean()
    assert float(page.inner_text("tr.reference td.throughput_mbps")) == pytest.approx(expected, abs=0.051)
    assert page.input_value("#snr") == "15 dB"
    with page.expect_download() as saving:
        page.click("#charts button >> nth=0")
    assert "<svg" in saving.value.path().read_text()

    page.select_option("#family", "1")
    assert count_plots(page, "distributions") == 4 and "On time" in page.inner_text("thead")
    page.set_viewport_size({"width": 390, "height": 800})
    page.eval_on_selector(".scroll", "node => node.scrollLeft = 1000")
    assert 0 <= page.locator("tbody .agent >> nth=0").bounding_box()["x"] < 30 and overflow(page, "html") == 0


def test_a_large_run_by_keyboard_in_the_dark_and_in_print(tmp_path, visit):
    run = short_run("shift", "fixed", "illa", "olla", "olla-tuned", "olla-backoff")  # Of five, one bar is cut.
    tables = [(board, board.table()) for board in boards(run)]
    (tmp_path / "report.html").write_text(report_html("Shift", run.about, tables), "utf-8")
    page = visit(tmp_path / "report.html")
    assert overflow(page, ".scroll") == 0
    assert page.locator("tr:has-text('fixed') .cut").count() and count_plots(page, "changes") > 2
    assert page.locator("#grid .heatmap-label").count() == 24 and "interquartile" in page.inner_text("#terms")

    page.focus("th[data-key=rank] button")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert names(page) == sorted(names(page)) and page.inner_text(":focus") == "Agent"
    page.focus(f"tbody input >> nth={names(page).index('illa')}")
    page.keyboard.press("Space")
    assert page.is_checked("tbody input:focus") and "illa" in page.text_content("#charts .legend")

    def colour_of(name):
        return page.eval_on_selector(
            "#charts .plot", "(plot, name) => plot.data.find(own => own.name == name).line", name
        )

    before = colour_of("olla-tuned")
    page.select_option("#family", "1")
    assert colour_of("olla-tuned") == before and count_plots(page, "blers") == 1
    assert "above the ceiling" in page.inner_text("tr:has-text('illa')")
    page.select_option("#track", "open_rank")
    assert page.inner_text("tr:has-text('illa') td.open_rank").isdigit() and "At any BLER" in page.inner_text(
        "#caption"
    )
    page.emulate_media(color_scheme="dark")
    assert page.eval_on_selector("body", "body => getComputedStyle(body).backgroundColor") == "rgb(18, 22, 28)"
    page.check("#more")
    page.set_viewport_size({"width": 1030, "height": 720})  # A4, on its side
    page.emulate_media(media="print")
    assert overflow(page, ".scroll") == 0 and not page.is_visible("#filters") and page.is_visible("#caption")


def test_scenarios_with_different_snrs_are_plotted_apart_until_one_is_chosen(tmp_path, visit):
    run = short_run("field", "illa", "olla")
    tables = [(board, board.table()) for board in boards(run)]
    (tmp_path / "report.html").write_text(report_html("Field", run.about, tables), "utf-8")
    page, across = visit(tmp_path / "report.html"), ("#charts .plot", "plot => plot.data[0].x")
    assert page.eval_on_selector(*across) == ["Walk", "City", "Highway", "RedCap", "CellEdge"]
    page.select_option("#scenario", "City")
    drawn_db = tables[0][0].rows.query("scenario == 'City'").snr_db
    means_db = [drawn_db[drawn_db.between(low_db, low_db + 10)].mean() for low_db in (-10, 0, 10)]
    assert page.eval_on_selector(*across) == pytest.approx(means_db, abs=0.01)
