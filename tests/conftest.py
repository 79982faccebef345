"""What all the tests share that drive compilers, peers and the unspool command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parent / "support"))

from harness import WITHOUT_SHARED

failed = {}  # Each test that has failed, and whether it is marked as sampled.


def pytest_configure(config):
    config.addinivalue_line("markers", "only_if(applies): see harness.only_if")
    config.addinivalue_line("markers", "sampled: it judges samples that a timer has taken")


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
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    fail_if_skipped(report)
    if report.failed:
        failed[f"{item.path}::{item.name}"] = bool(item.get_closest_marker("sampled"))


@pytest.hookimpl(hookwrapper=True)
def pytest_sessionfinish(session):
    """A busy machine can skew a profile. So a sampled test has to fail twice, on new samples."""
    yield
    is_first = "UNSPOOL_SECOND_TRY" not in os.environ
    may_be_chance = set(failed.values()) == {True}
    if is_first and may_be_chance and session.exitstatus == pytest.ExitCode.TESTS_FAILED:
        print(
            "\nThese tests judge samples, so they get a second try:", *failed, sep="\n", flush=True
        )
        again = [sys.executable, "-B", "-m", "pytest", "-q", "-rs", "-pno:cacheprovider", *failed]
        session.exitstatus = subprocess.call(again, env=os.environ | {"UNSPOOL_SECOND_TRY": "1"})


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped((yield).get_result())
