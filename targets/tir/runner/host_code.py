"""Adapt the host code of a CUDA build for `tilefuzz run`.

It still checks the arguments and computes each launch, but it takes CPU tensors, and it calls the functions
of `launching` where it would call CUDA.
"""

import itertools
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from .launching import BEGIN, BUILD, LEND, launcher_name
from .reader.nodes import KERNEL_LAUNCHES, Node, kind, operator

KERNELS = "tilefuzz.kernels"
# DLPack's number for the CPU.
_CPU = 1
Buffers = Callable[[Node], list[Node]]
_builds = itertools.count()


def is_cuda(function: Node) -> bool:
    return (
        kind(function) == "PrimFunc"
        and "target" in function.attrs
        and target_of(function).kind.name == "cuda"
    )


def target_of(function: Node) -> Any:
    return function.attrs["target"]


def call(name: str, *arguments: Any) -> Node:
    return tirx.Evaluate(tirx.call_packed(name, *arguments))


def lend(buffer: Node) -> Node:
    """Have the host code say where a compact buffer is, and how large."""
    dtype = tvm.DataType(str(buffer.dtype))
    bits = reduce(lambda n, extent: n * tirx.Cast("int64", extent), buffer.shape, dtype.bits * dtype.lanes)
    return call(LEND, buffer.data, (bits + 7) // 8, str(dtype))


def rewritten(body: Node, rewrite: Callable[[Node], Node]) -> Node:
    if hasattr(tirx, "stmt_functor"):
        return tirx.stmt_functor.ir_transform(body, None, rewrite)
    return tvm_ffi.structural_map(body, rewrite)


def for_cpu_tensors(unknown_buffers: Buffers, module: Any) -> Any:
    """Give the functions of a module a number for their build, and its host functions the CPU as device."""
    functions = {name: function for name, function in module.functions.items() if is_cuda(function)}
    kernels = [
        str(f.attrs.get("global_symbol", name.name_hint))
        for name, f in functions.items()
        if not target_of(f).host
    ]
    build, module = next(_builds), module.clone()
    for name, function in functions.items():
        function = function.with_attr(BUILD, build)
        if host := target_of(function).host:
            config = {**target_of(function).export(), "target_device_type": _CPU}
            config.pop("host")
            loans = map(lend, unknown_buffers(function))
            function = function.with_body(tirx.SeqStmt([call(BEGIN), *loans, function.body]))
            function = function.with_attr({"target": tvm.target.Target(config, host), KERNELS: kernels})
        module[name] = function
    return module


def with_emulated_launches(function: Node) -> Node:
    """Under its own name, a kernel would be found in the CUDA module, and launched by the driver."""
    kernels = set(map(str, function.attrs[KERNELS]))

    def rewrite(node: Node) -> Node:
        if kind(node) == "AllocBuffer" and node.buffer.scope() == "global":
            return tirx.SeqStmt([node, lend(node.buffer)])
        if kind(node) == "Evaluate" and operator(node.value) in KERNEL_LAUNCHES:
            entry, *arguments = node.value.args
            if entry.value in kernels:
                return call(launcher_name(int(function.attrs[BUILD]), entry.value), *arguments)
        return node

    return function.with_body(rewritten(function.body, rewrite))


def redirect_launches(module: Any) -> Any:
    module = module.clone()
    for name, function in list(module.functions.items()):
        if KERNELS in function.attrs:
            module[name] = with_emulated_launches(function)
    return module


def insert_before(passes: Any, name: str, adapt: Callable[[Any], Any]) -> None:
    make = getattr(passes, name)

    def make_adapted(*arguments: Any) -> Any:
        ours = tvm.transform.module_pass(lambda module, _: adapt(module), opt_level=0, name="AdaptHostCode")
        return tvm.transform.Sequential([ours, make(*arguments)])

    setattr(passes, name, make_adapted)


def adapt_host_code(passes: Any, unknown_buffers: Buffers) -> None:
    """`passes` is the module from which the compiler's pipeline takes `MakePackedAPI`.

    `unknown_buffers` gives those parameters of a function whose memory only the host code can locate.
    """
    insert_before(passes, "MakePackedAPI", partial(for_cpu_tensors, unknown_buffers))
    insert_before(tirx.transform, "LowerTVMBuiltin", redirect_launches)
