"""Airloom, Flower and a bare numpy loop on the same work."""
