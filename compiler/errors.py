"""How the compiler declines, and how it fails."""

from typing import NoReturn


class RefusedError(Exception):
    """The compiler declines a case. The message gives the reason, and is meant for the user."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise RefusedError(reason)


def unexpected(node: object) -> NoReturn:
    """Fail on a node that cannot occur at this stage: an earlier pass removes it, or none makes it."""
    raise AssertionError(f"no {type(node).__name__} can occur at this stage")
