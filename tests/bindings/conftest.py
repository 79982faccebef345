"""These tests run against an installed package, by ./dev packages."""

import os
import subprocess
from pathlib import Path

import crashes
import pytest
from harness import run


@pytest.fixture(scope="session", autouse=True)
def no_servers():
    for name in "DEBUGINFOD_URLS", "_NT_SYMBOL_PATH":
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def inbox(tmp_path_factory):
    """A folder with crash.dmp, dumps/ and symbols/."""
    return crashes.make(tmp_path_factory.mktemp("inbox"), builds=4, dumps=400)


@pytest.fixture
def in_inbox(inbox, monkeypatch):
    monkeypatch.chdir(inbox)


@pytest.fixture(scope="session")
def waiting(inbox):
    """The id of a process that is in wait_for_input."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([inbox / "builds/0/crasher"], **pipes) as child:
        assert child.stdout.readline() == b"ready\n"
        yield child.pid
        child.kill()  # A forked worker may hold its input open.


@pytest.fixture(scope="session")
def packages():
    if "UNSPOOL_PACKAGES" not in os.environ:
        pytest.skip("./dev packages builds what this needs")
    return Path(os.environ["UNSPOOL_PACKAGES"])


@pytest.fixture(scope="session")
def prefix(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", packages / "cmake", "--prefix", folder)
    return folder


@pytest.fixture(scope="session")
def installed(prefix):
    """An environment in which the installed library is found."""
    paths = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    return os.environ | paths
