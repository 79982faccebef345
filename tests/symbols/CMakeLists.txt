foreach(topic dwarf pdb tables finder servers stacks inflated)
  unspool_script_test(symbols_${topic} test_${topic}.py)
endforeach()

unspool_test(symbols_api test_api.c)
target_compile_options(symbols_api PRIVATE -g -O2)
