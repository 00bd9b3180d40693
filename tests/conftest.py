import os
from pathlib import Path

from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# CI runs the tests twice, without the extras and with them. This file lets the second run leave out what has passed.
_PASSED = Path(os.environ["PASSED_TESTS"]) if "PASSED_TESTS" in os.environ else None
_passed_now = []


def pytest_collection_modifyitems(items):
    if _PASSED and _PASSED.exists():
        passed = set(_PASSED.read_text("utf-8").splitlines())
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        _passed_now.append(report.nodeid)


def pytest_sessionfinish(session):
    if _PASSED and not hasattr(session.config, "workerinput"):
        _PASSED.write_text("\n".join(_passed_now), "utf-8")
