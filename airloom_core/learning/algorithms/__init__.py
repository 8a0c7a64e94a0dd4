"""Federated algorithms, one to a file."""
