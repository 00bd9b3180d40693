"""Suites, the runner, statistics and reports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lighttune_benchmarks.api import evaluate, read_curves
    from lighttune_benchmarks.learning.curve import learning_curve
    from lighttune_benchmarks.loading.adapters import as_agent
    from lighttune_benchmarks.scoring import score_log, simulate_log
    from lighttune_benchmarks.twin.advising import advise
    from lighttune_benchmarks.twin.fitting import fit
    from lighttune_benchmarks.workflows.collecting import collect

__all__ = [
    "advise",
    "as_agent",
    "collect",
    "evaluate",
    "fit",
    "learning_curve",
    "read_curves",
    "score_log",
    "simulate_log",
]
_MODULE_OF = {
    "advise": "twin.advising",
    "as_agent": "loading.adapters",
    "collect": "workflows.collecting",
    "evaluate": "api",
    "fit": "twin.fitting",
    "learning_curve": "learning.curve",
    "read_curves": "api",
}
_MODULE_OF |= {"score_log": "scoring", "simulate_log": "scoring"}


def __getattr__(name: str) -> Any:
    # On first use, so that the command line and its workers start without pandas and matplotlib.
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
