"""Schedule, build and run a script in Apache TVM."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import tvm
import tvm_ffi

from ...outside.runner.calls import CompilerError, describe, execute, reporting_errors
from ...outside.runner.channel import overhead, send
from ...tir.runner.native import run_guarded
from ...tir.runner.passes import Changes, pass_instrument
from ...tir.runner.reader import StageReader, UnreadableError
from ...tir.runner.reader.nodes import KERNEL_LAUNCHES, kind, operator, spelling, variable_of
from ...tir.runner.reader.sizes import evaluate
from .pipelines import BEFORE_PIPELINING, pipeline_problem

FOLDERS = list(tvm_ffi.__path__)
Json = dict[str, Any]

INSTRUMENT = pass_instrument(tvm)(lambda name, module: None)


class Session:
    """One case on its way through TVM. With `every_stage`, each changed program is sent."""

    def __init__(self, script: Json, signature: list[Any], every_stage: bool) -> None:
        self.every_stage = every_stage
        with reporting_errors("parse"):
            self.names = execute(script["definitions"])
        main = self.names["main"]
        self.module = self.split = main if isinstance(main, tvm.IRModule) else tvm.IRModule({"main": main})
        self.entry = self.module["main"]
        self.reader = StageReader(signature, self.entry, for_cuda=script["for_cuda"])
        self.synchronized = False
        self.shown: Any = None
        self.is_pipelined = any(call["op"] == "software_pipeline" for call in script["calls"])
        self.reached("parse", self.module)

    def schedule(self, script: Json, skip: str | None) -> None:
        """Apply the steps.

        Refusals that match `skip` are passed over, with the steps that need their results.
        """
        if not script["calls"]:
            return
        with reporting_errors("Schedule"):
            exec(script["lookups"], self.names)
        for call in script["calls"]:
            if all(name in self.names for name in call["needs"]) and self._step(call, skip):
                self.reached(call["op"], self.names["sch"].mod)
            else:
                send(skipped=call["position"])

    def _step(self, call: Json, skip: str | None) -> bool:
        before = self._allocated() if call["op"].startswith("cache_") else None
        with reporting_errors(call["op"]):
            try:
                exec(call["code"], self.names)
            except Exception as error:
                if skip and re.search(skip, "{kind}: {message}".format(**describe(error))):
                    return False
                raise
        if before is not None:
            for name, buffer in self._allocated().items():
                if name not in before and all(kind(extent) == "IntImm" for extent in buffer.shape):
                    send(cache={"position": call["position"], "elements": _elements(buffer)})
        return True

    def _allocated(self) -> dict[str, Any]:
        blocks = (node for node in _statements(self.names["sch"].mod["main"].body) if kind(node) == "SBlock")
        return {buffer.name: buffer for block in blocks for buffer in block.alloc_buffers}

    def build(self, target: Json, changes: Changes | None = None) -> Any:
        INSTRUMENT.watcher, INSTRUMENT.changes = self.reached, changes
        with reporting_errors("build"), tvm.transform.PassContext(instruments=[INSTRUMENT]):
            return tvm.tirx.build(self.module, target=target)

    def reached(self, name: str, module: Any) -> None:
        self.synchronized |= name == "ThreadSync"
        self.module, self.stage = module, name
        if name == BEFORE_PIPELINING and self.is_pipelined:
            with overhead():
                problem = pipeline_problem(module["main"])
            if problem:
                send(declined=f"software_pipeline: {problem}")
                raise CompilerError
        if name == "SplitHostDevice":
            self.split = module.clone()
            self.reader.see(module)
        if self.every_stage and len(module.functions):
            self._show(name, module)

    def _show(self, name: str, module: Any) -> None:
        with overhead():
            if self.shown is not None and tvm_ffi.structural_equal(module, self.shown):
                return
            # Passes change a module in place.
            self.shown = module.clone()
            text = module.script()
        send(stage={"name": name, "kernel": self.read(module), "text": text})

    def last_stage(self) -> Json:
        if text := self.read(self.module):
            return {"name": self.stage, "kernel": text}
        return {"name": "SplitHostDevice", "kernel": self.read(self.split)}

    def read(self, module: Any) -> str | None:
        with overhead(), suppress(UnreadableError):
            return self.reader.read(module, synchronized=self.synchronized)
        return None


def stages(script: Json, signature: list[Any], target: Json | None) -> None:
    """Send the stages of the schedule or, given a target, those of lowering."""
    with suppress(CompilerError):
        session = Session(script, signature, every_stage=not target)
        session.schedule(script, None)
        if target:
            session.every_stage, session.shown = True, session.module.clone()
            # Code generation has no stage to show, and takes longer than all the passes.
            with mock.patch.object(sys.modules["tvm.tirx.build"], "tir_to_runtime"):
                session.build(target)


def compile_and_run(
    script: Json, signature: list[Any], target: Json, skip: str | None, runs: list[Json], watch: bool
) -> None:
    with suppress(CompilerError):
        session = Session(script, signature, every_stage=False)
        session.schedule(script, skip)
        if script["may_unmap"]:
            send(scheduled=session.read(session.module))
        changes = Changes(tvm_ffi.structural_equal) if watch else None
        built = session.build(target, changes)
        if changes:
            changes.send()
        send(last_stage=session.last_stage())
        if target["kind"] == "cuda":
            send(cuda=built.imports[0].inspect_source("cuda") if built.imports else "")
            send(host=_host_program(session.split, script["sizes"]))
        else:
            with reporting_errors("codegen"):
                kernel = built["main"]
            run_guarded(partial(_call, kernel, _parameter_types(session.entry, signature)), runs)


def _parameter_types(function: Any, signature: list[Any]) -> list[tuple[list[int], str] | None]:
    """The shape and type of each buffer, and None for a scalar."""
    buffers = (getattr(function, "buffer_map", {}).get(var, var) for var in function.params)
    shapes = (parameter[2] for parameter in signature)
    return [
        None if shape is None else (shape, str(b.dtype)) for b, shape in zip(buffers, shapes, strict=True)
    ]


def _call(kernel: Any, types: list[tuple[list[int], str] | None], values: list[Any]) -> None:
    kernel(*map(_argument, values, types))


def _argument(value: Any, buffer: tuple[list[int], str] | None) -> Any:
    """See a buffer's bytes as a tensor. An integer is passed as 64 bits with a sign."""
    if buffer:
        return tvm.runtime.from_dlpack(value)._create_view(*buffer)
    return value - 2**64 if isinstance(value, int) and value >= 2**63 else value


def _statements(node: Any) -> Iterator[Any]:
    yield node
    for field in _CHILDREN.get(kind(node), ()):
        child = getattr(node, field)
        for inner in child if field == "seq" else [child] * (child is not None):
            yield from _statements(inner)


_CHILDREN = {
    "SeqStmt": ("seq",),
    "For": ("body",),
    "AttrStmt": ("body",),
    "SBlockRealize": ("block",),
    "SBlock": ("body",),
    "IfThenElse": ("then_case", "else_case"),
}


def _elements(buffer: Any) -> int:
    return int(np.prod([int(extent) for extent in buffer.shape]))


def _host_program(module: Any, given: dict[str, int]) -> Json | None:
    """Give a host function's launches, scratch buffers and run-time sizes, if it does nothing else."""
    launches, scratch, sizes, types = [], {}, dict(given), {}
    for node in _statements(module["main"].body):
        if kind(node) == "AllocBuffer":
            scratch[_name(variable_of(node.buffer))] = _elements(node.buffer) * node.buffer.dtype.itemsize
        elif kind(node) == "Bind":
            types[_name(node.var)] = spelling(node.var)
            try:
                sizes[_name(node.var)] = evaluate(node.value, lambda var: sizes.get(_name(var)))
            except UnreadableError:
                return None
        elif kind(node) == "Evaluate" and operator(node.value) in KERNEL_LAUNCHES:
            launches.append(_launch(module, *node.value.args))
        elif kind(node) not in ("SeqStmt", "AttrStmt", "DeclBuffer", "Evaluate"):
            return None
    return {"launches": launches, "scratch": scratch, "sizes": sizes, "types": types}


def _launch(module: Any, entry: Any, *arguments: Any) -> Json:
    function = module[entry.value]
    extents = (int(extent) for extent in arguments[len(function.params) :])
    return {
        "entry": entry.value,
        "parameters": [_name(var) for var in function.params],
        "extents": dict(zip(map(str, function.attrs["tirx.kernel_launch_params"]), extents, strict=True)),
    }


def _name(var: Any) -> str:
    return str(var.name).removesuffix("_ptr")


def warm_up() -> None:
    """Build a trivial kernel.

    TVM loads its parser and LLVM on first use, and a build without LLVM cannot be tested.
    """
    source = (
        "from tvm.script import tirx as T\n"
        "@T.prim_func(s_tir=True)\n"
        'def main(A: T.Buffer((1,), "int32")):\n'
        "    A[0] = 1\n"
    )
    tvm.tirx.build(execute(source)["main"], target="llvm")["main"]


HANDLERS = {"compile_and_run": compile_and_run, "stages": stages}
