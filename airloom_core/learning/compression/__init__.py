"""Compressors for the digital uplink, one to a file."""
