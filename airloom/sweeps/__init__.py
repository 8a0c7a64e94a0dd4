"""Sweeps: one scenario over many settings and seeds."""
