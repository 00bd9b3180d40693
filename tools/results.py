"""Writes the manual's tables and the README's figure from the published results: `python -m tools.results`."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import pandas as pd
from matplotlib.figure import Figure

from lighttune_benchmarks.reports import drawing
from lighttune_benchmarks.results.published import shipped_run
from lighttune_benchmarks.results.store import BEST_CLASSICAL
from lighttune_benchmarks.statistics.board import Board, boards
from lighttune_benchmarks.statistics.standings import standings_table
from lighttune_gym.config.ceiling import spelt_bler
from tools.pages import ROOT, Table, Tables, board_name, spelt_gain, write

_OVERVIEW_SUITES = ("paper", "slot", "shift", "field", "cell", "network", "real", "uplink")
# The README's rows, each with its suite and its board's place there.
_HEADLINES = {
    "A phone on the paper's channels": ("paper", 0),
    "A base station on commercial links": ("field", 1),
    "A network with files and short sessions": ("network", 0),
    "The uplink": ("uplink", 0),
    "At most one error in 10,000": ("reliability", 2),
}
_SHOWN = ("olla", "lighttune", "lighttune-plus")
_IN_SESSIONS = ("olla-tuned", "olla-sessions", "olla-coordinated", "lighttune", "ppo-mixed", "lighttune-plus")
_IN_A_NETWORK = (*_IN_SESSIONS, "genie")
_RL = ("ppo", "ppo-mixed", "dqn", "recurrent-ppo", "lolla")


@cache
def _boards(suite: str) -> list[Board]:
    if (run := shipped_run(suite)) is None:
        raise ValueError(f"the suite {suite} is not published; run ./remake.sh results")
    return boards(run)


def _cell(table: pd.DataFrame, agent: str | None, gain: str = "classical_gain") -> str:
    """Return an agent's gain, and its BLER in the worst scenario."""
    if agent not in table.index:
        return ""
    return f"{spelt_gain(table.loc[agent], gain)} ({spelt_bler(table.worst_bler[agent])})"


def _best_rl(table: pd.DataFrame) -> str | None:
    """Return the one that gains most, whether or not it keeps the ceiling."""
    gains = table.gain[table.index.isin(_RL)]
    return None if gains.empty else str(gains.idxmax())


def _headline() -> Table:
    rows = [["Gain over the best classical agent, %", "Plain OLLA", "LightTune", "`lighttune-plus`", "Best RL"]]
    for name, (suite, place) in _HEADLINES.items():
        table = standings_table(_boards(suite)[place])
        agents = (*_SHOWN, _best_rl(table))
        gains = [spelt_gain(table.loc[agent], "classical_gain") if agent in table.index else "" for agent in agents]
        rows.append([f"{name} (`{suite}`)", *gains])
    return rows


def _overview() -> Table:
    rows = [["Board", *(f"`{agent}`" for agent in _SHOWN), "Best RL", "`genie`"]]
    for suite in _OVERVIEW_SUITES:
        for board in _boards(suite):
            table = standings_table(board)
            cells = [_cell(table, agent) for agent in (*_SHOWN, _best_rl(table), "genie")]
            rows.append([board_name(suite, board), *cells])
    return rows


def _scenarios(suite: str) -> Iterator[tuple[str, Board, pd.DataFrame]]:
    """Yield each scenario's name, with its board and its own standings."""
    for board in _boards(suite):
        for (scenario,), conditions in board.conditions_by("scenario").items():
            yield scenario, board, standings_table(board, conditions)


def _uplink() -> Table:
    agents = ("genie", "late-genie", "lighttune-plus", "lolla")
    rows = [["Scenario", "Best classical agent", *(f"`{agent}`" for agent in agents)]]
    for scenario, board, table in _scenarios("uplink"):
        rows.append([scenario, f"`{board.best_classical[scenario]}`", *(_cell(table, agent) for agent in agents)])
    return rows


def _network() -> Table:
    tables = {scenario: table for scenario, _, table in _scenarios("network")}
    rows = [[f"`{agent}`", *(_cell(table, agent, "gain") for table in tables.values())] for agent in _IN_A_NETWORK]
    return [["Agent", *tables], *rows]


def _first_blocks() -> Table:
    rows = [["BLER of the first 20 blocks", *(f"`{agent}`" for agent in _IN_SESSIONS)]]
    for scenario, _, table in _scenarios("network"):
        if table.first_blocks_bler.notna().any():
            rows.append([scenario, *(spelt_bler(table.first_blocks_bler[agent]) for agent in _IN_SESSIONS)])
    return rows


def _real() -> Table:
    agents = (*_SHOWN, "genie")
    rows = [["Twin of the log", *(f"`{agent}`" for agent in agents)]]
    for board in _boards("real"):
        by_log: dict[str, list[str]] = defaultdict(list)
        for (link,), conditions in board.conditions_by("scenario").items():
            log, _, _number = link.rpartition(" ")
            by_log[log] += conditions
        for log, conditions in by_log.items():
            table = standings_table(board, conditions)
            rows.append([log, *(_cell(table, agent) for agent in agents)])
    return rows


def _reliability() -> Table:
    tables = {spelt_bler(board.ceiling or 1, 2): standings_table(board) for board in _boards("reliability")}
    rows = [["Agent", *(f"Within {ceiling}" for ceiling in tables)]]
    agents = [agent for agent in _boards("reliability")[0].agents if agent != BEST_CLASSICAL]
    return rows + [[f"`{agent}`", *(_cell(table, agent, "gain") for table in tables.values())] for agent in agents]


TABLES: Tables = {
    "headline": _headline,
    "overview": _overview,
    "network": _network,
    "first-blocks": _first_blocks,
    "real": _real,
    "uplink": _uplink,
    "reliability": _reliability,
}


def _figure() -> Figure:
    figure = Figure(figsize=(8.5, 3.4), layout="constrained")
    common, rare = figure.subplots(1, 2)
    field = next(board for board in _boards("field") if board.family == "slot")
    table = standings_table(field).query("not oracle").drop(BEST_CLASSICAL)
    common.plot(100 * table.worst_bler, table.throughput_mbps, ".", color="0.65")
    common.axvline(100 * (field.ceiling or 1), color="0.3", linestyle=":")
    marked = ["lighttune-plus", "lighttune", "olla-tuned", "olla", "olla-soft", "backoff", _best_rl(table)]
    rare_tables = [standings_table(board) for board in _boards("reliability")]
    for place, agent in enumerate(filter(None, marked)):
        if agent in table.index:
            figures = table.loc[agent]
            style = drawing.style(place, agent) | {"markersize": 6, "linestyle": ""}
            common.plot(100 * figures.worst_bler, figures.throughput_mbps, **style)
        if agent in rare_tables[0].index:
            points = pd.DataFrame([one.loc[agent] for one in rare_tables])
            drawing.draw_line(rare, place, agent, points.worst_bler, points.throughput_mbps)
    drawing.finish(common, title="field, as a gNB", xlabel="BLER in the worst scenario (%)", ylabel="Mbit/s")
    drawing.finish(rare, title="reliability", xlabel="BLER in the worst scenario", ylabel="Mbit/s", xscale="log")
    rare.xaxis.set_major_formatter(lambda bler, _: spelt_bler(bler, 2))
    rare.xaxis.set_minor_formatter("")
    for axes in common, rare:
        axes.legend(frameon=False, fontsize=8)
    return figure


if __name__ == "__main__":
    write(TABLES)
    drawing.save_figure(_figure, ROOT / "docs/throughput-and-bler", ["png"])
