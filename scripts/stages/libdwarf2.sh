# The tests of DWARF again, with conda-forge's libdwarf 2 in place of the distribution's.
if ! command -v micromamba >/dev/null; then
    echo "Skipped: micromamba is not installed."
    exit
fi
need build test
prefix=$UNSPOOL_CACHE/libdwarf2
[ -e "$prefix/include/libdwarf.h" ] ||
    micromamba create -yq -p "$prefix" -c conda-forge 'libdwarf-dev>=2'
cmake --preset test -B build-libdwarf2 --log-level ERROR -DUNSPOOL_WITH_LIBDWARF=ON \
    -DLIBDWARF_INCLUDE_DIR="$prefix/include" -DLIBDWARF_LIBRARY="$prefix/lib/libdwarf.so"
cmake --build build-libdwarf2 --target unspool_cli
ctest --test-dir build-libdwarf2 -j "$(nproc)" --output-on-failure -R '^symbols_(dwarf|stacks)$'
