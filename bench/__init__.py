"""Tools that measure the kernels: on a GPU their speed, and anywhere their counts."""
