# The in-process tests as 32-bit x86, and under qemu-user as arm64, with and without branch
# protection.
need build test cross

# Only the 32-bit build has capstone. The arm64 lifter does without.
flags="-m32 -idirafter /usr/include/x86_64-linux-gnu"
configure_bare build-x86 -O2 -DCMAKE_C_FLAGS="$flags" -DUNSPOOL_WITH_CAPSTONE=ON \
    -DCAPSTONE_LIBRARY=/usr/lib/i386-linux-gnu/libcapstone.so.4
test_self build-x86 "gcc $flags"

# qemu's own algorithm for authentication codes is many times quicker than the architecture's.
emulator="qemu-aarch64 -cpu max,pauth-impdef=on -L /usr/aarch64-linux-gnu"
for protection in none standard; do
    configure_arm64 $protection
    test_self build-arm64-$protection "aarch64-linux-gnu-gcc -mbranch-protection=$protection" "$emulator"
done
