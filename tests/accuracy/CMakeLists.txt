unspool_script_test(accuracy test_accuracy.py)
