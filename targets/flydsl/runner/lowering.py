"""Take a FlyDSL launcher through FlyDSL's own pipeline, with no GPU. Exported scripts hold this text."""

import re
from contextlib import suppress
from typing import Any
from unittest import mock

from flydsl._mlir import ir
from flydsl._mlir._mlir_libs._mlirDialectsLLVM import translate_module_to_llvmir
from flydsl._mlir.passmanager import PassManager
from flydsl.compiler import get_backend
from flydsl.compiler.jit_function import MlirCompiler


class TracedError(Exception):
    """Ends a launch before it needs a linker or a GPU."""


def traced(launch: Any, arguments: list[Any]) -> Any:
    """The module that FlyDSL is about to compile."""
    modules = []

    def take(source: Any, *_: Any, **__: Any) -> None:
        ir.Context.current.enable_multithreading(False)
        modules.append(ir.Module.parse(str(source)))
        raise TracedError

    with mock.patch.object(MlirCompiler, "compile", take), suppress(TracedError):
        launch(*arguments)
    return modules[0]


def pipeline() -> list[tuple[str, str]]:
    """List the name and the text of each pass but the last, which links a GPU binary."""
    passes = []
    for fragment in get_backend().pipeline_fragments(compile_hints={})[:-1]:
        nested = re.fullmatch(r"(gpu\.module\()(.*)(\))", fragment)
        before, inner, after = nested.groups() if nested else ("", fragment, "")
        for name, options in re.findall(r"([\w-]+)(\{.*?\})?", inner):
            passes.append((name, f"builtin.module({before}{name}{options}{after})"))
    return passes


def run_pass(module: Any, text: str) -> None:
    PassManager.parse(text, module.context).run(module.operation)


def llvm_ir(module: Any) -> str:
    (device,) = (op.operation for op in module.body.operations if op.operation.name == "gpu.module")
    return str(translate_module_to_llvmir(device))
