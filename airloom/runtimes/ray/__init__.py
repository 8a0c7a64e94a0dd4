"""Nodes, and the runs of a sweep, as Ray actors.

The launcher (`runtime`, `cells`) talks over a `line` to a `session`, which places `actor`s on the `cluster`.
Sessions live in a `driver` process, or in the launcher's own if that has called `ray.init`.
"""
