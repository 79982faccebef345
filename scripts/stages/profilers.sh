# Profiles python3, perl, Node.js, Java and LLVM's JIT, and opens the results in pprof and Chromium.
need build test profilers
command -v node >/dev/null || need node
command -v javac >/dev/null || need java
command -v go >/dev/null || need go
build test unspool_cli
export UNSPOOL_BUILD=$PWD/build-test
run_pytest -rsP tests/profile/test_runtimes.py "$@"
