# The in-process tests as 32-bit x86, and under qemu-user as arm64, with and without branch
# protection.
need build test cross
# Only the 32-bit build has capstone. The arm64 lifter does without.
bare=(-G Ninja --log-level WARNING -DUNSPOOL_WERROR=ON -DCMAKE_BUILD_TYPE=MinSizeRel
    -DCMAKE_C_FLAGS_MINSIZEREL=-O2)
for library in ZLIB ZSTD LIBDWARF LZMA LIBARCHIVE JSON_C MSPACK CURL LLVM_DEMANGLE CXXABI; do
    bare+=("-DUNSPOOL_WITH_$library=OFF")
done

# test_build FOLDER COMPILER_AND_FLAGS [EMULATOR]
test_build() {
    cmake --build "$1" --target libunspool.so
    UNSPOOL_BUILD=$PWD/$1 UNSPOOL_CC=$2 UNSPOOL_RUNNER=${3:-} run_pytest tests/targets/self
}

flags="-m32 -idirafter /usr/include/x86_64-linux-gnu"
cmake -B build-x86 "${bare[@]}" -DCMAKE_C_FLAGS="$flags" \
    -DCAPSTONE_LIBRARY=/usr/lib/i386-linux-gnu/libcapstone.so.4 >/dev/null
test_build build-x86 "gcc $flags"

# qemu's own algorithm for authentication codes is many times quicker than the architecture's.
emulator="qemu-aarch64 -cpu max,pauth-impdef=on -L /usr/aarch64-linux-gnu"
for protection in none standard; do
    flags=-mbranch-protection=$protection
    cmake -B build-arm64-$protection "${bare[@]}" --toolchain cmake/linux-arm64.cmake \
        -DUNSPOOL_WITH_CAPSTONE=OFF -DCMAKE_C_FLAGS=$flags >/dev/null
    test_build build-arm64-$protection "aarch64-linux-gnu-gcc $flags" "$emulator"
done
