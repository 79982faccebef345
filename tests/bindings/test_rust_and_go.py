"""The Rust crates and the Go package: their own checks, and their use from a git URL."""

import os
import re
import shutil

import pytest
from harness import ROOT, only_in_full, run, tool


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of one commit."""
    folder = tmp_path_factory.mktemp("repository") / "unspool.git"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for words in ("init", "-b", "main"), ("add", "-A"), ("commit", "-m", "All"):
        run(*git, *words)
    return folder


def assert_example_works(program, inbox, waiting, environment, *own_functions):
    output = run(program, inbox / "crash.dmp", inbox / "symbols", waiting, env=environment).stdout
    stacks = dict(re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", output, re.M))
    assert re.search("store.*parse.*dispatch.*main.*complete", stacks["dump"], re.S | re.I)
    assert re.search("wait_for_input.*main.*complete", stacks["process"], re.S | re.I)
    assert re.search(".*".join(own_functions), stacks["own stack"], re.S), output
    assert own_functions[0] in stacks["own stack"].splitlines()[0]
    failure = run(program, "absent", inbox, waiting, env=environment, status=1)
    assert failure.stderr.count("absent") == 1
    return stacks


def test_rust_checks(repository, installed, tmp_path):
    options = {"cwd": repository / "bindings/rust", "timeout": 300}
    options["env"] = installed | {"CARGO_TARGET_DIR": str(tmp_path), "RUSTDOCFLAGS": "-Dwarnings"}
    run(tool("cargo"), "fmt", "--all", "--check", **options)
    run(
        "cargo",
        "clippy",
        "--offline",
        "--workspace",
        "--all-targets",
        "--",
        "-Dwarnings",
        **options,
    )
    run("cargo", "doc", "--offline", "--no-deps", **options)
    assert "4 passed" in run("cargo", "test", "--offline", **options).stdout


@pytest.mark.parametrize("is_installed", [True, pytest.param(False, marks=only_in_full)])
def test_rust_from_git(is_installed, repository, installed, inbox, waiting, tmp_path):
    (tmp_path / "src").mkdir()
    shutil.copy(ROOT / "bindings/rust/examples/stacks.rs", tmp_path / "src/main.rs")
    (tmp_path / "Cargo.toml").write_text(
        '[package]\nname = "client"\nversion = "0.1.0"\nedition = "2021"\n'
        f'[dependencies]\nunspool = {{ git = "{repository.as_uri()}" }}\n'
    )
    environment = (installed if is_installed else os.environ) | {
        "CARGO_HOME": str(tmp_path / "home")
    }
    run(tool("cargo"), "build", "--release", cwd=tmp_path, env=environment, timeout=590)
    program = tmp_path / "target/release/client"
    stacks = assert_example_works(program, inbox, waiting, None, "client::run", "::main", "_start")
    assert re.search("StackCopy.*capture.*client::run.*_start.*Complete", stacks["copy"], re.S)


@pytest.fixture(scope="module")
def for_go(installed, prefix):
    # Go caches what pkg-config said in an earlier run, unless the flags differ.
    return installed | {"CGO_LDFLAGS": f"-L{prefix}/lib", "GOFLAGS": "-buildvcs=false"}


def test_go_checks(for_go):
    options = {"cwd": ROOT / "bindings/go", "env": for_go, "timeout": 300}
    assert not run(tool("gofmt"), "-l", ".", **options).stdout
    run("go", "vet", "./...", **options)
    run("go", "test", "-count=1", ".", **options)


def test_go_from_git(repository, for_go, inbox, waiting, tmp_path):
    """git is told to read the made-up host's name as the repository's folder."""
    shutil.copy(ROOT / "bindings/go/example/main.go", tmp_path)
    environment = for_go | {
        "GOPRIVATE": "example.invalid",
        "GOMODCACHE": str(tmp_path / "_modules"),
        "GOFLAGS": "-buildvcs=false -modcacherw",
        "GIT_ALLOW_PROTOCOL": "file:https",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{repository.parent.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://example.invalid/",
    }
    source = "unspool=example.invalid/unspool.git/bindings/go@main"
    for words in ("mod", "init", "client"), ("mod", "edit", "-replace", source), ("mod", "tidy"):
        run(tool("go"), *words, cwd=tmp_path, env=environment)
    run("go", "build", cwd=tmp_path, env=environment, timeout=300)
    functions = "main.show", "main.run", "main.main", "runtime.goexit"
    assert_example_works(tmp_path / "client", inbox, waiting, environment, *functions)
