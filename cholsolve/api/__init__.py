"""The public functions: check the arguments, allocate, fetch the plan, run it and read `info`."""
