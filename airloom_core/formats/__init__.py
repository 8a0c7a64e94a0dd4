"""The stored formats: scenarios, run folders and checkpoints, with their migrations."""
