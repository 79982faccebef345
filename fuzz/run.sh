# ./dev fuzz [SECONDS [HARNESS...]]: fuzzes under ASan and UBSan, 60 seconds each by default. What
# it learns is kept in build-fuzz/corpus for the next run.
. fuzz/common.sh
need build test sanitize
build fuzz fuzzers
make_seeds build-fuzz/seeds

seconds=${1:-60}
shift || true
for name in ${*:-$harnesses}; do
    heading "$name"
    mkdir -p "build-fuzz/corpus/$name"
    fuzz "$name" -max_total_time="$seconds" -print_final_stats=1 build-fuzz/{corpus,seeds}/"$name"
done
