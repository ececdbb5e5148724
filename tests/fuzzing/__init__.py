"""Small programs, built from the operation records and run before and after ampfix's fixes.

`benchmarks/fuzz.py` runs any number of them, and `test_fuzzing.py` a few.
"""
