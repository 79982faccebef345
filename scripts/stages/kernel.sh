# Debian's arm64 kernel under qemu-system, with pointer authentication and BTI: live processes, cores,
# recordings and perf.data of arm64 and 32-bit ARM programs.
need build test cross kernel

guest=$UNSPOOL_CACHE/arm64-guest

unpack_guest() {
    rm -rf "$guest"
    mkdir -p "$guest"/{lists,cache/archives}/partial
    # With lists of its own, apt need not add an architecture to this system.
    apt=(-qq -oAPT::Architecture{,s}=arm64 -oAPT::Sandbox::User="$(id -un)" -oDebug::NoLocking=1
        -oDir::State::lists="$guest/lists" -oDir::State::status=/dev/null -oDir::Cache="$guest/cache")
    read -r kernel programs < <(sed -n 's/^kernel-guest://p' scripts/packages.txt)
    apt-get "${apt[@]}" update
    apt-get "${apt[@]}" install -y --download-only --no-install-recommends $programs
    image=$(apt-cache "${apt[@]}" depends "$kernel" | sed -n 's/^ *Depends: //p')
    (cd "$guest/cache/archives" && apt-get "${apt[@]}" download "$image")
    mkdir "$guest/partial"
    printf '%s\0' "$guest"/cache/archives/*.deb |
        xargs -0 -P "$(nproc)" -I{} dpkg-deb --extract {} "$guest/partial"
    mv "$guest/partial" "$guest/root"
    rm -r "$guest"/{lists,cache}
}

[ -d "$guest/root" ] || unpack_guest &
unpacking=$!
build test unspool_cli
configure_arm64 standard
cmake --build build-arm64-standard --target unspool_cli >/dev/null
wait $unpacking
UNSPOOL_BUILD=$PWD/build-test UNSPOOL_GUEST_BUILD=$PWD/build-arm64-standard \
    UNSPOOL_GUEST_ROOT=$guest/root run_pytest tests/targets/kernel "$@"
