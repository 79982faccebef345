# What `unspool record --heap` preloads.
add_library(unspool_heap MODULE address_map.c hooks.c mappings.c session.c sites.c store.c)
unspool_strict(unspool_heap)
target_include_directories(unspool_heap PRIVATE ../src/targets/heap)
target_link_libraries(unspool_heap PRIVATE unspool ${CMAKE_DL_LIBS} pthread)
# It defines malloc, so the compiler must assume nothing of that.
target_compile_options(unspool_heap PRIVATE -fno-builtin -fno-plt -ftls-model=initial-exec
                       -fasynchronous-unwind-tables)
target_link_options(unspool_heap PRIVATE "LINKER:-z,now")
set_target_properties(unspool_heap PROPERTIES OUTPUT_NAME unspool-heap C_VISIBILITY_PRESET hidden
                      INSTALL_RPATH $ORIGIN)
if(UNSPOOL_INSTALL)
  install(TARGETS unspool_heap LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
