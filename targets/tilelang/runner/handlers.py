"""Lower TileLang to CUDA with no GPU, and read its stages back."""

import gc
import logging
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import tilelang
from tilelang import tvm

# TileLang has to set up its paths first.
import tvm_ffi  # isort: skip

from ...outside.runner.calls import CompilerError, execute, reporting_errors
from ...outside.runner.channel import isolated, overhead, send
from ...tir.runner.passes import Changes, called_name, pass_instrument
from ...tir.runner.reader import StageReader, UnreadableError
from ...tir.runner.reader.nodes import identity
from .launches import launches_of

# In a checkout, the headers lie outside the package.
FOLDERS = [os.path.join(tilelang.env.TILELANG_TEMPLATE_PATH, "tl_templates"), *tvm_ffi.__path__]
Instrument = pass_instrument(tvm)
# It uses every header that a kernel without tiles can need.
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
        self._name = called_name(name)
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


def lower(function: Any, arch: str, instruments: list[Any], switches: Mapping[str, Any] | None = None) -> Any:
    """Lower a function for `arch`, which is a CUDA architecture, or `c` for the CPU."""
    target = tvm.target.Target("c" if arch == "c" else {"kind": "cuda", "arch": arch})
    known = tvm.transform.PassContext.list_configs() if switches else ()
    # An older version lacks some switches, and also what they would turn off.
    config = {
        "tirx.disable_vectorize": arch == "c",
        **{k: v for k, v in (switches or {}).items() if k in known},
    }
    with target, tvm.transform.PassContext(opt_level=3, config=config, instruments=instruments):
        return tilelang.lower(function, target=target)


def build(
    source: str,
    parameters: list[Any],
    arch: str,
    stages: str,
    watch: bool = False,
    skipped: Collection[str] = (),
    switches: Mapping[str, Any] | None = None,
) -> None:
    """Send the CUDA of a script, and `every` stage, the `last` or `none`."""
    with suppress(CompilerError):
        with reporting_errors("frontend"):
            script = execute(source)
        function = script["main"]
        reading = None if stages == "none" else Stages(parameters, function, every=stages == "every")
        changes = Changes(tvm_ffi.structural_equal) if watch else None
        instrument = Instrument(reading.after if reading else lambda name, module: None, changes, skipped)
        with reporting_errors("lower"):
            artifact = lower(function, arch, [instrument], script.get("PASS_CONFIGS", {}) | (switches or {}))
        if reading and stages == "last":
            with overhead():
                reading.send()
        if changes:
            changes.send()
        if arch != "c":
            send(cuda=str(artifact.kernel_source), launches=launches_of(artifact, function))


def features() -> None:
    has_scheduler = hasattr(tilelang.PassConfigKey, "TL_ENABLE_AUTO_WARP_SPECIALIZATION")
    send(features={"epochs": hasattr(tilelang.language, "reducer_init"), "scheduler": has_scheduler})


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


HANDLERS = {"build": build, "features": features, "headers": headers, "try_script": try_script}
