unspool_script_test(macho_images test_macho.py)
