"""The way from a call to its launches: signatures, binding and its cache, and placement."""
