"""`python -m cholsolve`: a file for each command."""
