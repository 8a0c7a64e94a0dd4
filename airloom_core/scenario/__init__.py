"""The scenario: everything that decides a run's result."""
