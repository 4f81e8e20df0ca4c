"""The tuning table: which kernel, in which shape, for each card, dtype and size."""
