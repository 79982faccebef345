set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# An archive, so that each harness takes only the parts that it uses.
add_library(fuzz_support STATIC support/details.c support/files.c support/images.c support/mutate.c
            support/walks.c)
target_include_directories(fuzz_support PUBLIC . ../src)
target_link_libraries(fuzz_support PUBLIC unspool_static unspool_dependencies)

foreach(name binary code dump dwarf pieces runtime samples symbol_file text trace walk)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer "LINKER:--undefined=serve_file"
                      "LINKER:--wrap=fopen64,--wrap=usp_file_identify")
  list(APPEND harnesses fuzz_${name})
endforeach()
target_link_options(fuzz_dwarf PRIVATE "LINKER:--wrap=usp_section_content")
add_custom_target(fuzzers DEPENDS ${harnesses})

# Tracing comparisons finds the magic numbers of formats. Elsewhere it only doubles the time.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE untraced *.c ${src}/arch/*.c ${src}/base/*.c ${src}/profile/*.c
     ${src}/analysis/*.c ${src}/space/*.c ${src}/unwind/*.c ${src}/inspect/*.c)
if(CMAKE_C_FLAGS MATCHES fuzzer-no-link)
  set_property(SOURCE ${untraced} DIRECTORY . ../src APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize-coverage=trace-cmp)
endif()
