# ./dev fuzz [SECONDS [HARNESS...]]: fuzzes under ASan and UBSan, 60 seconds each by default. The
# seeds are built from our own sources; the corpus and any findings are kept in build-fuzz.
need build test sanitize
build fuzz fuzz_dump fuzz_image fuzz_walk
corpus=build-fuzz/corpus
mkdir -p $corpus/{dump,image,walk}

seed=(-O2 -fPIC -shared -nostdlib -fasynchronous-unwind-tables fuzz/seed.c)
for cpu in x86_64 i686 aarch64; do
    clang-16 --target=$cpu-linux-gnu "${seed[@]}" -fuse-ld=lld -o $corpus/image/$cpu.so
    clang-16 --target=$cpu-pc-windows-msvc -O2 -c fuzz/seed.c -o build-fuzz/seed.obj
    lld-link-16 /dll /noentry /export:entry build-fuzz/seed.obj /out:build-fuzz/seed.dll >/dev/null
    cp build-fuzz/seed.dll $corpus/image/$cpu.dll
done
for cpu in x86_64 arm64; do
    clang-16 --target=$cpu-apple-macos11 "${seed[@]}" -fno-stack-protector -fuse-ld=lld \
        -o $corpus/image/$cpu.dylib
done
python3 fuzz/seed_core.py $corpus/image/x86_64.so >$corpus/dump/core

seconds=${1:-60}
shift || true
for name in ${*:-dump image walk}; do
    heading "$name"
    build-fuzz/fuzz/fuzz_$name -max_total_time="$seconds" -timeout=10 -verbosity=0 -print_funcs=0 \
        -print_final_stats=1 -artifact_prefix=build-fuzz/ "$corpus/$name"
done
