# LLVM's demangler library reads C++, Rust and MSVC names. Failing that, the C++ runtime reads C++.

# Debian keeps each LLVM under a prefix of its own, which only a native 64-bit build can use.
set(llvm_prefixes "")
if(NOT CMAKE_CROSSCOMPILING AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  file(GLOB llvm_archives /usr/lib/llvm-*/lib/libLLVMDemangle.a)
  list(SORT llvm_archives COMPARE NATURAL ORDER DESCENDING)
  list(FILTER llvm_archives INCLUDE REGEX "llvm-(1[4-9]|[2-9][0-9])/")
  list(TRANSFORM llvm_archives REPLACE "/lib/libLLVMDemangle.a" "" OUTPUT_VARIABLE llvm_prefixes)
endif()

# The C compiler builds the one C++ file, so that this stays a C project whose users need no C++
# toolchain that matches it.
set(compile_cxx ${CMAKE_C_COMPILER} -x c++ -std=c++17 -O2 -DNDEBUG -fPIC -fno-exceptions -fno-rtti
                -fvisibility=hidden -ffunction-sections -fdata-sections)
execute_process(COMMAND ${compile_cxx} -E -include string ${PROJECT_SOURCE_DIR}/include/unspool/export.h
                RESULT_VARIABLE lacks_cxx OUTPUT_QUIET ERROR_QUIET)
if(lacks_cxx OR CMAKE_CROSSCOMPILING OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(UNSPOOL_WITH_LLVM_DEMANGLE OFF CACHE STRING "")
endif()

unspool_dependency(LLVM_DEMANGLE OPTIONAL FOR "Demangle MSVC and Rust v0 names"
                   HEADER llvm/Demangle/Demangle.h LIBRARY LLVMDemangle HINTS ${llvm_prefixes}
                   PACKAGE "llvm-dev and g++")
# LLVM's library needs the runtime. The runtime's own demangler can be bounded only through an entry
# that is in its static part. So what was found for the one use does not serve the other.
if(NOT "${CXXABI_FOUND_FOR_LLVM}" STREQUAL "${UNSPOOL_HAS_LLVM_DEMANGLE}")
  unset(CXXABI_LIBRARY CACHE)
  unset(CXXABI_LINKS CACHE)
  set(CXXABI_FOUND_FOR_LLVM ${UNSPOOL_HAS_LLVM_DEMANGLE} CACHE INTERNAL "")
endif()
if(UNSPOOL_HAS_LLVM_DEMANGLE)
  unspool_dependency(CXXABI OPTIONAL FOR "Link the C++ runtime for that"
                     LIBRARY stdc++ libstdc++.so.6 c++abi HINTS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES}
                     FUNCTION __cxa_demangle PACKAGE libstdc++6)
else()
  unspool_dependency(CXXABI OPTIONAL FOR "Demangle C++ names" LIBRARY supc++
                     HINTS ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES}
                     FUNCTION __gcclibcxx_demangle_callback PACKAGE g++)
endif()

# Sets `result` to the objects that the libraries need besides their C files.
#
# LLVM's demanglers have no allocator to set. So they are linked into one object, whose calls of
# malloc, new and the like are renamed to those of demangle/budget.h. All else in it is made local,
# which keeps it apart from an LLVM that the host links.
function(unspool_demangler_objects result)
  set(${result} "" PARENT_SCOPE)
  if(NOT UNSPOOL_HAS_LLVM_DEMANGLE)
    return()
  endif()
  set(source ${PROJECT_SOURCE_DIR}/src/symbols/demangle/llvm.cpp)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/demangle_llvm.o)
  file(GLOB headers ${PROJECT_SOURCE_DIR}/src/symbols/demangle/*.h)
  set(renames realloc=usp_budget_realloc malloc=usp_budget_malloc free=usp_budget_free
      _Znwm=usp_budget_malloc _Znam=usp_budget_malloc _ZdlPv=usp_budget_free
      _ZdaPv=usp_budget_free _ZdlPvm=usp_budget_free _ZdaPvm=usp_budget_free
      # With these, the C++ runtime need not be loaded. Nothing throws or asks for a type.
      _ZSt9terminatev=abort _ZSt19__throw_logic_errorPKc=abort _ZSt20__throw_length_errorPKc=abort
      _ZSt17__throw_bad_allocv=abort _ZSt24__throw_out_of_range_fmtPKcz=abort
      _ZTVN10__cxxabiv117__class_type_infoE=abort
      _ZTVN10__cxxabiv120__si_class_type_infoE=abort)
  # objcopy takes only one rename to each name in a run.
  set(rename_commands "")
  foreach(rename IN LISTS renames)
    list(APPEND rename_commands COMMAND ${CMAKE_OBJCOPY} --redefine-sym ${rename} ${object}.tmp)
  endforeach()
  add_custom_command(
    OUTPUT ${object} DEPENDS ${source} ${headers} VERBATIM
    COMMAND ${compile_cxx} -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
            -I${LLVM_DEMANGLE_INCLUDE_DIR} -c ${source} -o ${object}.own
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -fuse-ld=bfd
            -Wl,--force-group-allocation,--gc-sections,-u,usp_llvm_demangle
            ${object}.own ${LLVM_DEMANGLE_LIBRARY} -o ${object}.tmp
    ${rename_commands}
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=usp_llvm_demangle ${object}.tmp ${object})
  # Two libraries take the object, and must not both try to make it.
  add_custom_target(unspool_demangler DEPENDS ${object})
  add_dependencies(unspool_objects unspool_demangler)
  set(${result} ${object} PARENT_SCOPE)
endfunction()
