# Builds for Windows with mingw-w64, and runs the results under Wine.
need build test windows
build test unspool_cli
export UNSPOOL_CACHE UNSPOOL_BUILD=$PWD/build-test
run_pytest tests/targets/windows "$@"
[ $# -gt 0 ] || UNSPOOL_FULL=1 run_pytest tests/formats/pe/test_images.py -k tables_of_wine
