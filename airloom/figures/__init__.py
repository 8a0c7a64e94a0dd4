"""The figures of the two sources, made from real runs and checked against reference values."""
