# docs/embedding.md leads through these. Each needs only the public headers and the library.

function(unspool_example name)
  add_executable(example_${name} ${name}.c)
  unspool_strict(example_${name})
  target_link_libraries(example_${name} PRIVATE unspool::unspool ${ARGN})
endfunction()

if(WIN32)
  unspool_example(suspend_sampler_windows)
  return()
endif()

unspool_example(sigprof)
unspool_example(crash_handler)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  unspool_example(jit_handoff)
endif()

check_function_exists(__libc_malloc UNSPOOL_HAS_LIBC_MALLOC)
if(UNSPOOL_HAS_LIBC_MALLOC)
  add_library(example_heap_profiler SHARED heap_profiler.c)
  unspool_strict(example_heap_profiler)
  target_link_libraries(example_heap_profiler PRIVATE unspool::unspool Threads::Threads)
endif()
