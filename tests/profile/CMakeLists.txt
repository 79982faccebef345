unspool_test(profile_stack_table stack_table_test.c)
unspool_test(profile_backlog backlog_test.c)
unspool_test(profile_names names_test.c)
unspool_test(profile_api profile_test.c)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  unspool_test(profile_runtime runtime_test.c)
endif()

# test_runtimes.py runs in the stage "profilers".
foreach(topic record waiting perf_data examples heap reports lasting)
  unspool_script_test(profile_${topic} test_${topic}.py)
endforeach()
# These replace malloc or the handler of SIGSEGV, as the sanitizers do.
set_tests_properties(profile_examples profile_heap PROPERTIES LABELS unsanitized)
