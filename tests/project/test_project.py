"""The project as a whole: imports, compilation, the package, the docs' code and the published results."""

import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, lighttune, make

from lighttune_benchmarks import evaluate
from lighttune_benchmarks.suites.suite import choose_suite, load_suite
from lighttune_gym import ENV_IDS, SIMULATOR_REVISION, Scenario
from tools import manual, pages, results

PACKAGES = [ROOT / "lighttune_gym", ROOT / "agents/lighttune_agents", ROOT / "benchmarks/lighttune_benchmarks"]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
ONE_EPISODE = """
import gymnasium as gym, lighttune_gym
env = gym.make("LinkAdaptSlot-TDLB50-v0", n_prb=8, snr_db=12)
env.reset(seed=0)
print([env.step(40)[4]["acked_bits"] for _ in range(60)])
"""
SMALLER = {
    r"learn\([\d_]+\)": "learn(1)",
    r"episodes=\d+": "episodes=3",
    r"400_000": "1",
    r"n_links: int = 512": "n_links: int = 16",
    r"summary=True": "summary=True, seeds=2, jobs=1",
    r"threads=2\)": "threads=2, n_prb=8)",
    r'"episode_ms": 1000': '"episode_ms": 100',
    r"episode_steps=2000\)": "episode_steps=300)",
}
KNOWN_TO_PROGRAMMERS = {"API", "CPU", "CSV", "DLL", "GB", "JSON", "MB", "TOML", "UTF"}
NAMES = {"CITATION", "DDDDDDSUUU", "EDAF", "EPYC", "LENA", "MIT", "MNIST", "SYS"}
HIDE_EXTRAS = """
from importlib.machinery import PathFinder
find, extras = PathFinder.find_spec, ("torch", "stable_baselines3", "sb3_contrib", "distributed", "sionna")
PathFinder.find_spec = lambda name, *where: None if name in extras else find(name, *where)
"""


def python(*arguments, cwd, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_workers_can_share_an_empty_cache_and_an_edited_callee_is_not_stale(tmp_path):
    shutil.copytree(PACKAGES[0], tmp_path / "lighttune_gym", ignore=shutil.ignore_patterns("__pycache__"))
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    script = "from lighttune_gym.phy import block_error_rate as rate; print(rate([[5.75] * 24]))"
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | cache, stdout=subprocess.PIPE, text=True
        )
        for _ in range(4)
    ]
    (agreed,) = {worker.communicate()[0] for worker in workers} | {python("-c", script, cwd=tmp_path, **cache)}
    callee = tmp_path / "lighttune_gym/phy/decoding.py"
    callee.write_text(callee.read_text().replace("chance = 1.0", "chance = 0.0"))
    assert float(agreed) < float(python("-c", script, cwd=tmp_path, **cache)) == 1
    # A constant is compiled into the kernels too, though its own file has none.
    callee.write_text(callee.read_text().replace("chance = 0.0", "chance = 1.0"))
    constants = tmp_path / "lighttune_gym/phy/formats.py"
    constants.write_text(constants.read_text().replace("CERTAIN_WIDTHS = 5.5", "CERTAIN_WIDTHS = 9.0"))
    assert float(python("-c", script, cwd=tmp_path, **cache)) == pytest.approx(float(agreed), abs=0.002)


def test_a_users_kernel_in_a_single_file_follows_an_edit_of_what_it_imports(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from lighttune_gym import jit\nfrom settings import GAIN\n"
        "@jit.kernel\ndef scaled(value): return GAIN * value\nprint(scaled(3))"
    )
    for gain in 2, 10:
        (tmp_path / "settings.py").write_text(f"GAIN = {gain}")
        assert int(python("mine.py", cwd=tmp_path)) == 3 * gain


@pytest.mark.slow
@pytest.mark.parametrize("link", ['TDLB50-v0"', 'City-v0", n_tx=8, interferer_load=1'])
def test_compiled_and_plain_python_agree(tmp_path, link):
    compiled, plain = (
        python("-c", ONE_EPISODE.replace('TDLB50-v0"', link), cwd=tmp_path, NUMBA_DISABLE_JIT=flag) for flag in "01"
    )
    assert compiled == plain and len(set(json.loads(plain))) >= 2


@pytest.mark.slow
def test_it_runs_where_no_cache_can_be_written_and_gives_the_bits_of_a_warm_one(tmp_path):
    # Files stand where the folders would be made, which stops root too.
    shutil.copytree(PACKAGES[0], tmp_path / "lighttune_gym", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in tmp_path.rglob("*.py")}:
        (folder / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), os.devnull) | {"NUMBA_CACHE_DIR": ""}
    script = ONE_EPISODE.replace("Slot", "").replace('[4]["acked_bits"]', "[0].tobytes()").replace("n_prb=8, ", "")
    python("-c", script, cwd=ROOT)
    assert python("-c", script, cwd=tmp_path, **nowhere) == python("-c", script, cwd=ROOT)


@pytest.mark.slow
def test_the_wheel_is_small_and_whole_and_plays_a_suite(tmp_path):
    pytest.importorskip("hatchling")
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 10e6
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    for package in PACKAGES:
        for path in package.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                assert (tmp_path / "site" / path.relative_to(package.parent)).read_bytes() == path.read_bytes()
    site = {"PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path) in python("-c", "import lighttune_agents as a; print(a.__file__)", cwd=tmp_path, **site)
    assert "lighttune-plus" in python("-m", "lighttune_benchmarks", "list", cwd=tmp_path, **site)
    suite = "bench", "--suite", "quick", "--only", "--agent", "ppo", "--snr", 15, "--seeds", 2, "--jobs", 1
    assert "ppo" in python("-m", "lighttune_benchmarks", *suite, cwd=tmp_path, **site)


@pytest.mark.slow
def test_the_quick_suite_runs_without_extras(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(HIDE_EXTRAS)
    (tmp_path / "agents.py").write_text("raise SystemExit('the package imported a user module')")
    site = {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))}
    table = python(
        "-m", "lighttune_benchmarks", "bench", "--suite", "quick", "--seeds", 2, "--snr", 15, cwd=tmp_path, **site
    )
    assert all(name in table for name in load_suite("quick").agents)
    done = subprocess.run(
        [sys.executable, "-m", "lighttune_benchmarks", "train", "ppo"],
        cwd=tmp_path,
        env=os.environ | site,
        capture_output=True,
        text=True,
    )
    assert done.stderr.count("\n") == 1 and 'pip install ".[rl]"' in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_manuals_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([\w./-]+)[#)]", text))


def test_the_glossary_has_every_abbreviation_of_the_manual():
    pages = [page for page in PAGES if page.parent.name != "reference"]
    text = "".join(page.read_text("utf-8") for page in pages)
    prose = re.sub(r"(?s)```.*?```|`[^`]*`|\]\([^)]*\)", "", text)
    used = set(re.findall(r"\b[A-Z]{2,}(?=s?\b)", prose))
    explained = set(re.findall(r"[A-Z]{2,}", (ROOT / "docs/glossary.md").read_text("utf-8")))
    assert used - explained - KNOWN_TO_PROGRAMMERS - NAMES == set()


def run_small(code, folder, monkeypatch):
    """Run a script here, with less training and fewer seeds."""
    for module, sign in {
        "stable_baselines3": "PPO",
        "sionna": "sionna",
        "sionna.rt": "from sionna import rt",
        "onnx": "onnx",
        "torch": ".fit(",
        "torch.nn": "from torch import nn",
        "minari": "collect(",
    }.items():
        if sign in code:
            pytest.importorskip(module)
    for usual, small in SMALLER.items():
        code = re.sub(usual, small, code)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", ["script.py"])
    exec(compile(code, "script.py", "exec"), {"__name__": "__main__", "__file__": str(ROOT / "examples/script.py")})


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda path: path.name
)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    run_small("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), tmp_path, monkeypatch)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
@pytest.mark.slow
def test_the_examples_run(example, tmp_path, monkeypatch, capsys):
    run_small(example.read_text("utf-8"), tmp_path, monkeypatch)
    assert capsys.readouterr().out.strip()


@pytest.mark.slow
def test_the_notebook_leads_to_a_leaderboard_with_plots_and_no_warning(tmp_path):
    pytest.importorskip("nbclient")
    from tools.notebook import executed

    shown = [output.get("data", {}) for cell in executed(tmp_path).cells for output in cell.get("outputs", [])]
    texts = "".join(data.get("text/plain", "") for data in shown)
    assert sum("image/png" in data for data in shown) == 3
    assert all(name in texts for name in ("smooth", "lighttune", "gain_low")) and "Warning" not in texts
    assert (tmp_path / "first-steps/report.html").exists()


@pytest.mark.slow
def test_the_tutorial_leads_to_its_figures_and_table(tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text("utf-8")
    (tmp_path / "smooth.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    for command in re.findall(r"^lighttune (.*)", text, re.MULTILINE):
        command = command.replace("--seeds 5", "--seeds 2").replace("--budget 12", "--budget 1")
        command = command.replace("--suite quick", "--suite quick --only --snr 15").replace("-6,-3,0,3,6", "0,3")
        command = command.replace("--env LinkAdapt-Mismatch-v0", "--snr 15")
        lighttune(*command.split(), "--set", "episode_steps=4", "--set", "n_prb=8", "--jobs", 1, cwd=tmp_path)
    assert (tmp_path / "ablation/sweep.png").exists() and "offset_db" in (tmp_path / "curves/curves.csv").read_text()
    assert "for = smooth.json) &" in (tmp_path / "ranked/leaderboard.tex").read_text()


def test_the_reference_of_fields_and_agents_is_current():
    assert [path.name for path, page in manual.pages().items() if path.read_text("utf-8") != page] == []


def test_the_manuals_tables_are_those_of_the_published_results():
    assert [path.name for path, page in pages.filled(results.TABLES).items() if path.read_text("utf-8") != page] == []
    text = "".join(page.read_text("utf-8") for page in PAGES)
    assert all(text.count(f"<!-- {name} -->") == 1 for name in results.TABLES)


@pytest.mark.slow
def test_the_site_builds_with_every_link_and_a_reference(tmp_path):
    pytest.importorskip("mkdocstrings")
    from tools.site import build_site

    build_site(tmp_path)
    reference = "".join(path.read_text("utf-8") for path in tmp_path.glob("docs/reference/*.html"))
    assert all(name in reference for name in ("score_log", "thresholds_db", "ForwardForwardHead", "--fresh-seeds"))
    with pytest.raises(ValueError, match="other files"):
        build_site(tmp_path / "docs")


def test_the_manual_names_every_field_and_agent(tmp_path):
    text, listing = (
        "".join(path.read_text("utf-8") for path in ROOT.glob("docs/**/*.md")),
        lighttune("list", cwd=tmp_path).stdout,
    )
    from lighttune_agents import names

    fields = [
        *Scenario.model_fields,
        *make("LinkAdapt-TDLB50-v0").link.fields,
        *make("LinkAdaptCell-Xr-v0").link.fields,
    ]
    assert [name for name in [*fields, *names()] if f"`{name}`" not in text] == []
    assert all(name in listing for name in [*ENV_IDS, *names(), "paper"])


def test_published_results_stand_in_for_the_rivals_only_under_their_revision_and_seal(tmp_path, monkeypatch):
    from lighttune_benchmarks.planning.plan import Plan
    from lighttune_benchmarks.reports import remarks
    from lighttune_benchmarks.results import published
    from lighttune_benchmarks.statistics import board
    from lighttune_benchmarks.workers.pool import Workers

    run = {"suite": "quick", "snr_db": 5, "seeds": 2, "fields": {"episode_steps": 3}, "jobs": 1}
    evaluate(**run, out=tmp_path / "run")
    (tmp_path / "quick.sqlite.xz").write_bytes(lzma.compress((tmp_path / "run/results.sqlite").read_bytes()))
    monkeypatch.setattr(published, "SUITES", tmp_path)
    monkeypatch.setattr(published, "SEALS", tmp_path / "seals.json")

    def n_played(traces):
        published.SEALS.write_text(json.dumps({"traces": "today's", "suites": {"quick": traces}}))
        return len(load_suite("quick").agents) - len(
            {row["agent"] for row in Plan(suite, (), Workers(1)).published_rows()}
        )

    suite = choose_suite("quick", (), [5], 2, None, run["fields"])
    assert n_played("today's") == 0 and n_played("earlier") == 8
    for module in published, remarks:
        monkeypatch.setattr(module, "SIMULATOR_REVISION", SIMULATOR_REVISION + 1)
    assert n_played("today's") == 8
    assert "has since been corrected" in remarks.remarks(board.boards(published.run_named("quick"))[0])[0]


@pytest.mark.slow
def test_the_quick_reproduction_reports_all_seven_parts(tmp_path):
    lighttune("reproduce", "--quick", "--out", tmp_path, cwd=tmp_path)
    report = (tmp_path / "report.md").read_text("utf-8")
    assert len(re.findall(r"^## \d", report, re.MULTILINE)) == 7 and "| 12.1 |" in report and "nan" not in report
