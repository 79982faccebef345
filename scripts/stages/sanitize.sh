# The tests again, built by clang under AddressSanitizer and UndefinedBehaviorSanitizer.
need build test sanitize
build sanitize
ctest --preset sanitize -j "$(nproc)" --label-exclude unsanitized
