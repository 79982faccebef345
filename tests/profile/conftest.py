import os
from pathlib import Path

import pytest
from profiling import compile_c


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Recording copies binaries into the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("caches")))
        patch.setenv("GOCACHE", os.environ.get("GOCACHE", str(Path.home() / ".cache/go-build")))
        yield


@pytest.fixture(scope="session")
def subject(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("subject") / "subject", "subject.c")
