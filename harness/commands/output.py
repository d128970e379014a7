"""What all commands share: exit statuses, and where results and errors go."""

import json
import os
import signal
import sys
from enum import IntEnum
from pathlib import Path
from typing import Any, TextIO

from tilefuzz.ir.case import BadCaseError
from tilefuzz.ir.outcomes import Verdict


class Exit(IntEnum):
    NOTHING_NEW = 0
    FINDING = 1
    BAD_INPUT = 2
    BROKEN = 3


def delivered(text: object, stream: TextIO) -> bool:
    """False if the reader has gone, as `head` does. Typer would exit with 1, which means a finding."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def say(text: str) -> None:
    if not delivered(text, sys.stdout):
        sys.exit(128 + signal.SIGPIPE)


def say_json(value: Any) -> None:
    say(json.dumps(value, allow_nan=False))


def warn(text: object) -> None:
    delivered(text, sys.stderr)


def tell_bad_case(file: Path, error: BadCaseError, as_json: bool) -> None:
    warn(error)
    if as_json:
        say_json({"case": str(file), "verdict": Verdict.INVALID, "blame": None, "message": str(error)})
