# The tests of DWARF and of analysis again, with conda-forge's libdwarf 2 and capstone 5 in place of
# the distribution's. Then ARM64EC, which takes its newer clang and lld.
command -v micromamba >/dev/null || skip_stage "micromamba is not installed."
need build test
prefix=$UNSPOOL_CACHE/newer
[ -e "$prefix/include/capstone/capstone.h" ] ||
    micromamba create -yq -p "$prefix" -c conda-forge 'libdwarf-dev>=2' 'libcapstone>=5'
cmake --preset test -B build-newer --log-level ERROR -DCMAKE_C_FLAGS_RELWITHDEBINFO=-O1 \
    -DUNSPOOL_WITH_LIBDWARF=ON -DLIBDWARF_INCLUDE_DIR="$prefix/include" \
    -DLIBDWARF_LIBRARY="$prefix/lib/libdwarf.so" -DCAPSTONE_INCLUDE_DIR="$prefix/include" \
    -DCAPSTONE_LIBRARY="$prefix/lib/libcapstone.so"
cmake --build build-newer --target unspool_cli libunspool.so
ctest --test-dir build-newer -j "$(nproc)" --output-on-failure -R '^(symbols_(dwarf|stacks)|analysis)$'

llvm=$UNSPOOL_CACHE/llvm-21
[ -e "$llvm/bin/lld-link" ] || micromamba create -yq -p "$llvm" -c conda-forge clang=21 lld=21
UNSPOOL_BUILD=$PWD/build-newer UNSPOOL_LLVM=$llvm/bin run_pytest tests/formats/pe/test_arm64ec.py
