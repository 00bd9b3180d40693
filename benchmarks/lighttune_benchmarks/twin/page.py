"""The advice in words and tables, for the terminal and for its page."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lighttune_benchmarks.common.console import print_table, print_words
from lighttune_benchmarks.reports.templates import page_templates
from lighttune_benchmarks.reports.text import interval, number
from lighttune_benchmarks.twin.checks import CHECKS
from lighttune_benchmarks.twin.fitting import Twin
from lighttune_benchmarks.twin.stacks import STACKS
from lighttune_gym.config.ceiling import spelt_bler

CAVEAT = "This is a simulation fitted to a log, and no field trial. Try a change on a few cells before you rely on it."
COLUMNS = {
    "agent": "Its name",
    "is_advised": "True for the best one that keeps the ceiling on every link of the twin",
    "rank": "Agents that cannot be told apart share one",
    "gain": "Over the log's own rule",
    "gain_low": "The lower end of its 95 % interval, which includes what the log leaves open",
    "gain_high": "The upper end",
    "bler": "Of first transmissions, over all links",
    "worst_bler": "On the worst link",
    "note": "Why it has no rank",
    "score": "Its mean of the measure",
    "measure": "The column of `episodes.csv` by which agents are ranked",
    "spec": "The agent with its tuned settings, as `--agent` takes it",
    "export": "The command that writes it as a C library",
    "configuration": "For the rules of srsRAN and OpenAirInterface, the tuned values under the stack's own names",
}
_FIGURES = ("twin", "fitted_part", "fitted_part_allowed", "held_out_part", "held_out_part_allowed")
_N_PRINTED = 8
WORTH_A_CHANGE = 0.002  # the least gain for which another rule is advised


class Advice(NamedTuple):
    """What `advise` returns.

    Attributes:
        table: The rows of `advice.csv`; none where the twin is unlike the log.
    """

    table: pd.DataFrame
    twin: Twin
    bler_ceiling: float | None

    @property
    def best(self) -> pd.Series | None:
        """The advised agent's row, if there is one."""
        advised = self.table[self.table.is_advised.astype(bool)]
        return advised.iloc[0] if len(advised) else None

    def _condition(self, best: pd.Series) -> str:
        """Say under which BLER the agents were ranked."""
        if not self.bler_ceiling:
            return "at any BLER"
        if np.isnan(best.worst_bler):
            return "at any BLER (the link is too weak for any MCS to keep the ceiling)"
        if best.worst_bler > self.bler_ceiling:
            return f"among those nearest to a BLER of {spelt_bler(self.bler_ceiling)} (none keeps it on every link)"
        return f"within a BLER of {spelt_bler(self.bler_ceiling)}"

    @property
    def sentences(self) -> list[str]:
        """Who wins, by how much and at what BLER."""
        best, reference = self.best, self.twin.reference
        if not self.twin.is_like_the_log:
            return [
                "There is no advice, because the simulator could not explain this log.",
                "Name what you know of it: the rule that made it, as in --policy oai or --policy srsran, and the"
                " carrier and the traffic, as in --set n_rx=4 --set traffic=periodic --set period_ms=10.",
            ]
        if best is None:
            return ["There is no advice, because no agent has a score on the twin's links."]
        ceiling = self._condition(best)
        if best.agent == reference:
            return [f"Keep the log's own rule, {reference}. No other agent gains {WORTH_A_CHANGE:.1%} {ceiling}."]
        own = self.table.set_index("agent").loc[reference]
        told = [
            f"The best agent {ceiling} is {best.agent}. It gains {best.gain:+.1%} over the log's own rule, {reference}"
            f" (95% interval {best.gain_low:+.1%} to {best.gain_high:+.1%}), at a BLER of {spelt_bler(best.bler)}"
            f" against {spelt_bler(own.bler)}."
        ]
        if np.isnan(own["rank"]):
            told.append(f"The log's own rule is not shown to keep that ceiling ({own.note}).")
        elif not best.gain_low > 0:
            told.append("The log cannot tell whether that is any gain at all.")
        if equals := [name for name in self.table.agent[self.table["rank"] == best["rank"]] if name != best.agent]:
            told.append(f"It cannot be told apart from {', '.join(equals[:4])}{' and others' * (len(equals) > 4)}.")
        return told


def check_cells(twin: Twin) -> list[list[str]]:
    """Return the checks as a header and rows of text."""
    spellings = {check.name: check.spelling for check in CHECKS}
    rows = [["Check", "Twin", "Log, fitted part", "May differ by", "Log, held-out part", "May differ by", "Passes"]]
    for row in twin.checks.to_dict("records"):
        figures = (number(row[name], spellings[row["check"]]) for name in _FIGURES)
        rows.append([row["check"], *figures, "yes" if row["passes"] else "NO"])
    return rows


def _link_cells(twin: Twin) -> list[list[str]]:
    rows = [["Field", "Over the twin's links"]]
    for name, values in twin.links.items():
        known = values.dropna()
        if known.dtype.kind in "if":
            told = f"{known.median():.3g} (from {known.min():.3g} to {known.max():.3g})"
        else:
            told = ", ".join(f"{value} ({count})" for value, count in known.value_counts().items())
        rows.append([str(name), told + (f", on {len(known)} of {len(values)}" if len(known) < len(values) else "")])
    return rows


def _agent_cells(table: pd.DataFrame) -> list[list[str]]:
    rows = [["Agent", "Rank", "Gain", "95% interval", "BLER", "Worst BLER"]]
    for row in table.to_dict("records"):
        gain = number(row["gain"], "+.1%"), interval(row["gain_low"], row["gain_high"])
        blers = number(row["bler"], "bler"), number(row["worst_bler"], "bler")
        rows.append([row["agent"], number(row["rank"], ".0f"), *gain, *blers])
    return rows


def _to_type(advice: Advice) -> list[tuple[str, str]]:
    """Return what can be typed, each after a sentence that says why."""
    best, found = advice.best, []
    if best is not None and best.export and best.agent != advice.twin.reference:
        found.append((f"This writes {best.agent}, with its tuned settings, as a C library:", best.export))
    for row in advice.table[advice.table.configuration != ""].to_dict("records"):
        told = f"{STACKS[row['agent'].removesuffix(' again')].title}, with no change of code,"
        if np.isnan(row["rank"]):
            found.append(
                (
                    f"{told} had no setting that was shown to keep the ceiling. This one came nearest:",
                    row["configuration"],
                )
            )
        else:
            found.append(
                (f"{told} gains {row['gain']:+.1%} at a BLER of {spelt_bler(row['bler'])} with:", row["configuration"])
            )
    return found


def print_twin(twin: Twin) -> None:
    """Print what was read, and how well the twin fits."""
    print_words(*twin.notes)
    print_table("What was fitted", _link_cells(twin), (0, 1))
    if len(twin.checks):
        print_table("Checks", check_cells(twin))
    print_words(twin.verdict)


def print_advice(advice: Advice) -> None:
    """Print the twin, the best agents and what to type."""
    print_twin(advice.twin)
    if len(table := advice.table):
        is_shown = (table.index < _N_PRINTED) | (table.agent == advice.twin.reference) | (table.configuration != "")
        print_table("Agents on the twin", _agent_cells(table[is_shown]))
    print_words(*advice.sentences)
    for sentence, text in _to_type(advice):
        print(f"{sentence}\n{text}\n")
    print_words(CAVEAT)


def write_page(advice: Advice, command: str, path: Path) -> None:
    """Write the one page."""
    tables = {
        "agents": _agent_cells(advice.table),
        "checks": check_cells(advice.twin),
        "links": _link_cells(advice.twin),
    }
    page = (
        page_templates()
        .get_template("advice.html")
        .render(advice=advice, to_type=_to_type(advice), caveat=CAVEAT, command=command, **tables)
    )
    path.write_text(page, "utf-8", "backslashreplace")
