"""What all commands share: exit statuses, and where results and errors go."""

import json
import os
import signal
import sys
from enum import IntEnum
from pathlib import Path
from typing import Any

from tilefuzz.ir.case import BadCaseError
from tilefuzz.ir.outcomes import Verdict


class Exit(IntEnum):
    NOTHING_NEW = 0
    FINDING = 1
    BAD_INPUT = 2
    BROKEN = 3


def say(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Typer would exit with 1, which means a finding.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)


def say_json(value: Any) -> None:
    say(json.dumps(value, allow_nan=False))


def warn(text: object) -> None:
    print(text, file=sys.stderr, flush=True)


def tell_bad_case(file: Path, error: BadCaseError, as_json: bool) -> None:
    warn(error)
    if as_json:
        say_json({"case": str(file), "verdict": Verdict.INVALID, "blame": None, "message": str(error)})
