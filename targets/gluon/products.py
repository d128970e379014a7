"""Write a product as a function, for each kind of instruction that Gluon offers."""

import math
from collections.abc import Callable, Iterator

from tilefuzz.ir.dtypes import F16, F32, F64, DType
from tilefuzz.ir.expressions import Dot, Shape
from tilefuzz.ir.shapes import shape_of
from tilefuzz.targets.gluon import layouts, shared
from tilefuzz.targets.gluon.functions import Function
from tilefuzz.targets.gluon.style import Machine
from tilefuzz.targets.gluon.variants import Variant
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.triton.tiles import LEAST_DEPTH_BYTES
from tilefuzz.targets.triton.values import triton_type

# `dot_fma` is unrolled, so a thread gets at most so many multiplications where tensor cores can take them.
MOST_MULTIPLICATIONS = 2048
# From here on, `mma.sync` takes 8-bit floats (PTX ISA, "mma").
FP8_CAPABILITY = 89
# So many terms share one scale, which is a power of two with this bias (language/core.py, `dot_scaled`).
_SCALE_GROUP, _SCALE_BIAS = 32, 127
# The neighbours that one lane gives to an `mfma`, by their bits.
_MFMA_WIDTHS = {8: 8, 16: 4, 32: 1}


def _widened(dtype: DType) -> list[str]:
    return [f"{name} = {name}.to({triton_type(dtype)})" for name in "ab"]


def _fma(dot: Dot, machine: Machine, variant: Variant) -> Function | None:
    """Operands that are floats have the accumulator's type (AccelerateMatmul.cpp). Only AMD takes i8."""
    shape = shape_of(dot)
    is_long = math.prod(shape) * shape_of(dot.left)[-1] > MOST_MULTIPLICATIONS * machine.threads
    if machine.capability and dot.dtype is not F64 and (is_long or not dot.dtype.is_float):
        return None
    layout = layouts.blocked(shape, machine, variant)
    parameters = {"a": layouts.operand(layout, 0, 0), "b": layouts.operand(layout, 1, 0), "total": layout}
    casts = _widened(dot.dtype) if dot.dtype.is_float and dot.left.dtype is not dot.dtype else []
    return Function(parameters, [*casts, "return gl.dot_fma(a, b, total)"], shape, layout)


def _mma_v2(dot: Dot, machine: Machine, variant: Variant) -> Function | None:
    if not machine.capability or dot.dtype is F64:
        return None
    shape, depth = shape_of(dot), shape_of(dot.left)[-1]
    is_widened = dot.left.dtype.is_fp8 and machine.capability < FP8_CAPABILITY
    least = max(32 // (F16 if is_widened else dot.left.dtype).bits, 1)
    # The four threads of a quad hold `k_width` neighbours each, twice over for one instruction.
    k_width = variant.pick([least, *(n for n in (1, 2, 4, 8) if least <= n <= depth // 8)])
    layout = layouts.mma_v2(shape, machine, variant)
    a, b = (layouts.operand(layout, index, k_width) for index in (0, 1))
    precision = ', input_precision="tf32"' * (dot.left.dtype is F32)
    lines = [*_widened(F16) * is_widened, f"return ampere.mma_v2(a, b, total{precision})"]
    return Function({"a": a, "b": b, "total": layout}, lines, shape, layout)


def _staged(name: str, dtype: DType, shape: Shape, depth_axis: int, variant: Variant) -> str:
    """Put an operand in shared memory. Only a 16-bit one may lie along its other axis (PTX ISA, "wgmma")."""
    may_turn = dtype.bits == 16 and shape[1 - depth_axis] * dtype.bytes >= 32
    transposed = (depth_axis == 0) != (may_turn and variant.pick((False, True)))
    swizzle = variant.pick(shared.swizzles(shape, dtype, transposed)[:-1])
    layout = shared.nvmma_text(swizzle, dtype, 2, transposed)
    return f"{name} = {shared.allocation(dtype, shape, layout, name)}"


def _suits_groups(dot: Dot) -> bool:
    """Tell whether a product has the rows and columns that a group of four warps works on."""
    shape, dtype = shape_of(dot), dot.left.dtype
    is_deep = shape_of(dot.left)[-1] * dtype.bytes >= LEAST_DEPTH_BYTES
    return len(shape) == 2 and shape[0] >= 64 and shape[1] >= 8 and is_deep and dtype.bits <= 32


def _wgmma(dot: Dot, machine: Machine, variant: Variant) -> Function | None:
    if not (machine.has_wgmma and _suits_groups(dot)):
        return None
    shape, dtype = shape_of(dot), dot.left.dtype
    layout = layouts.mma_v3(shape, machine, variant, 256 // dtype.bits)
    a = layouts.operand(layout, 0, 32 // dtype.bits) if variant.pick((False, True)) else None
    lines = [] if a else [_staged("a", dtype, shape_of(dot.left), 1, variant)]
    lines += [_staged("b", dot.right.dtype, shape_of(dot.right), 0, variant), "hopper.fence_async_shared()"]
    keywords = ', precision="tf32"' * (dtype is F32)
    if dot.addend is None and variant.pick((False, True)):
        keywords += ", use_acc=False"
    if variant.pick((False, True)):
        total = variant.pick(("total", "hopper.warpgroup_mma_init(total)"))
        # A wait fails on an 8-bit operand in registers, so that is seldom drawn.
        kept = variant.pick(("b", "b", "b", "a, b") if a else ("b", "a, b"))
        lines += [
            f"pending = hopper.warpgroup_mma(a, b, {total}{keywords}, is_async=True)",
            f"return hopper.warpgroup_mma_wait(num_outstanding=0, deps=[pending, {kept}])[0]",
        ]
    else:
        if dtype.is_fp8 and dot.dtype is F32:
            keywords += variant.pick(("", ", max_num_imprecise_acc=32"))
        lines.append(f"return hopper.warpgroup_mma(a, b, total{keywords})")
    return Function({"a": a, "b": None, "total": layout}, lines, shape, layout)


def _tcgen05(dot: Dot, machine: Machine, variant: Variant) -> Function | None:
    """Accumulate in tensor memory, as in the tutorial `06-tcgen05.py`."""
    shape = shape_of(dot)
    if not (machine.has_tensor_memory and _suits_groups(dot) and dot.dtype.is_float and shape[1] >= 16):
        return None
    block = (variant.pick([n for n in (128, 64) if n <= shape[0]]), shape[1])
    memory = f"blackwell.TensorMemoryLayout({block}, col_stride={32 // dot.dtype.bits})"
    layout = layouts.blocked(shape, machine, variant)
    scales, start = [], "blackwell.tcgen05_mma(a, b, sums"
    if block[0] == 128 and _is_scalable(dot, variant):
        scales, formats = _scales_in_tensor_memory(dot), f'"{dot.left.dtype}", "{dot.right.dtype}"'
        start = f"blackwell.tcgen05_mma_scaled(a, b, sums, a_scale, b_scale, {formats}"
    start += ", use_acc=False" * (dot.addend is None and variant.pick((False, True)))
    message = variant.pick(
        ("32x32b", "32x32b", "16x64b", "16x128b", "16x256b")[: 5 if dot.dtype is F32 else 1]
    )
    lines = [
        _staged("a", dot.left.dtype, shape_of(dot.left), 1, variant),
        _staged("b", dot.right.dtype, shape_of(dot.right), 0, variant),
        f"sums = blackwell.allocate_tensor_memory(total.dtype, {[*shape]}, {memory})",
        "sums.store(gl.convert_layout(total, sums.get_reg_layout()))",
        *scales,
        "done = hopper.mbarrier.allocate_mbarrier()",
        "hopper.mbarrier.init(done, count=1)",
        "hopper.fence_async_shared()",
        *variant.pick(([f"{start})", "blackwell.tcgen05_commit(done)"], [f"{start}, mbarriers=[done])"])),
        "hopper.mbarrier.wait(done, phase=0, deps=[a, b])",
        "hopper.mbarrier.invalidate(done)",
        f"return gl.convert_layout(sums.load(sums.get_reg_layout(gl.num_warps(), {message!r})), {layout})",
    ]
    return Function(dict.fromkeys(("a", "b", "total")), lines, shape, layout)


def _is_scalable(dot: Dot, variant: Variant) -> bool:
    """Choose whether a product of 8-bit floats gets scales, which then cancel out."""
    is_plain = len(shape_of(dot)) == 2 and dot.left.dtype.is_fp8 and dot.dtype is F32
    return is_plain and variant.pick((False, True, True))


def _scales(dot: Dot) -> Iterator[tuple[str, list[int], int]]:
    """Yield the name of each operand, with the shape and the biased exponent of its scales."""
    for name, extent, power in zip("ab", shape_of(dot), (2, -2), strict=True):
        yield name, [extent, shape_of(dot.left)[-1] // _SCALE_GROUP], _SCALE_BIAS + power


def _scales_in_tensor_memory(dot: Dot) -> list[str]:
    lines = []
    for name, shape, exponent in _scales(dot):
        memory = f"blackwell.allocate_tensor_memory(gl.uint8, {shape}, blackwell.TensorMemoryScalesLayout())"
        scales = f"gl.full({shape}, {exponent}, gl.uint8, {name}_scale.get_reg_layout())"
        lines += [f"{name}_scale = {memory}", f"{name}_scale.store({scales})"]
    return lines


def _mfma_scaled(dot: Dot, machine: Machine, variant: Variant) -> Function | None:
    """Use CDNA 4's instructions for 8-bit floats, which take a whole group of terms from each lane."""
    shape, depth = shape_of(dot), shape_of(dot.left)[-1]
    sizes = [n for n in (16, 32) if n <= min(shape[-2:]) and depth >= _SCALE_GROUP * machine.lanes // n]
    if not (machine.cdna == 4 and sizes and _is_scalable(dot, variant)):
        return None
    layout = layouts.mfma(shape, machine, variant, _SCALE_GROUP, variant.pick(sizes))
    a, b = (layouts.operand(layout, index, _SCALE_GROUP // 2) for index in (0, 1))
    lines = []
    for name, own, exponent in _scales(dot):
        spread = f"gl.amd.cdna4.get_mfma_scale_layout({name}.type.layout, {own})"
        lines.append(f"{name}_scale = gl.full({own}, {exponent}, gl.uint8, {spread})")
    given = f'a, a_scale, "{dot.left.dtype}", b, b_scale, "{dot.right.dtype}"'
    lines.append(f"return gl.amd.cdna4.mfma_scaled({given}, total)")
    return Function({"a": a, "b": b, "total": layout}, lines, shape, layout)


def _mfma(dot: Dot, machine: Machine, variant: Variant) -> Function | None:
    """Use the instructions that CDNA 3 and 4 both have (MfmaGroup.cpp). Their sums have 32 bits."""
    shape, dtype = shape_of(dot), F16 if dot.left.dtype.is_fp8 else dot.left.dtype
    if not machine.cdna or dot.dtype.bits != 32 or min(shape[-2:]) < 16:
        return None
    k_width, module = _MFMA_WIDTHS[dtype.bits], f"gl.amd.cdna{machine.cdna}"
    layout = layouts.mfma(shape, machine, variant, k_width)
    a, b = (layouts.operand(layout, index, k_width) for index in (0, 1))
    lines = []
    if dot.left.dtype.is_fp8:
        ones = {name: f"gl.full_like({name}, {_SCALE_BIAS}, dtype=gl.uint8)" for name in "ab"}
        upcasts = [f"{name} = {module}.scaled_upcast({name}, {ones[name]}, gl.float16)" for name in ones]
        lines += variant.pick((_widened(F16), upcasts))
    elif machine.cdna == 4 and len(shape) == 2 and dtype.bits <= 16 and variant.pick((False, True)):
        padded = f"{module}.compute_efficient_padded_shared_layout(a.type.layout, a.shape, a.dtype)"
        lines += [
            f"padded: gl.constexpr = {padded}",
            "if padded is not None:",
            f"    a = {shared.allocation(dtype, shape_of(dot.left), 'padded', 'a')}.load(a.type.layout)",
        ]
    registers = variant.pick(("", "", ', cd_regclass="a"', ', cd_regclass="v"'))
    lines.append(f"return {module}.mfma(a, b, total{registers})")
    return Function({"a": a, "b": b, "total": layout}, lines, shape, layout)


def _of_warps(dot: Dot, machine: Machine, variant: Variant) -> Function | None:
    return (
        _mma_v2(dot, machine, variant) or _mfma_scaled(dot, machine, variant) or _mfma(dot, machine, variant)
    )


def _of_groups(dot: Dot, machine: Machine, variant: Variant) -> Function | None:
    return _wgmma(dot, machine, variant) or _tcgen05(dot, machine, variant)


PRODUCTS: dict[str, Callable[[Dot, Machine, Variant], Function | None]] = {
    "warp": _of_warps,
    "fma": _fma,
    "warpgroup": _of_groups,
}


def product(dot: Dot, wanted: str, machine: Machine, variant: Variant) -> Function:
    """Give `a @ b + total` with the `wanted` instructions, or else with the first that can make it."""
    for kind in (wanted, *PRODUCTS):
        if function := PRODUCTS[kind](dot, machine, variant):
            return function
    raise UnsupportedError(f"this card has no instruction for a product of {dot.left.dtype}")
