# ./dev coverage: the lines of src/formats and src/unwind that the tests and the fuzz seeds reach.
# ./dev coverage --corpus: the lines of its own subject that each harness reaches, after ./dev fuzz.
. fuzz/common.sh
need build test sanitize
build coverage
out=build-coverage
make_seeds $out/seeds

# replay HARNESS FOLDER...
replay() {
    find "${@:2}" -type f -print0 | xargs -0 "$out/fuzz/fuzz_$1" 2>$out/replay.log ||
        { tail -n 30 $out/replay.log; exit 1; }
}

# report NAME SOURCE...: writes NAME.txt, with a count for each line, and prints the total.
report() {
    local name=$1 options=("$out/libunspool.so" -instr-profile="$out/$1.profdata" "${@:2}")
    llvm-profdata-16 merge -sparse $out/counts/* -o "$out/$name.profdata"
    llvm-cov-16 show "${options[@]}" >"$out/$name.txt"
    llvm-cov-16 report "${options[@]}" |
        awk -v name="$name" '$1 == "TOTAL" { print name ": " $10 " of " $8 " lines" }'
}

declare -A subjects=(
    [binary]="formats/{elf,macho,image*.c,dwarf/{cfi,entry}.c,pe/{pe,symbols}.c} symbols/table*.c"
    [code]="analysis arch/{x86/{lift,length}.c,arm64/lift.c}"
    [dump]="formats/minidump targets/{minidump,core.c,dump.c,elf_modules.c,regions.c}"
    [dwarf]="symbols/{dwarf,tail_calls.c}"
    [pieces]="symbols/{demangle,finder/cabinet.c} targets/jit/{gdb,perf_files,place}.c"
    [samples]="targets/perf profile/{buffer,call_tree,pprof,profile,read,record*,summary,write}.c"
    [symbol_file]="formats/{breakpad,pdb,postfix} symbols/reader_*.c"
    [walk]="formats/{dwarf/{program,expression}.c,pe/{pdata_*,function_table*}.c,macho/compact.c}
            unwind"
)

if [ "${1:-}" = --corpus ]; then
    for name in $harnesses; do
        rm -rf $out/counts
        replay "$name" "$out/seeds/$name" "build-fuzz/corpus/$name/"
        report "$name" $(cd src && eval realpath ${subjects[$name]})
    done
    exit
fi
rm -rf $out/counts
ctest --preset coverage -j "$(nproc)" --label-exclude unsanitized
for name in $harnesses; do replay "$name" "$out/seeds/$name"; done
for folder in formats unwind; do report $folder src/$folder; done | tee $out/totals
echo "Each line's count is in $out/formats.txt and $out/unwind.txt."
awk '$2 + 0 < 90 { print $1 " is under 90%"; exit 1 }' $out/totals
