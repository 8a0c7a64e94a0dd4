"""The federated loop: models go up."""
