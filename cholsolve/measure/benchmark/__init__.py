"""The benchmark: many rows, each timed in a child process and kept in a result file."""
