unspool_sources(sources base arch formats analysis space unwind inspect symbols runtimes targets profile)
if(NOT WIN32)
  list(APPEND sources targets/linux/self_registers.S)
  # The C driver assembles it, with the same target flags and no second toolchain to configure.
  set_source_files_properties(targets/linux/self_registers.S PROPERTIES LANGUAGE C
                              COMPILE_OPTIONS "-x;assembler-with-cpp")
  # Its thread entry leaves no frame only if it ends with a tail call.
  set_source_files_properties(targets/linux/signal_stack.c PROPERTIES COMPILE_OPTIONS -O2)
endif()

# The flame graph's page goes into the library as a list of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profile/flame_graph.html)
file(READ profile/flame_graph.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page "${page}")
file(CONFIGURE OUTPUT flame_graph.inc CONTENT "${page}\n")
set_source_files_properties(profile/write.c PROPERTIES INCLUDE_DIRECTORIES
                            ${CMAKE_CURRENT_BINARY_DIR})

function(unspool_object_library name)
  add_library(${name} OBJECT ${ARGN})
  unspool_strict(${name})
  target_include_directories(${name} PRIVATE . ../include)
  target_compile_definitions(${name} PRIVATE USP_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name} PRIVATE unspool_dependencies)
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  if(NOT WIN32)
    # Without a PLT nothing is bound lazily in a signal handler, however the host links the archive.
    target_compile_options(${name} PRIVATE -fno-plt -fno-semantic-interposition
                           -fasynchronous-unwind-tables -ffunction-sections -fdata-sections)
  endif()
endfunction()

# Only the files that import other libraries differ between the two libraries (base/import.h).
set(importers arch/x86/lift.c base/decoder.c base/inflate.c formats/apple/json.c profile/deflate.c
    symbols/dwarf/libdwarf_object.c symbols/finder/cabinet.c targets/perf/data_file.c)
if(NOT WIN32)
  list(APPEND importers targets/linux/early_import.c)
endif()
list(REMOVE_ITEM sources ${importers} base/import_late.c)
unspool_object_library(unspool_objects ${sources})
unspool_object_library(unspool_static_importers ${importers})
unspool_object_library(unspool_shared_importers ${importers})
target_compile_definitions(unspool_shared_importers PRIVATE USP_IS_SHARED)
unspool_object_library(unspool_late_imports base/import_late.c)

unspool_demangler_objects(demangler)
add_library(unspool SHARED $<TARGET_OBJECTS:unspool_objects>
            $<TARGET_OBJECTS:unspool_shared_importers> ${demangler})
add_library(unspool_static STATIC $<TARGET_OBJECTS:unspool_objects>
            $<TARGET_OBJECTS:unspool_static_importers> ${demangler})
add_library(unspool::unspool ALIAS unspool)
add_library(unspool::static ALIAS unspool_static)
foreach(library unspool unspool_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE unspool_dependencies)
endforeach()
set_target_properties(unspool PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

if(NOT WIN32)
  set_target_properties(unspool_static PROPERTIES OUTPUT_NAME unspool)
  # A shared library that embeds the archive keeps it to itself: the process may hold another.
  target_link_options(unspool_static INTERFACE "LINKER:--exclude-libs,libunspool.a")
  # A walk starts in the library's own frame, and musl-gcc does not ask for the index of its table.
  target_link_options(unspool PRIVATE "LINKER:--eh-frame-hdr")
  target_link_options(unspool_static INTERFACE "LINKER:--eh-frame-hdr")
  # nodelete: the fork handler and walks in flight must outlive a dlclose.
  target_link_options(unspool PRIVATE "LINKER:-z,now,-z,nodelete,-Bsymbolic,--gc-sections"
                      "LINKER:--as-needed"
                      "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/unspool.map")
else()
  include(WindowsExports)
  unspool_export_public_functions(unspool)
endif()
