# Replays the seeds and every earlier finding, then fuzzes each harness briefly. A count of runs, a
# fixed seed and no hints from comparisons, which see addresses, make every run the same.
. fuzz/common.sh
need build test sanitize
build fuzz fuzzers
make_seeds build-fuzz/brief
for name in $harnesses; do
    echo "$name"
    fuzz "$name" -runs=2000 -seed=1 -use_cmp=0 -use_memmem=0 -reload=0 "build-fuzz/brief/$name" \
        2>build-fuzz/brief.log || { cat build-fuzz/brief.log; exit 1; }
done
