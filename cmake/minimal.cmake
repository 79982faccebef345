# A library that needs nothing but libc: cmake -C cmake/minimal.cmake
foreach(name CAPSTONE CURL CXXABI LIBDWARF LLVM_DEMANGLE LZMA MINIZIP MSPACK ZLIB ZSTD)
  set(UNSPOOL_WITH_${name} OFF CACHE STRING "")
endforeach()
