"""The SVD, and what follows from it."""
