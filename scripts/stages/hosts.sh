# A process walks itself under qemu-user as 32-bit ARM and RISC-V, and natively with musl and with
# glibc 2.17. Then SFrame 2 and 3, as newer binutils write them.
command -v micromamba >/dev/null || skip_stage "micromamba is not installed."
need build test cross
bare=(-G Ninja --log-level WARNING -DUNSPOOL_WERROR=ON -DCMAKE_BUILD_TYPE=MinSizeRel
    -DCMAKE_C_FLAGS_MINSIZEREL=-O1)
for library in CAPSTONE ZLIB ZSTD LIBDWARF LZMA LIBARCHIVE JSON_C MSPACK CURL LLVM_DEMANGLE CXXABI; do
    bare+=("-DUNSPOOL_WITH_$library=OFF")
done

# test_host NAME COMPILER_AND_FLAGS EMULATOR [CMAKE_OPTION...]
test_host() {
    local folder=$PWD/build-$1 compiler=$2 emulator=$3
    heading "$1"
    shift 3
    cmake -B "$folder" "${bare[@]}" "$@" >/dev/null
    cmake --build "$folder" --target libunspool.so >/dev/null
    $compiler -O2 -pthread -Iinclude tests/targets/hosts/portable.c "$folder/libunspool.so" \
        -Wl,-rpath,"$folder" -o "$folder/portable"
    timeout 120 $emulator "$folder/portable"
}

for pair in arm:arm-linux-gnueabihf riscv64:riscv64-linux-gnu; do
    cpu=${pair%:*} triplet=${pair#*:}
    test_host "$cpu" "$triplet-gcc" "qemu-$cpu -L /usr/$triplet" --toolchain "cmake/linux-$cpu.cmake"
done

CC=musl-gcc test_host musl musl-gcc "" \
    -DCMAKE_C_FLAGS="-idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include"

old=$UNSPOOL_CACHE/glibc-2.17
root=$old/x86_64-conda-linux-gnu/sysroot
[ -d "$root" ] || micromamba create -yq -p "$old" -c conda-forge sysroot_linux-64=2.17
cp --remove-destination /usr/include/linux/perf_event.h "$root/usr/include/linux/"
flags="--sysroot=$root -B$root/usr/lib64 -L$root/lib64 -L$root/usr/lib64"
loader=-Wl,--dynamic-linker=$root/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,$root/lib64
test_host glibc217 "gcc $flags $loader" "" -DCMAKE_C_FLAGS="$flags"

folders=()
for version in 2.45.1 2.46.1; do
    prefix=$UNSPOOL_CACHE/binutils-$version
    [ -d "$prefix/bin" ] || micromamba create -yq -p "$prefix" -c conda-forge --no-deps \
        "binutils_impl_linux-64=$version" "ld_impl_linux-64=$version" zstd
    mkdir -p "$prefix/tools"
    for tool in as ld; do ln -sf "../bin/x86_64-conda-linux-gnu-$tool" "$prefix/tools/$tool"; done
    folders+=("$prefix/tools")
done
build test unspool unspool_cli
UNSPOOL_BUILD=$PWD/build-test UNSPOOL_BINUTILS=${folders[*]} run_pytest tests/formats/sframe
