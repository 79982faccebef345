# Walks CPython 3.9 to 3.14, Go, LuaJIT, Node.js and Java, against what each says of itself.
#   --dotnet   also .NET, whose SDK takes 700 MB
# Other arguments go to pytest.
need build test runtimes
command -v node >/dev/null || need node
command -v javac >/dev/null || need java
command -v go >/dev/null || need go

# from_conda FOLDER PACKAGE: installs it under the cache, unless it is there.
from_conda() {
    [ -d "$UNSPOOL_CACHE/$1/conda-meta" ] || { command -v micromamba >/dev/null &&
        micromamba create -qy -p "$UNSPOOL_CACHE/$1" -c conda-forge "$2" >&2; }
}

find_python() {
    local path
    for path in "/usr/bin/python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python3; do
        [ ! -x "$path" ] || { echo "$path"; return; }
    done
    from_conda "python$1" "python=$1" && echo "$UNSPOOL_CACHE/python$1/bin/python3"
}

export UNSPOOL_PYTHONS= UNSPOOL_OLD_PYTHON UNSPOOL_BUILD=$PWD/build-test
for version in 3.8 3.9 3.10 3.11 3.12 3.13 3.14; do
    python=$(find_python $version) || skip_stage "Python $version, which pyenv or micromamba installs"
    if [ $version = 3.8 ]; then UNSPOOL_OLD_PYTHON=$python; else UNSPOOL_PYTHONS+=" $python"; fi
done
if [ "${1:-}" = --dotnet ]; then
    shift
    from_conda dotnet dotnet-sdk || skip_stage ".NET, which micromamba installs"
    export UNSPOOL_DOTNET=$UNSPOOL_CACHE/dotnet/lib/dotnet/dotnet
fi
python_tools pystack pystack
build test unspool_cli

# Compiling Go's runtime for other systems takes longer than the tests of Python, which use one CPU.
compile_go() { env "${@:2}" nice -n 19 go build -o /dev/null "tests/runtimes/programs/$1"; }
{
    compile_go busy.go GOOS=windows GOARCH=amd64
    compile_go busy.go GOOS=darwin GOARCH=arm64
    compile_go trap.go GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc
} &
trap wait EXIT
run_pytest -rsP tests/runtimes/test_{python,jits,go}.py "$@"
