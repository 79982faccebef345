foreach(topic sweeps files limits processes soak)
  unspool_script_test(faults_${topic} test_${topic}.py)
endforeach()

unspool_test_program(sweep sweep.c allocator.c walks.c profiles.c)
target_link_options(sweep PRIVATE "LINKER:--wrap=calloc,--wrap=realloc,--wrap=mmap64,--wrap=munmap"
                    "LINKER:--wrap=poll")
string(COMPARE NOTEQUAL "${UNSPOOL_SANITIZE}" "" is_sanitized)
target_compile_definitions(sweep PRIVATE IS_SANITIZED=${is_sanitized})

unspool_test_program(soak soak.c)
unspool_test(faults_file file_test.c)
unspool_test(faults_walk_limits limits_test.c)

foreach(plugin traced traced_bare traced_large)
  add_library(${plugin} MODULE subjects/traced.c)
  target_compile_options(${plugin} PRIVATE -O2 -g0 -fno-sanitize=all)
  set_target_properties(${plugin} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_compile_definitions(traced_large PRIVATE FRAME=400)
target_compile_options(traced_bare PRIVATE -fno-asynchronous-unwind-tables -fno-unwind-tables)

foreach(program races signal_safety swapped_library)
  unspool_test_program(${program} ${program}.c)
  add_dependencies(${program} traced traced_bare traced_large)
endforeach()
add_test(NAME faults_races COMMAND races $<TARGET_FILE:traced> $<TARGET_FILE:traced_bare>)
add_test(NAME faults_signal_safety COMMAND signal_safety $<TARGET_FILE:traced>)
add_test(NAME faults_swapped_library
         COMMAND swapped_library $<TARGET_FILE:traced> $<TARGET_FILE:traced_large>)
unspool_may_skip(faults_swapped_library)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  unspool_test(faults_replaced_module replaced_module.c)
  set_tests_properties(faults_replaced_module PROPERTIES LABELS unsanitized)
endif()

# A sanitizer holds freed memory back, and its own code is not re-entrant.
set_tests_properties(faults_soak faults_signal_safety PROPERTIES LABELS unsanitized)
