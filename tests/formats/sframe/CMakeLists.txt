unspool_script_test(sframe test_sframe.py)
