# What stands in for other tools. Like the command, these see public headers only.

add_library(unspool_preload SHARED preload/backtrace.c preload/libunwind.c preload/original.c
            preload/unwind_backtrace.c)
# The entry points leave no frame only if they end with tail calls.
target_compile_options(unspool_preload PRIVATE -O2 -fno-plt)
# Its walks never block, so it does without the disassembler and decompressors (base/blocking.h).
target_link_options(unspool_preload PRIVATE "LINKER:--defsym=usp_blocking_parts=usp_backtrace"
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map")

add_library(unspool_catch SHARED catch.c)

foreach(name preload catch)
  unspool_strict(unspool_${name})
  target_link_libraries(unspool_${name} PRIVATE unspool_static)
  target_link_options(unspool_${name} PRIVATE "LINKER:-z,now,-z,nodelete,--gc-sections,--as-needed")
  set_target_properties(unspool_${name} PROPERTIES OUTPUT_NAME unspool-${name}
                        C_VISIBILITY_PRESET hidden)
endforeach()

foreach(name addr2line llvm-symbolizer)
  string(REPLACE - _ target ${name})
  add_executable(unspool_${target} symbolizers/${target}.c symbolizers/binaries.c)
  unspool_strict(unspool_${target})
  target_link_libraries(unspool_${target} PRIVATE unspool_static)
  target_link_options(unspool_${target} PRIVATE "LINKER:--gc-sections,--as-needed")
  set_target_properties(unspool_${target} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
endforeach()

if(UNSPOOL_INSTALL)
  install(TARGETS unspool_preload unspool_catch)
  install(TARGETS unspool_addr2line unspool_llvm_symbolizer
          DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/unspool)
endif()
