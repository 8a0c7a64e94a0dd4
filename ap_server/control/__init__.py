"""The decisions of a federated round: who sends, on what resources, and how updates are combined."""
