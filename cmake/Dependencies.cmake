# The libraries that unspool links. Each becomes part of the target unspool_dependencies.

add_library(unspool_dependencies INTERFACE)

# Declares the option UNSPOOL_WITH_<name> and, if it is on, finds the library and defines
# USP_WITH_<name> to 1. Without the library, what needs it fails with USP_ERROR_UNSUPPORTED.
function(unspool_dependency name)
  cmake_parse_arguments(arg "" "FOR;HEADER;PACKAGE" "LIBRARY;SUFFIXES" ${ARGN})
  option(UNSPOOL_WITH_${name} "${arg_FOR}" ON)
  target_compile_definitions(unspool_dependencies INTERFACE
                             USP_WITH_${name}=$<BOOL:${UNSPOOL_WITH_${name}}>)
  if(NOT UNSPOOL_WITH_${name})
    return()
  endif()
  find_path(${name}_INCLUDE_DIR ${arg_HEADER} PATH_SUFFIXES ${arg_SUFFIXES})
  find_library(${name}_LIBRARY NAMES ${arg_LIBRARY})
  if(NOT ${name}_INCLUDE_DIR OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "${name} was not found. Install it (Debian: ${arg_PACKAGE}), or pass "
                        "-DUNSPOOL_WITH_${name}=OFF to do without this: ${arg_FOR}.")
  endif()
  target_include_directories(unspool_dependencies SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
  target_link_libraries(unspool_dependencies INTERFACE ${${name}_LIBRARY})
endfunction()

unspool_dependency(ZLIB FOR "Read zlib-compressed sections"
                   HEADER zlib.h LIBRARY z zlib PACKAGE zlib1g-dev)
unspool_dependency(ZSTD FOR "Read zstd-compressed sections and cores"
                   HEADER zstd.h LIBRARY zstd PACKAGE libzstd-dev)
unspool_dependency(CAPSTONE FOR "Analyse code that has no unwind tables"
                   HEADER capstone/capstone.h LIBRARY capstone PACKAGE libcapstone-dev)

if(NOT WIN32)
  find_package(Threads REQUIRED)
  target_link_libraries(unspool_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
endif()
