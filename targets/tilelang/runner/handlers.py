"""Lower TileLang with no GPU, and read its stages back."""

import gc
import logging
import os
import runpy
import sys
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tilelang
from tilelang import tvm

# TileLang has to set up its paths first.
import tvm_ffi  # isort: skip

from ...outside.runner.calls import CompilerError, execute, reporting_errors
from ...outside.runner.channel import isolated, overhead, send
from ...tir.runner.passes import Changes, called_name, name_of, pass_instrument
from ...tir.runner.reader import StageReader, UnreadableError
from ...tir.runner.reader.nodes import identity
from . import cpu
from .launches import launches_of

# In a checkout, the headers lie outside the package.
FOLDERS = [os.path.join(tilelang.env.TILELANG_TEMPLATE_PATH, "tl_templates"), *tvm_ffi.__path__]
Instrument = pass_instrument(tvm)
# It uses every header that a kernel without tiles can need.
SAMPLE = """
import tilelang.language as T

@T.prim_func
def main(
    A: T.Tensor((64,), "bfloat16"), B: T.Tensor((64,), "float8_e4m3fn"), C: T.Tensor((64,), "float4_e2m1fn")
):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(64):
            B[i] = T.Cast("float8_e4m3fn", A[i] + T.Cast("bfloat16", C[i]))
"""
# How often each pass runs on the way to CUDA.
RUNS_OF_PASSES = Counter[str]()


class PassCounter:
    def run_before_pass(self, module: Any, info: Any) -> None:
        RUNS_OF_PASSES[name_of(info)] += 1


class Stages:
    """Watches a compilation. With `every`, it sends the stage after each pass that rewrote it."""

    def __init__(self, parameters: list[Any], function: Any, *, every: bool) -> None:
        self._reader = StageReader(parameters, function, for_cuda=True)
        self._reader.counts_from_end = True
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
            self._reader.counts_from_end &= name != "LegalizeNegativeIndex"
            # It makes the only loops whose iterations the CPU runs at once.
            self._synchronized |= name == "MaterializeCPUParallelGrid"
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


def lower(
    function: Any,
    target: Mapping[str, Any],
    instruments: list[Any],
    switches: Mapping[str, Any] | None = None,
) -> Any:
    known = tvm.transform.PassContext.list_configs() if switches else ()
    # An older version lacks some switches, and also what they would turn off.
    config = {key: value for key, value in (switches or {}).items() if key in known}
    described = tvm.target.Target(dict(target))
    with described, tvm.transform.PassContext(opt_level=3, config=config, instruments=instruments):
        return tilelang.lower(function, target=described)


def build(
    source: str,
    parameters: list[Any],
    target: Mapping[str, Any],
    stages: str,
    watch: bool = False,
    skipped: Collection[str] = (),
    switches: Mapping[str, Any] | None = None,
    runs: Sequence[Mapping[str, Any]] = (),
    folder: str = "",
) -> None:
    """Send a script's code, and `every` stage, the `last` or `none`. Code for the CPU makes the `runs`."""
    with suppress(CompilerError):
        with reporting_errors("frontend"):
            script = execute(source)
        function = script["main"]
        reading = None if stages == "none" else Stages(parameters, function, every=stages == "every")
        changes = Changes(tvm_ffi.structural_equal) if watch else None
        instrument = Instrument(reading.after if reading else lambda name, module: None, changes, skipped)
        configs = configs_of(script)
        with reporting_errors("lower"):
            artifact = lower(function, target, [instrument], configs | dict(switches or {}))
        if reading and stages == "last":
            with overhead():
                reading.send()
        if changes:
            changes.send()
        code, launches = str(artifact.kernel_source), launches_of(artifact, function, parameters)
        send(code=code, launches=launches)
        if runs:
            cpu.run_natively(code, launches, runs, folder, parallel=bool(configs.get("tl.cpu_parallel")))


def build_until(source: str, target: Mapping[str, Any], last: str) -> None:
    """Lower a script only to see whether the pass `last` fails on it."""

    has_got_past = False

    def stop(name: str, _: Any) -> None:
        nonlocal has_got_past
        if name == last and target["kind"] == "cuda" and RUNS_OF_PASSES[name] == 1:
            has_got_past = True
            raise RuntimeError("Only an exception ends a lowering early.")

    with suppress(CompilerError):
        with reporting_errors("frontend"):
            script = execute(source)
        if last == "frontend":
            return
        with reporting_errors("lower"):
            try:
                lower(script["main"], target, [Instrument(stop)], configs_of(script))
            except Exception:
                if not has_got_past:
                    raise


def configs_of(script: Mapping[str, Any]) -> dict[str, Any]:
    return {**script["main"].attrs.get("tilelang_pass_configs", {}), **script.get("PASS_CONFIGS", {})}


def features() -> None:
    """Send the names of this version's language and switches, and the C++ compiler for the CPU, if any."""
    configs = list(map(str, tvm.transform.PassContext.list_configs()))
    send(language=dir(tilelang.language), configs=configs, cpp_compiler=cpu.compiler())


def try_script(files: dict[str, str]) -> None:
    """Run the script among an export's files. If it fails, its exception is sent."""

    def check() -> None:
        with tempfile.TemporaryDirectory() as folder, suppress(CompilerError), reporting_errors("script"):
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            sys.path.insert(0, folder)
            runpy.run_path(str(next(Path(folder).glob("repro_*.py"))))

    isolated(check)


def headers(arch: str) -> None:
    sample = str(lower(execute(SAMPLE)["main"], {"kind": "cuda", "arch": arch}, []).kernel_source)
    directories = [tilelang.env.TILELANG_TEMPLATE_PATH, tilelang.env.CUTLASS_INCLUDE_DIR]
    send(prelude=sample.partition('extern "C"')[0], directories=directories)


def warm_up() -> None:
    logging.disable(logging.CRITICAL)
    counter = tvm.instrument.pass_instrument(PassCounter)()
    lower(execute(SAMPLE)["main"], {"kind": "cuda", "arch": "sm_90"}, [counter])
    # A full collection of what torch has loaded costs as much as several kernels.
    gc.freeze()


HANDLERS = {
    "build": build,
    "build_until": build_until,
    "features": features,
    "headers": headers,
    "try_script": try_script,
}
