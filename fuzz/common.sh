# What ./dev fuzz, ./dev coverage and the fuzzing stage share.

harnesses=$(cd fuzz && ls -- *.c | sed 's/\.c$//')

# make_seeds FOLDER: gives each harness a folder there, with its seeds and its earlier findings.
make_seeds() {
    rm -rf "$1"
    python3 -B fuzz/seeds "$1"
    cp -r fuzz/findings/. "$1"
}

# fuzz HARNESS OPTION... FOLDER...: a finding is left in build-fuzz, under the harness's name.
fuzz() {
    local name=$1
    shift
    # The defaults that are turned off here cost more than half of the time.
    ASAN_OPTIONS=detect_stack_use_after_return=0:quarantine_size_mb=16:${ASAN_OPTIONS:-} \
        "build-fuzz/fuzz/fuzz_$name" -entropic=0 -malloc_limit_mb=256 -timeout=20 -verbosity=0 \
        -print_funcs=0 -artifact_prefix="build-fuzz/$name-" "$@"
}
