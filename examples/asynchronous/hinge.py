"""A staleness weight of your own."""


def hinge(staleness: int, grace: int = 4) -> float:
    """An update counts in full until it is `grace` steps old, and then ever less."""
    return 1 / max(1, staleness - grace + 1)
