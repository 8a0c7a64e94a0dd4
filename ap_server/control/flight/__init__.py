"""Where the UAVs fly, one policy to a file. A policy takes an `Observation`, and gives each UAV a destination."""
