# Functions for ./dev and its stages, which all run from the project's root.

# Tools and cross-built libraries are kept here, outside the checkout.
UNSPOOL_CACHE=${UNSPOOL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/unspool-dev}

heading() {
    printf '\n== %s\n' "$*"
}

# Ends a stage that cannot run here. CI sets UNSPOOL_NO_SKIPS, which makes that a failure.
skip_stage() {
    echo "Skipped: $*"
    [ -z "${UNSPOOL_NO_SKIPS:-}" ] || exit 1
    exit 0
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

is_installed() {
    dpkg-query -W -f '${Status}\n' "$1" 2>/dev/null | grep -q 'ok installed'
}

# The first of a|b that the distribution has, or else the last.
preferred() {
    local name
    for name in ${1//|/ }; do
        apt-cache show "$name" 2>/dev/null | grep -c ^Package >/dev/null && break
    done
    echo "$name"
}

# Without lists, apt knows only what is installed.
has_package_lists() {
    [ -n "$(apt-get indextargets --format '$(FILENAME)' 2>/dev/null)" ]
}

# A second choice does not do just because it is there: llvm-dev brings an llvm that is too old.
is_satisfied() {
    is_installed "${1%%|*}" || { has_package_lists && is_installed "$(preferred "$1")"; }
}

# need GROUP...: installs what is missing of these groups of scripts/packages.txt.
need() {
    local group entry missing=() chosen=()
    for group; do
        for entry in $(sed -n "s/^$group://p" scripts/packages.txt); do
            is_satisfied "$entry" || missing+=("$entry")
        done
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu; going on as if these were installed: ${missing[*]}" >&2
        return 0
    fi
    for entry in "${missing[@]}"; do
        if [[ $entry == *:* ]]; then as_root dpkg --add-architecture "${entry##*:}"; fi
    done
    as_root apt-get update -qq
    for entry in "${missing[@]}"; do chosen+=("$(preferred "$entry")"); done
    heading "installing ${chosen[*]}"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -yqq --no-install-recommends "${chosen[@]}" >/dev/null
}

# The tests' modules are installed for the distribution's Python, which pyenv or conda may hide.
test_python() {
    if is_installed python3-pytest; then echo /usr/bin/python3; else command -v python3; fi
}

run_pytest() {
    "$(test_python)" -B -m pytest -q -rs -p no:cacheprovider "$@"
}

# build PRESET [TARGET...]
build() {
    local preset=$1
    shift
    cmake --preset "$preset" --log-level WARNING --no-warn-unused-cli \
        -DPython3_EXECUTABLE="$(test_python)" >/dev/null
    cmake --build --preset "$preset" ${1:+--target "$@"}
}

# configure_bare FOLDER OPTIMISATION [CMAKE_OPTION...]: a build that takes no other library.
configure_bare() {
    local folder=$1 optimisation=$2 library without=()
    shift 2
    for library in CAPSTONE ZLIB ZSTD LIBDWARF LZMA LIBARCHIVE JSON_C MSPACK CURL LLVM_DEMANGLE CXXABI; do
        without+=("-DUNSPOOL_WITH_$library=OFF")
    done
    cmake -B "$folder" -G Ninja --log-level WARNING -DUNSPOOL_WERROR=ON -DCMAKE_BUILD_TYPE=MinSizeRel \
        -DCMAKE_C_FLAGS_MINSIZEREL="$optimisation" "${without[@]}" "$@" >/dev/null
}

# configure_arm64 PROTECTION: the folder build-arm64-PROTECTION, for that -mbranch-protection.
configure_arm64() {
    configure_bare "build-arm64-$1" -O2 --toolchain cmake/linux-arm64.cmake \
        -DCMAKE_C_FLAGS="-mbranch-protection=$1"
}

# test_self FOLDER COMPILER_AND_FLAGS [EMULATOR]: the in-process tests on a configured build.
test_self() {
    cmake --build "$1" --target libunspool.so
    UNSPOOL_BUILD=$PWD/$1 UNSPOOL_CC=$2 UNSPOOL_RUNNER=${3:-} run_pytest tests/targets/self
}

# python_tools NAME REQUIREMENT...: puts a virtual environment with these packages on the PATH.
python_tools() {
    local home=$UNSPOOL_CACHE/python-$1
    shift
    if [ "$(cat "$home/requirements" 2>/dev/null)" != "$*" ]; then
        python3 -m venv --clear "$home"
        "$home/bin/pip" install --quiet --disable-pip-version-check "$@"
        echo "$*" >"$home/requirements"
    fi
    PATH=$home/bin:$PATH
}

# rust_tools NAME...: puts these programs on the PATH, each built from the crate of its name.
rust_tools() {
    local name
    PATH=$PATH:$UNSPOOL_CACHE/cargo/bin
    for name; do
        command -v "$name" >/dev/null ||
            cargo install --quiet --locked --root "$UNSPOOL_CACHE/cargo" "$name"
    done
}
