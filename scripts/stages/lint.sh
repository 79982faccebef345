# Formatters, linters, type checks, the direction of includes and the manual's links. With --fix,
# formats instead.
need build test lint bench
python_tools lint ruff==0.14.0 mypy==1.18.2

tracked() { git ls-files --cached --others --exclude-standard "$@"; }

if [ "${1:-}" = --fix ]; then
    tracked '*.c' '*.h' '*.cpp' | xargs clang-format-16 -i
    ruff format --quiet .
    ruff check --quiet --fix .
    exit
fi
tracked '*.c' '*.h' '*.cpp' | xargs clang-format-16 --dry-run --Werror
ruff check --quiet .
ruff format --quiet --check .
tracked '*.py' | grep -v -e ^tests/ -e ^bindings/ |
    MYPYPATH=tests/support xargs mypy --strict --no-error-summary
python3 scripts/check_includes.py
python3 scripts/check_links.py

cmake --preset test -B build-lint -DUNSPOOL_BUILD_BENCH=ON -DUNSPOOL_BUILD_FUZZ=ON \
    --log-level WARNING >/dev/null
python3 scripts/compiled_files.py build-lint |
    xargs -P "$(nproc)" -n 8 clang-tidy-16 -p build-lint --quiet 2> >(grep -v ' generated\.$' >&2)

# These are built only when a set is made, each for its own system.
tidy_for() { clang-tidy-16 --quiet "${@:2}" -- --target="$1" 2> >(grep -v ' generated\.$' >&2); }
tidy_for x86_64-linux-gnu accuracy/programs/{core,step}.c
tidy_for aarch64-linux-gnu accuracy/programs/*_linux.c
tidy_for x86_64-w64-mingw32 accuracy/programs/*_windows.c
