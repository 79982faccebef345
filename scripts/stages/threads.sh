# The tests that share objects among threads, built by clang under ThreadSanitizer.
need build test sanitize
programs=(races walk profile_backlog profile_runtime profile_stack_table symbols_api analysis_first_use)
build threads "${programs[@]}"
ctest --preset threads -j "$(nproc)" -R "^(faults_)?($(IFS='|'; echo "${programs[*]}"))\$"
