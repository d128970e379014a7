"""The file of a recording has a line of JSON for each kernel, compressed as an xz stream of its own."""

import json
import lzma
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from tilefuzz.devices.device import Job, Launch, Module, TensorMap
from tilefuzz.ir.outcomes import Fault, Observation, Verdict


@dataclass(frozen=True)
class Recorded:
    """A job, with what the emulator saw in each run. `case` is the text of its case, if it has one."""

    origin: str
    name: str
    module: Module
    job: Job
    answers: Sequence[Observation]
    case: str = ""


# Reading a file builds these, arrays and plain values, and nothing else.
CLASSES = {each.__name__: each for each in (Recorded, Module, Job, Launch, TensorMap, Observation, Fault)}


def encoded(value: Any) -> Any:
    """Each JSON object has one key, which says what it stands for."""
    match value:
        case Verdict():
            return {"verdict": value.value}
        case bytes():
            return {"bytes": b64encode(value).decode()}
        case np.ndarray() | np.generic():
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {kind: [value.dtype.name, encoded(value.tobytes())]}
        case dict():
            return {"mapping": [[key, encoded(item)] for key, item in value.items()]}
        case list() | tuple():
            return [encoded(item) for item in value]
        case _ if is_dataclass(value):
            return {type(value).__name__: encoded({f.name: getattr(value, f.name) for f in fields(value)})}
    return value


def decoded(value: Any) -> Any:
    match value:
        case {"verdict": name}:
            return Verdict(name)
        case {"bytes": text}:
            return b64decode(text)
        case {"array": [name, data]}:
            return np.frombuffer(decoded(data), np.dtype(getattr(ml_dtypes, name, name)))
        case {"scalar": parts}:
            return decoded({"array": parts})[0]
        case {"mapping": items}:
            return {key: decoded(item) for key, item in items}
        case list():
            return tuple(map(decoded, value))
        case dict():
            ((name, contents),) = value.items()
            return CLASSES[name](**decoded(contents))
    return value


def compressed(recorded: Recorded) -> bytes:
    return lzma.compress(json.dumps(encoded(recorded)).encode() + b"\n")


def read(path: Path) -> Iterator[Recorded]:
    try:
        with lzma.open(path) as lines:
            for line in lines:
                yield decoded(json.loads(line))
    except (OSError, EOFError, lzma.LZMAError, ValueError, KeyError, TypeError) as error:
        raise UnreadableError(f"{path} is no whole recording: {error}") from None


class UnreadableError(Exception):
    """A file is missing, cut short, or of another kind."""
