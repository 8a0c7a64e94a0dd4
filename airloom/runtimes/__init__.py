"""Ways to place nodes. A runtime only starts, watches and stops them."""
