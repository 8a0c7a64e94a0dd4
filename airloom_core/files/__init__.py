"""What every reader of users' files shares: size limits, a cache of what was parsed, and array files."""
