"""Turning the updates of a round into one, one rule to a file."""
