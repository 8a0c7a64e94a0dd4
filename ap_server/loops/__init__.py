"""The federated and the centralized loop."""
