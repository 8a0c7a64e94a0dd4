"""Neural networks on MNIST in Airloom, Flower, pfl-research and a bare PyTorch loop."""
