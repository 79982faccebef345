import pytest
from profiling import compile_c


@pytest.fixture(scope="session")
def subject(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("subject") / "subject", "subject.c")
