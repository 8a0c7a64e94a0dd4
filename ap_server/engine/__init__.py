"""What every loop runs on: the nodes, the exchange of grants and uploads, virtual time and the meter."""
