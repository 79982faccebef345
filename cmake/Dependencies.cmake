# The libraries that unspool links. Each becomes part of the target unspool_dependencies.

add_library(unspool_dependencies INTERFACE)

include(CheckFunctionExists)

# Sets `result` to the name by which dlopen finds `library`. It is empty unless that is a shared
# library of a Linux system, and for a wheel, whose repair follows links.
function(unspool_system_soname result library)
  file(REAL_PATH ${library} file)
  cmake_path(GET library PARENT_PATH folder)
  set(${result} "" PARENT_SCOPE)
  if(folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES AND NOT UNSPOOL_BUILD_PYTHON
     AND file MATCHES "/(lib[^/]*\\.so\\.[0-9]+)[.0-9]*$")
    set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
  endif()
endfunction()

# Declares the setting UNSPOOL_WITH_<name>, finds the library, and defines USP_WITH_<name> to 1 or
# 0. ON insists on the library; AUTO, the default for an OPTIONAL one, takes it if it is there.
# Without it, what needs it fails with USP_ERROR_UNSUPPORTED. A library for another target than
# unspool_dependencies says so with TARGET; one with a FUNCTION must link; one that is OPENED at run
# time is not linked. IMPORT says how the table of src/base/import.h is filled if the
# library has a system's soname: EARLY or ON_DEMAND.
function(unspool_dependency name)
  cmake_parse_arguments(arg "OPTIONAL;OPENED" "IMPORT;FOR;HEADER;PACKAGE;FUNCTION;TARGET"
                        "LIBRARY;SUFFIXES;HINTS" ${ARGN})
  set(default ON)
  if(arg_OPTIONAL)
    set(default AUTO)
  endif()
  if(NOT arg_TARGET)
    set(arg_TARGET unspool_dependencies)
  endif()
  set(UNSPOOL_WITH_${name} ${default} CACHE STRING "${arg_FOR}: ON, OFF or AUTO")
  set(found OFF)
  if(UNSPOOL_WITH_${name})
    if(arg_HEADER)
      find_path(${name}_INCLUDE_DIR ${arg_HEADER} HINTS ${arg_HINTS}
                PATH_SUFFIXES ${arg_SUFFIXES} include)
    endif()
    find_library(${name}_LIBRARY NAMES ${arg_LIBRARY} HINTS ${arg_HINTS} PATH_SUFFIXES lib)
    if(${name}_LIBRARY AND (${name}_INCLUDE_DIR OR NOT arg_HEADER))
      set(found ON)
    endif()
  endif()
  if(found AND arg_FUNCTION)
    set(CMAKE_REQUIRED_LIBRARIES ${${name}_LIBRARY})
    set(CMAKE_REQUIRED_QUIET ON)
    check_function_exists(${arg_FUNCTION} ${name}_LINKS)
    if(NOT ${name}_LINKS)
      set(found OFF)
    endif()
  endif()

  set(UNSPOOL_HAS_${name} ${found} PARENT_SCOPE)
  target_compile_definitions(${arg_TARGET} INTERFACE USP_WITH_${name}=$<BOOL:${found}>)
  if(found)
    message(STATUS "${arg_FOR}: yes, with ${${name}_LIBRARY}")
    if(arg_HEADER)
      target_include_directories(${arg_TARGET} SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
    endif()
    unspool_system_soname(soname ${${name}_LIBRARY})
    set(import LINKED)
    if(arg_IMPORT AND soname)
      set(import ${arg_IMPORT})
    endif()
    target_compile_definitions(${arg_TARGET} INTERFACE USP_${name}_IMPORT=${import}
                               USP_${name}_SONAME="${soname}")
    if(arg_OPENED OR import STREQUAL ON_DEMAND)
      target_link_libraries(${arg_TARGET} INTERFACE ${CMAKE_DL_LIBS})
    else()
      target_link_libraries(${arg_TARGET} INTERFACE ${${name}_LIBRARY})
    endif()
  elseif(NOT UNSPOOL_WITH_${name})
    message(STATUS "${arg_FOR}: no, UNSPOOL_WITH_${name} is off")
  elseif(UNSPOOL_WITH_${name} STREQUAL AUTO)
    message(STATUS "${arg_FOR}: no, ${name} was not found (Debian: ${arg_PACKAGE})")
  else()
    message(FATAL_ERROR "${name} was not found. Install it (Debian: ${arg_PACKAGE}), or pass "
                        "-DUNSPOOL_WITH_${name}=OFF to do without this: ${arg_FOR}.")
  endif()
endfunction()

unspool_dependency(ZLIB FOR "Read zlib-compressed sections"
                   HEADER zlib.h LIBRARY z zlib PACKAGE zlib1g-dev
                   IMPORT EARLY)
if(UNSPOOL_HAS_ZLIB)
  unspool_dependency(LIBDEFLATE OPTIONAL FOR "Inflate them faster" HEADER libdeflate.h
                     LIBRARY deflate FUNCTION libdeflate_zlib_decompress PACKAGE libdeflate-dev
                     IMPORT EARLY)
endif()
unspool_dependency(ZSTD OPTIONAL FOR "Read zstd-compressed sections and perf.data records"
                   HEADER zstd.h LIBRARY zstd PACKAGE libzstd-dev
                   IMPORT EARLY)
unspool_dependency(CAPSTONE FOR "Analyse code that has no unwind tables"
                   HEADER capstone/capstone.h LIBRARY capstone PACKAGE libcapstone-dev
                   IMPORT EARLY)
unspool_dependency(LIBDWARF OPTIONAL FOR "Read DWARF lines and inlined calls"
                   HEADER libdwarf.h SUFFIXES libdwarf-2 libdwarf-0 libdwarf
                   LIBRARY dwarf FUNCTION dwarf_object_init_b PACKAGE libdwarf-dev
                   IMPORT EARLY)
unspool_dependency(LZMA OPTIONAL FOR "Read MiniDebugInfo"
                   HEADER lzma.h LIBRARY lzma FUNCTION lzma_code PACKAGE liblzma-dev
                   IMPORT EARLY)
unspool_dependency(MSPACK OPTIONAL FOR "Expand compressed files of symbol stores"
                   HEADER mspack.h LIBRARY mspack FUNCTION mspack_version PACKAGE libmspack-dev
                   IMPORT EARLY)
# libarchive brings libxml2 and ICU with it, which take longer to load than a dump takes to walk.
unspool_dependency(LIBARCHIVE OPTIONAL IMPORT ON_DEMAND FOR "Read compressed files and archives"
                   HEADER archive.h LIBRARY archive FUNCTION archive_read_support_filter_by_code
                   PACKAGE libarchive-dev)
unspool_dependency(JSON_C OPTIONAL FOR "Read Apple's .ips reports" HEADER json-c/json.h
                   LIBRARY json-c FUNCTION json_object_get_uint64 PACKAGE libjson-c-dev
                   IMPORT EARLY)
include(Demanglers)

add_library(unspool_fetch_dependencies INTERFACE)
unspool_dependency(CURL OPTIONAL FOR "Download from symbol servers"
                   TARGET unspool_fetch_dependencies HEADER curl/curl.h LIBRARY curl
                   FUNCTION curl_easy_init PACKAGE libcurl4-openssl-dev)
if(WIN32)
  set(UNSPOOL_WITH_OPENSSL OFF CACHE STRING "")
endif()
unspool_dependency(OPENSSL OPTIONAL OPENED FOR "Verify debuginfod's IMA signatures"
                   TARGET unspool_fetch_dependencies HEADER openssl/core.h LIBRARY crypto
                   FUNCTION EVP_VerifyFinal_ex PACKAGE libssl-dev)

if(NOT WIN32)
  find_package(Threads REQUIRED)
  target_link_libraries(unspool_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
endif()
