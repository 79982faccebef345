unspool_sources(sources base arch formats analysis space unwind inspect symbols targets profile)
if(NOT WIN32)
  list(APPEND sources targets/linux/self_registers.S)
  # The C driver assembles it, with the same target flags and no second toolchain to configure.
  set_source_files_properties(targets/linux/self_registers.S PROPERTIES LANGUAGE C
                              COMPILE_OPTIONS "-x;assembler-with-cpp")
endif()

# The flame graph's page goes into the library as a list of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profile/flame_graph.html)
file(READ profile/flame_graph.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page "${page}")
file(CONFIGURE OUTPUT flame_graph.inc CONTENT "${page}\n")
set_source_files_properties(profile/write.c PROPERTIES INCLUDE_DIRECTORIES
                            ${CMAKE_CURRENT_BINARY_DIR})

# Compiled once, for both libraries.
add_library(unspool_objects OBJECT ${sources})
unspool_strict(unspool_objects)
target_include_directories(unspool_objects PRIVATE . ../include)
target_compile_definitions(unspool_objects PRIVATE USP_VERSION="${PROJECT_VERSION}")
target_link_libraries(unspool_objects PRIVATE unspool_dependencies)
set_target_properties(unspool_objects PROPERTIES C_VISIBILITY_PRESET hidden)
if(NOT WIN32)
  # Without a PLT nothing is bound lazily in a signal handler, however the host links the archive.
  target_compile_options(unspool_objects PRIVATE -fno-plt -fno-semantic-interposition
                         -fasynchronous-unwind-tables -ffunction-sections -fdata-sections)
endif()

unspool_demangler_objects(demangler)
add_library(unspool SHARED $<TARGET_OBJECTS:unspool_objects> ${demangler})
add_library(unspool_static STATIC $<TARGET_OBJECTS:unspool_objects> ${demangler})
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
  # nodelete: the fork handler and walks in flight must outlive a dlclose.
  target_link_options(unspool PRIVATE "LINKER:-z,now,-z,nodelete,-Bsymbolic,--gc-sections"
                      "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/unspool.map")
else()
  include(WindowsExports)
  unspool_export_public_functions(unspool)
endif()
