"""The gRPC contract of `proto/airloom.proto`, and both ends of its streams."""
