"""How the compiler declines."""


class RefusedError(Exception):
    """The compiler declines a case. The message gives the reason, and is meant for the user."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise RefusedError(reason)
