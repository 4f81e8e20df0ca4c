"""The operations of the benchmark, a file for each. bench/case.py says what one defines."""
