"""Airloom: an emulation testbed for learning over wireless links."""
