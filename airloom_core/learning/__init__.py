"""Models, local training, federated algorithms and compression."""
