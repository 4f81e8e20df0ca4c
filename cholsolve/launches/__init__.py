"""One function for each kernel: its template arguments, its grid and its argument order."""
