# Cross-compiles for Windows with mingw-w64: cmake --toolchain cmake/mingw-x86_64.cmake
set(CMAKE_SYSTEM_PROCESSOR x86_64)
include("${CMAKE_CURRENT_LIST_DIR}/Mingw.cmake")
