# Cross-compiles for Windows with mingw-w64: cmake --toolchain cmake/mingw-i686.cmake
set(CMAKE_SYSTEM_PROCESSOR i686)
include("${CMAKE_CURRENT_LIST_DIR}/Mingw.cmake")
