"""Nodes, and the runs of a sweep, as Ray actors.

The launcher's `runtime` calls a `session` over a `connection`, and the session starts each `actor` on the `cluster`.
Sessions live in a `driver` process, or in the launcher's own if that has called `ray.init`.
"""
