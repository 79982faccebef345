# A library that needs nothing but libc: cmake -C cmake/minimal.cmake
foreach(name CAPSTONE CURL CXXABI JSON_C LIBARCHIVE LIBDWARF LLVM_DEMANGLE LZMA MSPACK ZLIB ZSTD)
  set(UNSPOOL_WITH_${name} OFF CACHE STRING "")
endforeach()
