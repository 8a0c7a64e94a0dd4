"""Choosing the devices of a federated round, one policy to a file."""
