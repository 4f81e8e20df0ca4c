"""A Device without a GPU: it interprets the PTX of the real kernels, a warp at a time."""
