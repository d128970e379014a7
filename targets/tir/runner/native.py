"""Run native code on buffers that lie between guard zones."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...outside.runner.calls import CompilerError, reporting_errors
from ...outside.runner.channel import isolated, running, send

GUARD_BYTES = 4096
GUARD = 0xA5
ALIGNMENT = 256


def run_guarded(call: Callable[[list[Any]], object], runs: Sequence[Mapping[str, Any]]) -> None:
    """Make each run in a copy of this process, and send what it leaves in the buffers.

    A run has a value for each parameter: the bytes of a buffer, in hexadecimal, or a number. `call` gets them
    in order, with an array of bytes for each buffer.
    """

    def run_all() -> None:
        running("run")
        for run in runs:
            zones = {name: _guarded(bytes.fromhex(v)) for name, v in run.items() if isinstance(v, str)}
            with suppress(CompilerError), reporting_errors("run"):
                call([zones[name][GUARD_BYTES:-GUARD_BYTES] if name in zones else run[name] for name in run])
                send(run={name: _outcome(zone) for name, zone in zones.items()})

    isolated(run_all)


def _guarded(data: bytes) -> Any:
    size = len(data) + 2 * GUARD_BYTES
    memory = np.full(size + ALIGNMENT, GUARD, np.uint8)
    zone = memory[-memory.ctypes.data % ALIGNMENT :][:size]
    zone[GUARD_BYTES:-GUARD_BYTES] = np.frombuffer(data, np.uint8)
    return zone


def _outcome(zone: Any) -> dict[str, Any]:
    """Encode a buffer after a run.

    `trampled` is the offset, from the buffer's start, of the first byte of a guard zone that changed.
    """
    changed = zone != GUARD
    changed[GUARD_BYTES:-GUARD_BYTES] = False
    trampled = int(changed.argmax()) - GUARD_BYTES if changed.any() else None
    return {"bytes": zone[GUARD_BYTES:-GUARD_BYTES].tobytes().hex(), "trampled": trampled}
