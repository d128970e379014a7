"""What all commands share: exit statuses, and where results and errors go."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

from tilefuzz.ir.case import CaseError


class Exit(IntEnum):
    NOTHING_NEW = 0
    FINDING = 1
    BAD_INPUT = 2
    BROKEN = 3


class BadCaseError(Exception):
    """A `CaseError`, with the name of its file."""


@contextmanager
def naming(file: Path) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise BadCaseError(error.at(file)) from None


def say(text: str) -> None:
    print(text, flush=True)


def say_json(value: Any) -> None:
    say(json.dumps(value, allow_nan=False))


def warn(text: object) -> None:
    print(text, file=sys.stderr, flush=True)
