# ./dev bench [FOLDER_OF_MINIDUMPS_AND_TRACES]: each result beside its peers, from the same run.
need build bench
build bench
built=$PWD/build-bench

. bench/workloads.sh

in_a_signal_handler() {
    BENCH_CHECK=1 LD_PRELOAD=$built/libbench_sampling.so "$@" >/dev/null
    LD_PRELOAD=$built/libbench_sampling.so "$@"
}

at_every_malloc() {
    LD_PRELOAD=$built/libbench_heap.so "$@"
}

from_stack_copies() {
    BENCH_SAMPLES=$built/samples LD_PRELOAD=$built/libbench_sampler.so "$@"
    "$built/bench/bench_captured" "$(basename "$1")" "$built/samples" ${framehop:+"$framehop"}
}

if command -v cargo >/dev/null; then
    cargo build --quiet --release --manifest-path bench/framehop/Cargo.toml --target-dir "$built/cargo"
    framehop=$built/cargo/release/libframehop_peer.so
    [ $# = 0 ] || rust_tools minidump-stackwalk
else
    echo "Skipped: framehop, which needs cargo."
fi

if command -v go >/dev/null; then
    PATH=$PATH:$UNSPOOL_CACHE/go
    command -v pprof >/dev/null || GOBIN=$UNSPOOL_CACHE/go go install github.com/google/pprof@latest
fi

{
    for work in objdump python python_with_extensions; do rounds=80 "in_$work" in_a_signal_handler; done
    for work in bash short_python python_with_extensions python perl compiler; do
        "in_$work" at_every_malloc
    done
    "$built/bench/bench_self"
    for work in perl python compiler; do "in_$work" from_stack_copies; done
    "$built/bench/bench_first" "$(ls /usr/lib/*/libLLVM*.so* | tail -n 1)"
    "$built/bench/bench_plugins" "$built/libbench_relay.so"
    "$built/bench/bench_scale"
    "$built/bench/bench_analysis" "$(gcc -print-file-name=libc.so.6)"
    python3 -B bench/dropins.py "$built"
    python3 -B bench/commands.py "$built" "$@"
    python3 -B bench/perf_report.py "$built/unspool"
    python_tools spy py-spy >&2
    python3 -B bench/python_stacks.py "$built/unspool" "$(test_python)"
    python3 -B bench/profiler.py "$built/unspool"
    if [ $# -gt 0 ] && command -v minidump-stackwalk >/dev/null; then
        find "$1" -name '*.dmp' -exec python3 -B bench/dump_fields.py "$built/unspool" {} +
    fi
    find "${1:-bench}" -name '*.etl' -o -name '*.etl.zip' | while read -r trace; do
        python_tools etl dissect.etl >&2
        python3 -B bench/etl.py "$built/unspool" "$trace"
    done
} | tee "$built/results.txt"
python3 bench/chart.py "$built/results.txt" >"$built/performance.svg"
