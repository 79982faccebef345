set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
set(CMAKE_C_FLAGS_RELEASE -O2)

# unspool_bench(name library...): name.c, as a client of the shared library.
function(unspool_bench name)
  add_executable(bench_${name} ${name}.c measure.c)
  unspool_strict(bench_${name})
  target_link_libraries(bench_${name} PRIVATE unspool ${ARGN})
endfunction()

function(unspool_maze name)
  add_library(${name} OBJECT maze.c)
  target_compile_definitions(${name} PRIVATE MAZE=${name})
  target_compile_options(${name} PRIVATE ${ARGN})
endfunction()

unspool_maze(maze_plain -fomit-frame-pointer)
unspool_maze(maze_framed -fno-omit-frame-pointer)
unspool_maze(maze_bare -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables)

# glibc's backtrace calls libgcc, which has to come before libunwind's functions of the same names.
unspool_bench(self maze_plain maze_framed maze_bare -Wl,--no-as-needed gcc_s unwind Threads::Threads)
target_compile_options(bench_self PRIVATE -fomit-frame-pointer)
unspool_bench(analysis capstone elf)
unspool_bench(captured dw elf ${CMAKE_DL_LIBS})
unspool_bench(first unwind ${CMAKE_DL_LIBS})
unspool_bench(plugins unwind ${CMAKE_DL_LIBS})
unspool_bench(scale)
unspool_bench(stop)

# These are preloaded into real programs.
foreach(name sampler sampling heap)
  add_library(bench_${name} MODULE ${name}.c measure.c)
  unspool_strict(bench_${name})
  target_link_libraries(bench_${name} PRIVATE unspool)
endforeach()
target_link_libraries(bench_heap PRIVATE unwind)
target_link_libraries(bench_sampling PRIVATE unwind)

add_library(bench_relay MODULE relay.c)

foreach(library unspool unwind)
  add_executable(one_stack_${library} one_stack.c)
  target_link_libraries(one_stack_${library} PRIVATE ${library})
endforeach()
target_compile_definitions(one_stack_unwind PRIVATE WITH_LIBUNWIND)
