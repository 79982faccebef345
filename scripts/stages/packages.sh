# The Python, Rust and Go packages and each way of installing, tested from outside the checkout; and the ABI.
#   --full     also install from the sdist and from a git URL, and walk 10,000 dumps of 100 builds
#   --update   record the ABI, and rewrite the manual page and the Rust declarations
# Other arguments go to pytest.
need build test packages
command -v go >/dev/null || need go
command -v cargo >/dev/null || need cargo
python_tools packages build==1.* 'scikit-build-core>=0.11' cffi setuptools auditwheel patchelf \
    pytest pytest-timeout pandas distributed tqdm mypy==1.18.2 types-cffi types-tqdm

# One build serves the wheel, the installed tree and the .deb.
export UNSPOOL_PACKAGES=$PWD/build-packages
if command -v ccache >/dev/null; then export CMAKE_C_COMPILER_LAUNCHER=ccache; fi
out=$UNSPOOL_PACKAGES
rm -rf "$out"/{wheel,repaired,site}
pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation --wheel-dir "$out/wheel" \
    --config-settings build-dir="$out/cmake" .
cmake -S . -B "$out/cmake" --log-level WARNING -DUNSPOOL_INSTALL=ON -DUNSPOOL_BUILD_PYTHON=OFF \
    -DCMAKE_INSTALL_PREFIX=/usr/local -DCMAKE_INSTALL_LIBDIR:PATH=lib >/dev/null
cmake --build "$out/cmake" >/dev/null

libraries=("$out"/cmake/libunspool{,-fetch}.so)
if [ "${1:-}" = --update ]; then
    python scripts/abi.py --update "${libraries[@]}"
    python scripts/manual.py "$out/cmake/unspool" >docs/unspool.1
    python -B scripts/rust_declarations.py >bindings/rust/sys/src/declarations.rs
    exit
fi
python scripts/abi.py "${libraries[@]}"
python -B scripts/rust_declarations.py | diff bindings/rust/sys/src/declarations.rs -
(cd bindings/python && mypy --strict --no-error-summary unspool ./*.py)

auditwheel repair --wheel-dir "$out/repaired" "$out"/wheel/*.whl 2>"$out/auditwheel.log" ||
    { cat "$out/auditwheel.log" >&2; exit 1; }
pip install --quiet --disable-pip-version-check --no-deps --target "$out/site" "$out"/repaired/*.whl
if [ "${1:-}" = --full ]; then
    export UNSPOOL_FULL=1
    shift
fi
PYTHONPATH=$out/site python -B -m pytest -q -rs -p no:cacheprovider --timeout 600 tests/bindings "$@"
