"""Moments at which what a walk remembers could be out of date."""

import platform
from pathlib import Path

import pytest
from harness import BUILD, IS_SANITIZED, ROOT, only_if, run

pytestmark = only_if(not IS_SANITIZED and platform.machine() == "x86_64")
SOURCE = Path(__file__).parent / "subjects/hazards.c"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hazards")
    plugins = {"a": [16], "b": [96], "c": [48], "uncached": [32, "-DUNCACHED"]}
    for name, (size, *flags) in plugins.items():
        run(
            "gcc", "-O2", "-shared", f"-DPLUGIN={size}", *flags, SOURCE, "-o", folder / f"{name}.so"
        )
    flags = "-O1", "-fno-omit-frame-pointer", "-D_GNU_SOURCE", f"-I{ROOT}/include"
    run("gcc", *flags, SOURCE, BUILD / "libunspool.a", "-o", folder / "hazards")
    return folder


@pytest.mark.parametrize(
    "words", ["load ./a.so ./b.so ./c.so", "abandon ./uncached.so ./b.so", "fork", "coroutine"]
)
def test_walk_is_right(folder, words):
    run("./hazards", *words.split(), cwd=folder)
