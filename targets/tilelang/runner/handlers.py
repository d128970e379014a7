"""Lower TileLang to CUDA with no GPU, and read its stages back."""

import gc
import logging
import os
import re
import traceback
from contextlib import suppress
from typing import Any

import tilelang
from tilelang import tvm

# TileLang has to set up its paths first.
import tvm_ffi  # isort: skip

from ...outside.runner.calls import CompilerError, execute, reporting_errors
from ...outside.runner.channel import isolated, overhead, send
from ...tir.runner.passes import pass_instrument
from ...tir.runner.reader import StageReader, UnreadableError
from ...tir.runner.reader.nodes import identity
from .launches import launches_of

# In a checkout, the headers lie outside the package.
FOLDERS = [os.path.join(tilelang.env.TILELANG_TEMPLATE_PATH, "tl_templates"), *tvm_ffi.__path__]
Instrument = pass_instrument(tvm)
# What most passes that are written in Python call themselves.
UNNAMED = "pass_fn"
# It uses every header that a kernel of ours can need.
SAMPLE = """
import tilelang.language as T

@T.prim_func
def main(A: T.Tensor((64,), "bfloat16"), B: T.Tensor((64,), "float8_e4m3fn")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(64):
            B[i] = T.Cast("float8_e4m3fn", A[i])
"""


class Stages:
    """Watches a compilation. With `every`, it sends the stage after each pass that rewrote it."""

    def __init__(self, parameters: list[Any], function: Any, *, every: bool) -> None:
        self._reader = StageReader(parameters, function, for_cuda=True)
        self._every = every
        self._synchronized = False
        self._name = ""
        self._bodies: list[Any] = []
        self.after("frontend", function)

    def after(self, name: str, program: Any) -> None:
        # It only takes host and device code apart.
        if name == "Filter":
            return
        with overhead():
            # Before 0.1.16 it runs once for each kind of shared memory, and only its last result counts.
            if self._name == "ThreadSync" != name:
                self._synchronized = True
                if self._every:
                    self.send()
            if self._rewrote(name, program) and self._every and name != "ThreadSync":
                self.send()

    def _rewrote(self, name: str, program: Any) -> bool:
        """Record a pass's result, and tell whether it is new.

        Most hand back the very nodes they were given.
        """
        self._name = _called_pass() if name == UNNAMED else name
        self._program = program
        hosts, self._kernels = self._reader.see(program)
        before, self._bodies = self._bodies, [function.body for function in (*hosts, *self._kernels.values())]
        return list(map(identity, before)) != list(map(identity, self._bodies))

    def send(self) -> None:
        script = self._script() if self._every else ""
        try:
            text = self._reader.read(self._program, synchronized=self._synchronized)
        except UnreadableError as error:
            text, script = None, f"# This stage cannot be read back: {error}\n{script}"
        send(stage={"name": self._name, "kernel": text, "text": script})

    def _script(self) -> str:
        """Print the stage without its host code, which only checks arguments, at great length."""
        return "\n".join(function.script() for function in self._kernels.values() or [self._program])


def _called_pass() -> str:
    """The name by which the pipeline is calling a pass right now, as in `mod = Name()(mod)`."""
    calls = (
        re.search(r"(\w+)\(\)\(\w+\)", frame.line or "") for frame in reversed(traceback.extract_stack())
    )
    return next((call[1] for call in calls if call), UNNAMED)


def lower(function: Any, arch: str, instruments: list[Any]) -> Any:
    """Lower a function for `arch`, which is a CUDA architecture, or `c` for the CPU."""
    target = tvm.target.Target("c" if arch == "c" else {"kind": "cuda", "arch": arch})
    config = {"tirx.disable_vectorize": arch == "c"}
    with target, tvm.transform.PassContext(opt_level=3, config=config, instruments=instruments):
        return tilelang.lower(function, target=target)


def build(source: str, parameters: list[Any], arch: str, every_stage: bool) -> None:
    with suppress(CompilerError):
        with reporting_errors("frontend"):
            function = execute(source)["main"]
        stages = Stages(parameters, function, every=every_stage)
        with reporting_errors("lower"):
            artifact = lower(function, arch, [Instrument(stages.after)])
        if not every_stage:
            with overhead():
                stages.send()
        if arch != "c":
            send(cuda=str(artifact.kernel_source), launches=launches_of(artifact, function))


def try_script(script: str) -> None:
    """Run an exported script. If it fails, its exception is sent."""

    def check() -> None:
        with suppress(CompilerError), reporting_errors("script"):
            execute(script)["check"]()

    isolated(check)


def headers(arch: str) -> None:
    sample = str(lower(execute(SAMPLE)["main"], arch, []).kernel_source)
    directories = [tilelang.env.TILELANG_TEMPLATE_PATH, tilelang.env.CUTLASS_INCLUDE_DIR]
    send(prelude=sample.partition('extern "C"')[0], directories=directories)


def warm_up() -> None:
    logging.disable(logging.CRITICAL)
    lower(execute(SAMPLE)["main"], "sm_90", [])
    # A full collection of what torch has loaded costs as much as several kernels.
    gc.freeze()


HANDLERS = {"build": build, "headers": headers, "try_script": try_script}
