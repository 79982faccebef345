# The in-process tests under qemu-user as 32-bit ARM and RISC-V. A process walks itself with musl and
# with glibc 2.17. Then SFrame 2 and 3, as newer binutils write them.
command -v micromamba >/dev/null || skip_stage "micromamba is not installed."
need build test cross

# test_portable FOLDER COMPILER_AND_FLAGS [EMULATOR]
test_portable() {
    cmake --build "$1" --target libunspool.so
    $2 -O2 -pthread -Iinclude tests/targets/hosts/portable.c "$1/libunspool.so" \
        -Wl,-rpath,"$PWD/$1" -o "$1/portable"
    timeout 120 ${3:-} "$1/portable" | sed "s/.*/$1: & samples are complete/"
}

# test_emulated CPU TRIPLET
test_emulated() {
    # Libraries go by their real paths, since qemu does not apply -L to statx. A large stack keeps
    # other mappings as far from it as a kernel would.
    local emulator="qemu-$1 -L /usr/$2 -E LD_LIBRARY_PATH=/usr/$2/lib -s 256M"
    configure_bare "build-$1" -O1 --toolchain "cmake/linux-$1.cmake"
    test_portable "build-$1" "$2-gcc" "$emulator"
    test_self "build-$1" "$2-gcc -fasynchronous-unwind-tables" "$emulator"
}

# musl has no tables, so its frames take capstone.
test_musl() {
    mkdir -p build-musl
    musl-gcc -shared -fPIC tests/targets/hosts/fortified.c -o build-musl/libcapstone.so \
        -Wl,--whole-archive /usr/lib/x86_64-linux-gnu/libcapstone.a -Wl,--no-whole-archive
    CC=musl-gcc configure_bare build-musl -O0 -DUNSPOOL_WITH_CAPSTONE=ON \
        -DCAPSTONE_LIBRARY="$PWD/build-musl/libcapstone.so" \
        -DCMAKE_C_FLAGS="-idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include"
    test_portable build-musl musl-gcc
}

test_old_glibc() {
    local old=$UNSPOOL_CACHE/glibc-2.17
    local root=$old/x86_64-conda-linux-gnu/sysroot
    [ -d "$root" ] || micromamba create -yq -p "$old" -c conda-forge sysroot_linux-64=2.17
    cp --remove-destination /usr/include/linux/perf_event.h "$root/usr/include/linux/"
    local flags="--sysroot=$root -B$root/usr/lib64 -L$root/lib64 -L$root/usr/lib64"
    local loader=-Wl,--dynamic-linker=$root/lib64/ld-linux-x86-64.so.2,--disable-new-dtags
    configure_bare build-glibc217 -O0 -DCMAKE_C_FLAGS="$flags"
    test_portable build-glibc217 "gcc $flags $loader,-rpath,$root/lib64"
}

test_newer_sframe() {
    local version prefix tool folders=()
    for version in 2.45.1 2.46.1; do
        prefix=$UNSPOOL_CACHE/binutils-$version
        [ -d "$prefix/bin" ] || micromamba create -yq -p "$prefix" -c conda-forge --no-deps \
            "binutils_impl_linux-64=$version" "ld_impl_linux-64=$version" zstd
        mkdir -p "$prefix/tools"
        for tool in as ld; do ln -sf "../bin/x86_64-conda-linux-gnu-$tool" "$prefix/tools/$tool"; done
        folders+=("$prefix/tools")
    done
    build test libunspool.so unspool_cli
    UNSPOOL_BUILD=$PWD/build-test UNSPOOL_BINUTILS=${folders[*]} run_pytest tests/formats/sframe -k "not arm64"
}

# The tests use one core each, so these go side by side.
jobs=()
beside() {
    ("$@" 2>&1 | sed '/^\[[0-9]*\/[0-9]*\] /d') &
    jobs+=($!)
}
test_native() {
    test_musl
    test_old_glibc
    test_newer_sframe
}
beside test_emulated arm arm-linux-gnueabihf
beside test_emulated riscv64 riscv64-linux-gnu
beside test_native
status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status
