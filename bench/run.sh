# ./dev bench: each result beside its peers, from the same run.
need build bench
build bench
programs=build-bench/bench

$programs/bench_self
$programs/bench_analysis "$(gcc -print-file-name=libc.so.6)"
python3 bench/perf_report.py --unspool build-bench/unspool
