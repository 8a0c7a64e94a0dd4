"""Published controllers, written as a user's `control.policy` would be."""
