# The sweeps that the default tests leave out: lasting failures, those inside other libraries, real
# caps on memory, the corpus, and live sampling on perf events.
need build test
build test sweep unspool_cli
UNSPOOL_BUILD=$PWD/build-test UNSPOOL_FULL=1 run_pytest \
    tests/faults -k 'lasting or libraries or every_cap or corpus or perf_events' "$@"
