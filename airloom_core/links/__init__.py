"""The uplink schemes, one to a file: how each plans its transfers, and what it does to the values."""
