# ./dev bench [FOLDER_OF_MINIDUMPS]: each result beside its peers, from the same run.
need build bench
build bench
built=$PWD/build-bench

# in_each_program FUNCTION: calls it with the command lines of some real work.
in_each_program() {
    echo '#include <regex>
          bool f(const char *s) { return std::regex_match(s, std::regex("a+")); }' >"$built/work.cpp"
    "$1" perl -e 'for (1..6) { my %h = map { ("k$_" => [$_]) } 1..50000; @k = sort keys %h }'
    PYTHONMALLOC=malloc "$1" /usr/bin/python3 -c \
        'import ast, argparse; [ast.dump(ast.parse(open(argparse.__file__).read())) for _ in range(6)]'
    g++ -E "$built/work.cpp" -o "$built/work.ii"
    "$1" "$(g++ -print-prog-name=cc1plus)" -quiet -fpreprocessed "$built/work.ii" -o /dev/null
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

{
    "$built/bench/bench_self"
    in_each_program at_every_malloc
    in_each_program from_stack_copies
    "$built/bench/bench_first" "$(ls /usr/lib/*/libLLVM*.so* | tail -n 1)"
    "$built/bench/bench_scale"
    "$built/bench/bench_analysis" "$(gcc -print-file-name=libc.so.6)"
    python3 -B bench/commands.py "$built" "$@"
    python3 -B bench/perf_report.py "$built/unspool"
} | tee "$built/results.txt"
python3 bench/chart.py "$built/results.txt" >"$built/performance.svg"
