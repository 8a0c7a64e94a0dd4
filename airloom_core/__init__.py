"""What all nodes share: the scenario, the wire, the channel, learning and data."""
