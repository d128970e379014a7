"""TileLang for `tilefuzz run`: its own lowering and host code, with NVRTC in place of nvcc."""

import os
import shlex
from collections.abc import Callable
from ctypes import c_char
from functools import wraps
from importlib import import_module
from inspect import signature
from math import prod
from typing import Any

import tilelang
import torch
from tilelang import tvm

# TileLang has to set up its paths first.
import tvm_ffi  # isort: skip

from ...emulated.runner import card
from ...emulated.runner.client import compile_cuda
from ...emulated.runner.timing import run_once
from ...tir.runner.host_code import adapt_host_code
from ...tir.runner.launching import adapt_runtime, register, register_kernels, with_original_errors

# By the numbers of `cudaDeviceAttr`.
_ATTRIBUTES = {
    1: card.THREADS_PER_BLOCK,
    12: card.REGISTERS,
    81: card.SHARED_BYTES + 1024,
    108: card.L2_BYTES,
}
_CACHE_HINTS = ("__tvm_cuda_stream_set_access_policy_window", "__tvm_cuda_stream_reset_access_policy_window")


def source_with_lines(generate: Callable[..., Any], module: Any, target: Any) -> str:
    """From 0.1.14 on, TileLang can mark its CUDA with the lines of Python that it came from."""
    context = tvm.transform.PassContext.current()
    config = dict(context.config)
    if key := getattr(tilelang.PassConfigKey, "TL_EMIT_LINE_DIRECTIVES", None):
        config[key.value] = True
    with tvm.transform.PassContext(opt_level=context.opt_level, config=config):
        return str(generate(module, target).inspect_source())


def as_list(flags: Any) -> list[str]:
    return [flags] if isinstance(flags, str) else list(map(str, flags or ()))


def build(module: Any, target: Any) -> Any:
    generate = tvm_ffi.get_global_func("target.build.tilelang_cuda_without_compile")
    config = tvm.transform.PassContext.current().config
    flags = shlex.split(" ".join(as_list(config.get("tl.device_compile_flags"))))
    code = compile_cuda(
        "tilelang",
        source_with_lines(generate, module, target),
        arch=str(target.attrs["arch"]),
        directories=[tilelang.env.TILELANG_TEMPLATE_PATH, tilelang.env.CUTLASS_INCLUDE_DIR],
        flags=flags + ["--use_fast_math"] * bool(config.get("tl.enable_fast_math", False)),
    )
    register_kernels(module, code, least_extent=0)
    return generate(module, target)


def outputs(function: Any) -> list[Any]:
    """From 0.1.14 on, the host code allocates these."""
    return [function.buffer_map[function.params[int(n)]] for n in function.attrs.get("tilelang_out_idx", ())]


def with_arguments(
    function: Callable[..., Any], change: Callable[[dict[str, Any]], Any]
) -> Callable[..., Any]:
    """Wrap a function, so that `change` gives new values for some of its arguments, which it sees by name."""

    @wraps(function)
    def changed(*arguments: Any, **keywords: Any) -> Any:
        bound = signature(function).bind(*arguments, **keywords)
        bound.arguments.update(change(bound.arguments))
        return function(*bound.args, **bound.kwargs)

    return changed


def through_tvm_ffi(given: dict[str, Any]) -> dict[str, str]:
    """The other ways to call a CUDA kernel need nvcc or the driver, and run the same kernel."""
    needs_cuda = given["target"].kind.name == "cuda" and given["requested"] in ("cython", "nvrtc")
    return {"requested": "tvm_ffi"} if needs_cuda else {}


def marked_for_nvrtc(given: dict[str, Any]) -> dict[str, list[str]]:
    if given.get("execution_backend") != "nvrtc":
        return {}
    return {"compile_flags": [*as_list(given.get("compile_flags")), "-DTILEFUZZ_PLAIN_NVRTC"]}


def adapt_backends() -> None:
    jit = vars(import_module("tilelang.jit"))
    jit["cached"] = with_arguments(jit["cached"], marked_for_nvrtc)
    backends = import_module("tilelang.backend.execution_backend")
    owner, name = backends, "resolve_execution_backend_spec"
    if not hasattr(owner, name):
        owner, name = import_module("tilelang.backend.module").BackendModule, "resolve_execution_backend"
    else:
        kernels = import_module("tilelang.jit.kernel")
        setattr(kernels, name, with_arguments(getattr(owner, name), through_tvm_ffi))
    setattr(owner, name, with_arguments(getattr(owner, name), through_tvm_ffi))


def adapt_calls() -> None:
    call = tvm.runtime.Executable.__call__

    def call_with_known_tensors(executable: Any, *arguments: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, torch.Tensor):
                # It makes the tensor's memory known, and TVM takes the address by another way.
                argument.data_ptr()
        with with_original_errors():
            return call(executable, *arguments)

    tvm.runtime.Executable.__call__ = call_with_known_tensors


def tensor_at(address: int, buffer: Any, scalars: dict[Any, int]) -> Any:
    """Describe memory as a buffer whose extents depend on the kernel's scalars. It is no new storage."""
    analyzer = tvm.arith.Analyzer()
    for variable, value in scalars.items():
        analyzer.bind(variable, tilelang.language.cast(value, variable.dtype))
    shape = [int(analyzer.simplify(extent)) for extent in buffer.shape]
    dtype = tilelang.language.dtype(buffer.dtype).as_torch()
    memory = (c_char * (prod(shape) * dtype.itemsize)).from_address(address)
    return tvm_ffi.from_dlpack(torch.frombuffer(memory, dtype=dtype).view(shape))


def adapt_pointers() -> None:
    """The backend `cython` takes a number for a `T.ptr`, where `tvm_ffi` wants a tensor."""
    call = tilelang.JITKernel.__call__

    def call_with_tensors(kernel: Any, *arguments: Any, **keywords: Any) -> Any:
        function, passed = kernel.prim_func, list(arguments)
        given = [each for n, each in enumerate(function.params) if n not in kernel.adapter.result_idx]
        numbers = {n: value for n, value in enumerate(arguments[: len(given)]) if type(value) is int}
        scalars = {given[n]: value for n, value in numbers.items() if "int" in str(given[n].dtype)}
        for n, value in numbers.items():
            if given[n] in function.buffer_map:
                passed[n] = tensor_at(value, function.buffer_map[given[n]], scalars)
        return call(kernel, *passed, **keywords)

    tilelang.JITKernel.__call__ = call_with_tensors


def adapt_detection() -> None:
    """Have TileLang and its test markers find the card, with no toolkit and no runtime library."""
    vars(import_module("tilelang.cuda.target"))["check_cuda_availability"] = lambda: True
    driver = import_module("tilelang.carver.arch.driver.cuda_driver")
    vars(driver)["get_device_attribute"] = lambda attribute, device_id=0: _ATTRIBUTES[attribute]
    device = tvm.device
    tvm.device = lambda kind, *index: tvm.cuda() if str(kind).startswith("cuda") else device(kind, *index)


def adapt_tuning() -> None:
    profiler, bench = import_module("tilelang.profiler"), import_module("tilelang.profiler.bench")
    vars(profiler)["do_bench"] = vars(bench)["do_bench"] = run_once(bench.do_bench)
    # A limit that is meant for a GPU would drop every configuration.
    tuner = import_module("tilelang.autotuner.tuner").AutoTuner
    tuner.run = with_arguments(tuner.run, lambda _: {"timeout": 0})


def install() -> None:
    # What is built or timed here must never be loaded for a real card, nor the other way round.
    os.environ["TILELANG_DISABLE_CACHE"] = os.environ["TILELANG_AUTO_TUNING_DISABLE_CACHE"] = "1"
    os.environ["TILELANG_CACHE_DIR"] = os.path.join(card.SETTINGS["folder"], "tilelang")
    adapt_runtime()
    adapt_detection()
    adapt_host_code(tilelang.transform, outputs)
    register("target.build.tilelang_cuda", build)
    for name in _CACHE_HINTS:
        register(name, lambda *arguments: 0)
    adapt_backends()
    adapt_calls()
    adapt_pointers()
    adapt_tuning()
