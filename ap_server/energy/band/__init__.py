"""Least energy on one shared band, after Yang et al. (2021). Importing `kernels` loads numba."""
