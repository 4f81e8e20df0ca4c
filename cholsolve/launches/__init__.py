"""For each family, a function for each kernel: its template arguments, grid and argument order."""
