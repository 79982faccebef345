unspool_script_test(analysis test_analysis.py)
unspool_test(analysis_first_use first_use_test.c)
unspool_script_test(analysis_arm64 test_arm64.py)
