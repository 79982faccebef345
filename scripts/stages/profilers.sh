# Profiles python3, perl, Node.js, Java and LLVM's JIT, and opens the results in pprof, Chromium
# and the Firefox Profiler.
need build test profilers
command -v npm >/dev/null || need node
command -v javac >/dev/null || need java
command -v go >/dev/null || need go
firefox=$UNSPOOL_CACHE/firefox-profiler
[ -d "$firefox" ] || npm install --silent --prefix "$firefox" @firefox-devtools/profiler-cli@0.10.0
PATH=$PATH:$firefox/node_modules/.bin
build test unspool_cli
export UNSPOOL_BUILD=$PWD/build-test
run_pytest -rsP tests/profile/test_runtimes.py "$@"
