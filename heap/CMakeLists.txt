# What `unspool record --heap` preloads. It holds its own copy of the engine, since the program may
# use another release.
add_library(unspool_heap MODULE address_map.c hooks.c launchers.c lock.c mappings.c operators.c
            session.c side_stack.c sites.c store.c)
unspool_strict(unspool_heap)
target_include_directories(unspool_heap PRIVATE ../src/targets/heap)
target_link_libraries(unspool_heap PRIVATE unspool_static ${CMAKE_DL_LIBS} pthread)
# It defines malloc, so the compiler must assume nothing of that. A call that is only passed on
# leaves no frame if it is a tail call. The sanitizers follow frame pointers through the others.
target_compile_options(unspool_heap PRIVATE -O2 -fno-builtin -fno-plt -ftls-model=initial-exec
                       -fasynchronous-unwind-tables -fno-omit-frame-pointer)
# Its walks never block, so it does without the disassembler and decompressors (base/blocking.h).
target_link_options(unspool_heap PRIVATE "LINKER:-z,now,--gc-sections,--as-needed"
                    "LINKER:--defsym=usp_blocking_parts=usp_backtrace")
# operators.c takes the addresses of its own functions, and makes the page of their symbols writable.
target_link_options(unspool_heap PRIVATE "LINKER:-Bsymbolic-functions,-z,separate-code")
set_target_properties(unspool_heap PROPERTIES OUTPUT_NAME unspool-heap C_VISIBILITY_PRESET hidden)
if(UNSPOOL_INSTALL)
  install(TARGETS unspool_heap LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(SKBUILD)
  add_dependencies(unspool_cli unspool_heap)
  install(TARGETS unspool_heap LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib COMPONENT python)
endif()
