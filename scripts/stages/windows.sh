# Builds for Windows with mingw-w64, and runs the results under Wine.
need build test windows
build test unspool_cli
export UNSPOOL_CACHE UNSPOOL_BUILD=$PWD/build-test
run_pytest tests/targets/windows "$@"
