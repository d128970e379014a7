"""Take a kernel through Triton's front end, a Triton-to-linalg tool and MLIR's tools, and run it."""

import re
import resource
import subprocess
import tempfile
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from ...outside.runner.calls import CompilerError
from ...outside.runner.channel import isolated, running, send, state
from ...triton.runner import handlers as triton
from .flaws import ENTRY, complaint_of, flaw_of
from .host import Kernel, for_upstream

Json = dict[str, Any]
# It only decides which of Triton's rewrites make the TTIR.
TARGET = ["cuda", 90, 32]
_DUMP = re.compile(r"^// -----// IR Dump Before \w+ \(([\w-]+)\).*\n", re.MULTILINE)
UNKNOWN_PASS = "Unknown command line argument"
# Blame asks again for what has just been made.
recent = lru_cache(maxsize=32)


@recent
def make_ttir(source: str, arguments: tuple[Any, ...]) -> str:
    ((_, _, stages),) = triton.launches(source, TARGET, [list(arguments)], {}, [])
    return re.sub(r"(?m) loc\(.*?\)+(?=[,)]|$)|^#loc.*\n", "", str(next(stages)[1]))


def limit_cpu() -> None:
    seconds = int(state.step_seconds)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))


@recent
def call_tool(command: tuple[str, ...], ttir: str) -> Json:
    """Run the tool under test.

    `before` has each pass that began with the program that it got, and `log` what the last one said.
    """
    names = (word.removeprefix("--").partition("=")[0] for word in command[1:])
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*command, f"--mlir-print-ir-before={','.join(names)}", "--mlir-disable-threading"],
            input=ttir,
            capture_output=True,
            errors="replace",
            cwd=folder,
            preexec_fn=limit_cpu,
        )
    parts = _DUMP.split(done.stderr)
    programs = [text.partition("\n}\n")[0] + "\n}\n" for text in parts[2::2]]
    log = parts[-1].partition("\n}\n")[2] if programs else done.stderr
    before = list(zip(parts[1::2], programs, strict=True))
    # Whether the tool gave up on its command line or on the TTIR. A missing dump alone does not prove that.
    is_unread = (
        done.returncode > 0 and not before and bool(UNKNOWN_PASS in log or complaint_of(command[0], ttir))
    )
    return {
        "status": done.returncode,
        "before": before,
        "log": log,
        "linalg": done.stdout,
        "unread": is_unread,
    }


def convert(source: str, arguments: list[Any], command: list[str]) -> Json | None:
    with suppress(CompilerError):
        ttir = make_ttir(source, tuple(arguments))
        running("tool")
        converted = call_tool(tuple(command), ttir)
        send(ttir=ttir, converted=converted)
        return converted
    return None


def convert_and_run(mlir: list[str], runs: list[Json], grid: list[int], **request: Any) -> None:
    converted = convert(**request)
    if converted and not converted["status"]:
        isolated(partial(_run, converted["linalg"], request["command"][0], mlir, runs, grid))


def _run(linalg: str, tool: str, mlir: list[str], runs: list[Json], grid: list[int]) -> None:
    """Lower the tool's result, and run it.

    A run has a value for each parameter: the bytes of a buffer, in hexadecimal, or a number.
    """
    running("mlir")
    kernel, log = None, ""
    try:
        kernel = Kernel(linalg, *mlir) if ENTRY in linalg else None
    except subprocess.CalledProcessError as error:
        log = error.stderr
    if not kernel:
        send(unlowered=log, flaw=flaw_of(linalg, tool, for_upstream(linalg), mlir[0]))
        return
    running("run")
    for run in runs:
        arguments = {name: bytes.fromhex(v) if isinstance(v, str) else v for name, v in run.items()}
        try:
            send(run={name: data.hex() for name, data in kernel.launch(arguments, grid).items()})
        except AssertionError as error:
            send(trampled=str(error))
            return


warm_up = triton.warm_up
HANDLERS = {"convert": convert, "convert_and_run": convert_and_run}
