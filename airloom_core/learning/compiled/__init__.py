"""Compiled steps of the linear models. Importing the modules here loads numba."""
