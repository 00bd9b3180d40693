"""Suites, the runner, statistics and reports."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lighttune_benchmarks.api import evaluate

__all__ = ["evaluate"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line and its workers start without pandas and matplotlib.
    if name == "evaluate":
        from lighttune_benchmarks.api import evaluate

        return evaluate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
