cmake_minimum_required(VERSION 3.20)
project(unspool VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Stack unwinding for profilers and crash tools")

option(UNSPOOL_BUILD_TESTS "Build the tests" OFF)
option(UNSPOOL_BUILD_BENCH "Build the benchmarks" OFF)
option(UNSPOOL_WERROR "Treat warnings as errors" OFF)
set(UNSPOOL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(Toolchain)
include(Dependencies)

add_subdirectory(src)
add_subdirectory(cli)
if(UNSPOOL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(UNSPOOL_BUILD_BENCH)
  add_subdirectory(bench)
endif()
