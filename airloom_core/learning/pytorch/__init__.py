"""PyTorch modules as models. Everything here imports PyTorch, so import it only when a run needs it."""
