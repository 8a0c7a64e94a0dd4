"""A host of one or many devices: local data, local training and sending."""
