unspool_script_test(command test_command.py)
