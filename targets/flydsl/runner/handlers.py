"""Trace and lower a script in FlyDSL, and run its LLVM IR on the CPU."""

import traceback
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...outside.runner.calls import CompilerError, describe, execute, reporting_errors
from ...outside.runner.channel import overhead, running, send
from .amdgpu_on_cpu import AccessError, HostKernel
from .lowering import llvm_ir, pipeline, run_pass, traced

Json = dict[str, Any]
TRANSLATION = "translate-to-llvm-ir"


def _describe(error: BaseException) -> dict[str, str]:
    """Describe an error with the file that raised it, which tells a refusal from a mistake in FlyDSL."""
    return describe(error) | {"file": Path(traceback.extract_tb(error.__traceback__)[-1].filename).name}


def _lowering(script: str, without: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """The module after tracing and after each pass, and then its LLVM IR."""
    with reporting_errors("trace", _describe):
        names = execute(script)
        module = traced(names["launch"], names["placeholders"]())
    yield "trace", module
    for name, text in pipeline():
        if name not in without:
            with reporting_errors(name, _describe):
                run_pass(module, text)
            yield name, module
    with reporting_errors(TRANSLATION, _describe):
        text = llvm_ir(module)
    yield TRANSLATION, text


def stages(script: str) -> None:
    shown = ""
    with suppress(CompilerError), overhead():
        for name, program in _lowering(script):
            if (text := str(program)) != shown:
                send(stage={"name": name, "text": text})
                shown = text


def compile_and_run(script: str, without: list[str], launch: Json, runs: list[Json]) -> None:
    """Lower a script, and run it on the CPU.

    `launch` has the arguments of `HostKernel`. A run has a value for each parameter: the bytes of a buffer,
    in hexadecimal, or a number.
    """
    with suppress(CompilerError):
        *_, (_, text) = _lowering(script, without)
        with overhead():
            _run_on_cpu(text, launch, runs)


def _run_on_cpu(text: str, launch: Json, runs: list[Json]) -> None:
    running("host")
    try:
        kernel = HostKernel(text, **launch)
    except NotImplementedError as error:
        send(declined=str(error))
        return
    running("run")
    for run in runs:
        try:
            buffers = kernel({name: _decoded(value) for name, value in run.items()})
        except AccessError as error:
            send(run={"fault": error.args})
        else:
            send(run={"buffers": {name: values.tobytes().hex() for name, values in buffers.items()}})


def _decoded(value: object) -> object:
    return np.frombuffer(bytes.fromhex(value), np.uint8) if isinstance(value, str) else value


def warm_up() -> None:
    """Build and run an empty kernel.

    FlyDSL loads much on first use, and a build whose IR llvmlite cannot read cannot be tested.
    """
    names = execute(
        "import flydsl.compiler as flyc\n"
        "import flydsl.expr as fx\n"
        "@flyc.kernel\n"
        "def kernel(n: fx.Int32):\n"
        "    pass\n"
        "@flyc.jit\n"
        "def launch(n: fx.Int32):\n"
        "    kernel(n).launch(grid=(1, 1, 1), block=(1, 1, 1))\n"
    )
    module = traced(names["launch"], [1])
    for _, text in pipeline():
        run_pass(module, text)
    HostKernel(llvm_ir(module), 1, 1)({"n": 1})


HANDLERS = {"compile_and_run": compile_and_run, "stages": stages}
