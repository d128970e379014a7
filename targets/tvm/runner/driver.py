"""TVM for `tilefuzz run`, enough for a script that builds a function and calls it with compact tensors."""

import sys
from functools import partial
from typing import Any

import tvm
import tvm_ffi

from ...emulated.runner import card
from ...emulated.runner.client import compile_cuda
from ...tir.runner.host_code import adapt_host_code
from ...tir.runner.launching import adapt_runtime, register, register_kernels
from ...tir.runner.reader.nodes import Node


def build(generate: Any, module: Any, target: Any) -> Any:
    source = str(generate(module, target).inspect_source("cuda"))
    register_kernels(module, compile_cuda("tvm", source), least_extent=1)
    # With no driver, a CUDA module raises whenever the host code looks for any function.
    return tvm_ffi.get_global_func("runtime.CSourceModuleCreate")(source, "cu", [], [])


def buffer_parameters(function: Node) -> list[Node]:
    """From TVM 0.27 on, a parameter is its own buffer."""
    buffers = (getattr(function, "buffer_map", {}).get(each, each) for each in function.params)
    return [buffer for buffer in buffers if hasattr(buffer, "shape")]


def adapt_targets() -> None:
    """A CUDA target with no architecture gets the card's, as it would from the driver."""
    start = tvm.target.Target.__init__

    def start_with_arch(self: Any, target: Any, *arguments: Any, **keywords: Any) -> None:
        config = {"kind": target} if isinstance(target, str) else target
        if isinstance(config, dict) and config.get("kind") == "cuda":
            target = {"arch": card.ARCH, **config}
        start(self, target, *arguments, **keywords)

    tvm.target.Target.__init__ = start_with_arch


def install() -> None:
    # TileLang brings a TVM of its own, and has its own adapter.
    if "tilelang" in sys.modules:
        return
    adapt_runtime()
    adapt_targets()
    adapt_host_code(tvm.tirx.transform, buffer_parameters)
    register("target.build.cuda", partial(build, tvm_ffi.get_global_func("target.build.cuda")))
