"""Building a digital twin: the federated loop, steered for the least energy within a deadline."""
