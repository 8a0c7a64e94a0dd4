"""Ray without the services that Airloom does not use. `python -m airloom.runtimes.ray.lean` is the `ray` command so.

They take most of Ray's start, serve metrics on ports that no token guards, and send usage reports even with
statistics off. Ray has no option to leave them out.
"""


def _nothing(*_: object, **__: object) -> None:
    pass


def leave_out_services(*more: str) -> None:
    """Change what a Ray that this process starts will run. `more` are further methods of Ray's node."""
    from ray._private import node, utils

    vars(utils)["get_dashboard_dependency_error"] = (
        ImportError  # as in a minimal install, whose agent has no ports
    )
    for start in ("start_api_server", "start_ray_client_server", *more):
        setattr(node.Node, start, _nothing)


if __name__ == "__main__":
    from ray.scripts.scripts import main

    leave_out_services()
    main()
