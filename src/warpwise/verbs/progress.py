"""How a verb says how far it has come."""

from collections.abc import Callable

# What is being done, how much of it is, and how much there is.
Progress = Callable[[str, int, int], None]


def silently(what: str, done: int, total: int) -> None:
    pass
