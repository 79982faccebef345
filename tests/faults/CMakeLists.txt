unspool_test_program(sweep sweep.c allocator.c walks.c profiles.c)
target_link_options(sweep PRIVATE "LINKER:--wrap=calloc,--wrap=realloc,--wrap=mmap64,--wrap=munmap")
target_compile_definitions(sweep PRIVATE IS_SANITIZED=$<BOOL:${UNSPOOL_SANITIZE}>)
unspool_script_test(sweeps test_sweeps.py)
