"""The back ends that the option `arch` chooses among, and which cases a campaign gives to each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from tilefuzz.devices.architectures import AMD_ARCHES, compute_capability
from tilefuzz.ir.dtypes import BF16
from tilefuzz.ir.expressions import Buffer, Dot, Reduce
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import WARP, Atomic, Barrier, For, Kernel, WarpOp
from tilefuzz.ir.walk import expressions, find, statements
from tilefuzz.targets.tilelang.spellings.drawing import joins_conditions
from tilefuzz.targets.tilelang.spellings.products import can_be_asynchronous
from tilefuzz.targets.tilelang.style import Style

CPU = "cpu"
HOPPER, BLACKWELL = 90, 100
# How often each is drawn. Code for AMD is only compiled, and so its cases do not count as checked.
WEIGHTS = {"sm_90": 16, "sm_80": 7, "sm_100": 3, "sm_120": 2, "gfx942": 1, "gfx950": 1, CPU: 4}
# The weight of one that has passes for a rare kind of kernel alone.
FAVOURED = 32
WAVEFRONT = 64
# The rows and the columns that one wavefront takes of a product, at least: src/rocm/op/gemm.cc.
_MFMA = 16


def is_cuda(arch: str) -> bool:
    return arch.startswith("sm_")


def tvm_target(arch: str) -> dict[str, str | int]:
    if arch == CPU:
        return {"kind": "c"}
    if is_cuda(arch):
        return {"kind": "cuda", "arch": arch}
    return {"kind": "hip", "mcpu": arch, "thread_warp_size": WAVEFRONT}


def lacking_on_cpu(kernel: Kernel) -> str | None:
    """Name something in a kernel that the CPU back end does not have."""
    # It has no threads: tilelang/cpu/language/kernel.py.
    if any(isinstance(stmt, Barrier | WarpOp) for stmt in statements(kernel.body)):
        return "threads"
    # Its types are those of `PrintType` in src/cpu/codegen/codegen_c.cc. A pass widens any other bf16.
    if any(parameter.dtype is BF16 for parameter in kernel.params):
        return "parameters of bf16"
    dtypes = (each.dtype for each in (*kernel.params, *find(kernel, Buffer), *expressions(kernel)))
    return next((dtype.name for dtype in dtypes if dtype.is_fp8 or dtype.is_packed), None)


def lacking_in_release(kernel: Kernel, arch: str, version: str) -> str | None:
    """Name something in a kernel that a back end got only after this version."""
    is_early = arch == CPU and Version(version).release < (0, 1, 14)
    has_them = any(find(kernel, kind) for kind in (Reduce, Atomic))
    return "reductions or atomics on the CPU" if is_early and has_them else None


def arches_for(kernel: Kernel) -> Sequence[str]:
    """Give the values of `arch` to draw from, each as often as it is to be drawn."""
    left_out = {CPU} if lacking_on_cpu(kernel) else set()
    # A wavefront is no warp.
    left_out |= set(AMD_ARCHES if find(kernel, WarpOp) else ())
    # `mma` takes 8-bit floats from sm_89 on, and gfx942 has formats of its own for them.
    if any(dot.left.dtype.is_fp8 for dot in find(kernel, Dot)):
        left_out |= {"sm_80", "gfx942"}
    weights = WEIGHTS | dict.fromkeys(_favoured(kernel), FAVOURED)
    return [arch for arch, weight in weights.items() if arch not in left_out for _ in range(weight)]


def _favoured(kernel: Kernel) -> Iterator[str]:
    """Yield each back end that has passes for this kind of kernel alone."""
    if joins_conditions(kernel) or any(each.dtype is BF16 for each in expressions(kernel)):
        yield CPU
    if any(map(can_be_asynchronous, find(kernel, Dot))) and not any(
        nest.stages for nest in find(kernel, For)
    ):
        yield "sm_100"


def styled_for(style: Style, arch: str, kernel: Kernel) -> Style:
    """Tell the writer what it writes for. On AMD, a product gets a wavefront for each warp of `threads`."""
    if is_cuda(arch):
        capability = compute_capability(arch)
        return replace(style, capability=capability, has_tma=capability >= HOPPER)
    if arch != CPU and (products := find(kernel, Dot)):
        style = replace(style, threads=WAVEFRONT * _wavefronts(style.threads // WARP, products))
    return replace(style, back_end="cpu" if arch == CPU else "hip", capability=0, has_tma=False)


def _wavefronts(warps: int, products: Sequence[Dot]) -> int:
    """Halve a count until it shares each product out evenly. A wavefront takes more columns than a warp."""
    sizes = [(rows // _MFMA) * (columns // _MFMA) for *_, rows, columns in map(shape_of, products)]
    while warps > 1 and any(size % warps for size in sizes):
        warps //= 2
    return max(warps, 1)
