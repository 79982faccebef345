"""What all the tests share that drive compilers, peers and the unspool command."""

import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parent / "support"))

from harness import WITHOUT_SHARED


def pytest_configure(config):
    config.addinivalue_line("markers", "only_if(applies): see harness.only_if")


def pytest_collection_modifyitems(config, items):
    def applies(item):
        return all(mark.args[0] for mark in item.iter_markers("only_if"))

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


def fail_if_skipped(report):
    if report.skipped and os.environ.get("UNSPOOL_NO_SKIPS") and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2]
        if not reason.endswith(WITHOUT_SHARED):
            report.outcome, report.longrepr = "failed", f"UNSPOOL_NO_SKIPS is set. {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_if_skipped((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped((yield).get_result())
