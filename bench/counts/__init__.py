"""The budgets that need no GPU, for the configurations that an H100 gets: `make counts`.

They come from the emulator's counters, the compiler's report and the machine code. Meeting them
is necessary for speed, and no evidence of it.
"""
