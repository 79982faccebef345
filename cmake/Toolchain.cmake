# Compiler settings, and the choice of source files for this host.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

if(WIN32)
  set(UNSPOOL_OTHER_HOST linux)
  add_compile_definitions(WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0602)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
    add_compile_options(--param=min-pagesize=0) # Or NtCurrentTeb looks like a null pointer.
  endif()
else()
  set(UNSPOOL_OTHER_HOST windows)
  add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
endif()

if(UNSPOOL_SANITIZE)
  add_compile_options(-fsanitize=${UNSPOOL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${UNSPOOL_SANITIZE})
endif()

# The warnings that all of our own source is held to.
function(unspool_strict target)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W4 /experimental:c11atomics)
  else()
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion -Wshadow -Wvla
                           -Wstrict-prototypes -Wmissing-prototypes -Wno-psabi
                           $<$<BOOL:${UNSPOOL_WERROR}>:-Werror>)
  endif()
endfunction()

# The C files under the given folders. A file named *_linux.c or *_windows.c, or in a folder named
# linux or windows, is built for that host alone.
function(unspool_sources result)
  list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${patterns})
  list(FILTER files EXCLUDE REGEX "(^|/)${UNSPOOL_OTHER_HOST}/|_${UNSPOOL_OTHER_HOST}\\.c$")
  set(${result} ${files} PARENT_SCOPE)
endfunction()
