"""Where devices are at each moment, and the mean gain of their links."""
