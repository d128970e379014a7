"""The options that campaigns draw, and which of them can bear on a case."""

import zlib
from collections.abc import Iterable
from contextlib import suppress

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import E4M3, F32, I32
from tilefuzz.ir.expressions import Buffer, Cast, Dot, ExprBase, Math, Reduce, Select
from tilefuzz.ir.printer import print_kernel
from tilefuzz.ir.shapes import has_tiles, shape_of
from tilefuzz.ir.statements import ORDERED_LOOPS, Atomic, For, Kernel
from tilefuzz.ir.walk import find, walk
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import counts_from_zero
from tilefuzz.targets.target import option_key
from tilefuzz.targets.triton.accesses import memory_accesses
from tilefuzz.targets.triton.backends import COMPILE_OPTIONS
from tilefuzz.targets.triton.descriptors import describable
from tilefuzz.targets.triton.reductions import reduction_of
from tilefuzz.targets.triton.spellings import flattenable_loops, specializable_loops, steady_accesses
from tilefuzz.targets.triton.style import IDIOMS, RECENT_IDIOMS, Style
from tilefuzz.targets.triton.style import Drawn as Drawn
from tilefuzz.targets.triton.writer import Writer, script_of


def _weighted(**weights: int) -> tuple[str, ...]:
    return tuple(value for value, weight in weights.items() for _ in range(weight))


DEFAULT_WARPS = 4
# For every target that starts from Triton source. The first value is the default, and a repeat adds weight.
SOURCE_OPTIONS: Drawn = {
    "block": (1024, 1024, 1024, 128, 16, 4),
    "reductions": (True, True, False),
    "other": (True, True, True, False),
    "count_trips": (False, False, True),
    "mask_arms": (False, True),
    "widen_indices": (False, True),
    "advance": (False, True),
}
# The idioms that any back end should take, in the spellings that every version has.
PORTABLE_IDIOMS: Drawn = {
    key: [value for value in IDIOMS[key] if (key, value) not in RECENT_IDIOMS and value != "constexpr"]
    for key in [
        "functions",
        "cdiv",
        "broadcast",
        "zeros_like",
        "new_axis",
        "reduce",
        "shapes",
        "hints",
        "static_range",
        "launch",
    ]
}
CUDA_OPTIONS: Drawn = {
    "num_warps": (DEFAULT_WARPS, 1, 1, 2, 8),
    **SOURCE_OPTIONS,
    # Without it, each such operation fails, so a campaign mostly draws it.
    "widen_fp8": (False, True, True, True),
    "arch": _weighted(sm_90=45, sm_80=27, sm_100=3, sm_103=1, sm_120=4, gfx942=2, gfx950=2),
    "access": ("pointers", "pointers", "host", "device"),
    # The precisions of bf16 pieces are left out: they need not be exact where the case is.
    "precision": ("tf32", "tf32", "tf32x3", "ieee"),
    "sem": ("acq_rel", "relaxed", "relaxed", "acquire", "release"),
    "flatten": (False, True),
    "warp_specialize": (False, True, True, True),
    **IDIOMS,
    **{key: option.values for key, option in COMPILE_OPTIONS.items()},
}
# Nothing here runs a product for AMD, for sm_100 or for a cluster, though most of their passes wait for one,
# and for several options at once. So one kernel of products in so many gets these, and the others can be run.
_UNRUN_PRODUCTS = 3
_UNRUN: Drawn = {
    "arch": _weighted(sm_100=3, sm_103=1, gfx942=4, gfx950=2),
    "num_warps": (DEFAULT_WARPS, DEFAULT_WARPS, DEFAULT_WARPS, 8),
    "num_ctas": (1, 2),
    "clc": (False, False, True),
}
# AMD's schedules of a loop are written for two stages, and for four warps at these sizes.
_UNRUN_TWO_STAGES: Drawn = {
    "arch": _weighted(sm_100=2, gfx942=7, gfx950=1),
    "num_warps": (*[DEFAULT_WARPS] * 7, 8),
}
# Blackwell has passes for reducing the rows of a product that is as tall as tensor memory. Few kernels do so.
_TENSOR_MEMORY_ROWS = 128
_TALL_REDUCTIONS: Drawn = {"arch": ("sm_103",), "num_warps": (DEFAULT_WARPS, 8), "num_ctas": (1,)}
_RUN: Drawn = {"arch": _weighted(sm_90=10, sm_80=5, sm_120=1), "num_ctas": (1,)}
# Hopper's own products need whole groups of four warps, and few warps make long code of a large tile.
_PRODUCT_WARPS = (*[DEFAULT_WARPS] * 6, 8, 2, 1)
_TILE_WARPS = (DEFAULT_WARPS, DEFAULT_WARPS, 8, 2, 1)
# Few loops can be specialised, and on Hopper only with four warps. So such a case mostly gets those.
_SPECIALIZING: Drawn = {
    "num_warps": (*[DEFAULT_WARPS] * 9, 8),
    "arch": _weighted(sm_90=9, sm_80=1),
}


def source_options(case: Case) -> Drawn:
    """Give those of `SOURCE_OPTIONS` that can change how a case is written."""
    nodes = list(walk(case.kernel))
    loops = [node for node in nodes if isinstance(node, For)]
    has_lanes = any(loop.kind not in ORDERED_LOOPS and not has_tiles(loop.body) for loop in loops)
    reduces = any(map(reduction_of, loops))
    has_arms = any(isinstance(node, Select) and node.lazy for node in nodes)
    indices = (index for access in memory_accesses(case.kernel) for index in access.indices)
    bears = {
        "block": has_lanes,
        "reductions": reduces,
        "other": has_lanes or reduces or has_arms,
        "count_trips": not all(map(counts_from_zero, loops)),
        "mask_arms": has_arms,
        "widen_indices": any(index.dtype.bits < I32.bits for index in indices),
    }
    keys = [
        *filter(bears.get, bears),
        *(f"advance.{loop.var.name}" for loop in loops if steady_accesses(loop)),
    ]
    return {key: SOURCE_OPTIONS[option_key(key)] for key in keys}


def cuda_options(case: Case) -> Drawn:
    """Give those of `CUDA_OPTIONS` that can bear on a case, some for each buffer or loop."""
    kernel, described = case.kernel, describable(case)
    products, specializable = find(kernel, Dot), list(specializable_loops(kernel, described))
    keys = [
        *["widen_fp8"] * any(node.dtype.is_fp8 for node in find(kernel, ExprBase)),
        *offered_idioms(case),
        *_compile_keys(kernel),
        *["precision"] * any(product.left.dtype is F32 for product in products),
        *(f"access.{access.buffer.name}" for access in described),
        *(f"sem.{atomic.buffer.name}" for atomic in find(kernel, Atomic)),
        *(f"flatten.{loop.var.name}" for loop in flattenable_loops(kernel)),
        *(f"warp_specialize.{loop.var.name}" for loop in specializable),
    ]
    warps = _PRODUCT_WARPS if products else _TILE_WARPS if has_tiles(kernel) else CUDA_OPTIONS["num_warps"]
    drawn = {
        "num_warps": warps,
        **source_options(case),
        **{key: CUDA_OPTIONS[option_key(key)] for key in keys},
    }
    drawn["arch"] = CUDA_OPTIONS["arch"]
    if products:
        drawn |= _product_options(kernel, is_specializable=bool(specializable))
    return drawn if _suits_ampere(kernel) else drawn | {"arch": [a for a in drawn["arch"] if a != "sm_80"]}


def _product_options(kernel: Kernel, is_specializable: bool) -> Drawn:
    """Give a kernel of products the back ends that suit it. Its text decides whether they can run it."""
    lot = zlib.crc32(print_kernel(kernel).encode()) % _UNRUN_PRODUCTS
    tall = {shape for shape in map(shape_of, find(kernel, Dot)) if shape[0] == _TENSOR_MEMORY_ROWS}
    if lot != 1 and any(each.axis == 1 and shape_of(each.value) in tall for each in find(kernel, Reduce)):
        return _TALL_REDUCTIONS
    if lot:
        return {**_RUN, **(_SPECIALIZING if is_specializable else {})}
    loops = (loop for loop in find(kernel, For) if loop.kind == "range" and find(loop.body, Dot))
    has_two_stages = not is_specializable and any(loop.stages in (None, 2) for loop in loops)
    return {**_UNRUN, **(_UNRUN_TWO_STAGES if has_two_stages else {})}


def offered_idioms(case: Case) -> Iterable[str]:
    """Give the idioms that bear on a case: those for which the writer asks as it writes it plainly."""
    writer = Writer(case, Style())
    with suppress(UnsupportedError):
        script_of(case, writer)
    return writer.offered


def _compile_keys(kernel: Kernel) -> list[str]:
    has_products, has_floats = bool(find(kernel, Dot)), any(e.dtype.is_float for e in find(kernel, ExprBase))
    bears = {
        **dict.fromkeys(("num_stages", "matrix_instr_nonkdim", "kpack"), has_products),
        "enable_fp_fusion": has_floats,
        "enable_reflect_ftz": has_floats and bool(find(kernel, Math)),
        # Hopper's products cannot spill their accumulators.
        "maxnreg": not has_products,
        "num_ctas": has_tiles(kernel),
    }
    return [key for key in COMPILE_OPTIONS if bears.get(key, True)]


def _suits_ampere(kernel: Kernel) -> bool:
    """Tell whether `sm_80` has all that a kernel needs.

    It lacks e4m3 (backends/nvidia/compiler.py, `parse_options`), and need not saturate a cast to e5m2.
    """
    return not any(
        node.dtype is E4M3 or (isinstance(node, Cast) and node.dtype.is_fp8)
        for node in walk(kernel)
        if isinstance(node, Buffer | ExprBase)
    )
