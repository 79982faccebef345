unspool_script_test(apple_reports test_apple.py)
unspool_script_test(dump_details test_details.py)
unspool_script_test(etl_traces test_etl.py)
unspool_script_test(stored_dumps test_stored.py)
