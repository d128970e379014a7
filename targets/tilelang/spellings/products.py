"""Write a product as `T.gemm`, with an instruction whose waits are left to the kernel, or by hand."""

from collections.abc import Mapping
from dataclasses import replace

from tilefuzz.ir.dtypes import I8
from tilefuzz.ir.expressions import Buffer, Dot
from tilefuzz.ir.statements import For, Kernel
from tilefuzz.ir.walk import find, header, statements
from tilefuzz.targets.tilelang.choices import PLAIN
from tilefuzz.targets.tilelang.operations.selection import owner
from tilefuzz.targets.tilelang.spellings.base import BLACKWELL, HALVES, HOPPER, KernelWriter, call
from tilefuzz.targets.tilelang.spellings.tensor_cores import (
    GROUP_ROWS,
    HandWrittenProduct,
    can_be_by_hand,
    wgmma,
)
from tilefuzz.targets.tilelang.spellings.threads import WARP_GROUP
from tilefuzz.targets.tilelang.style import Style

ASYNCHRONOUS, BY_HAND = ("async", "groups"), ("emitter", "ptx")


def can_be_asynchronous(product: Dot) -> bool:
    """Tell whether a warp group can take a product, once that is padded."""
    return product.left.dtype in HALVES and can_be_by_hand(product)


def gemm(
    writer: KernelWriter,
    product: Dot,
    result: Buffer,
    operands: tuple[str, str],
    keywords: Mapping[str, object],
) -> list[str]:
    kind, style = writer.style_of(result).gemm, writer.style
    plain = [call("gemm", *operands, writer.name(result.name), **keywords)]
    # A pipeline would take the statements apart.
    if writer.has_pipeline:
        return plain
    if kind != PLAIN and _has_tensor_memory(style, product) and writer.mapped.threads == WARP_GROUP:
        return HandWrittenProduct(writer, product, result).with_tcgen05(arrives_itself=kind in ASYNCHRONOUS)
    if kind in BY_HAND and can_be_by_hand(product):
        return _by_hand(writer, product, result)
    factors = (each for each in find((product.left, product.right), Buffer) if each.dtype in HALVES)
    fits = writer.mapped.threads == WARP_GROUP and all(writer.storage(each) == "shared" for each in factors)
    if not (kind in ASYNCHRONOUS and can_be_asynchronous(product) and _has_wgmma(writer)):
        return plain
    if fits and result.shape[0] == GROUP_ROWS:
        return wgmma(writer.name(result.name), result.size, operands, keywords, is_grouped=kind == "groups")
    is_one_group = writer.mapped.threads == WARP_GROUP
    return (
        HandWrittenProduct(writer, product, result).with_wgmma_gemm(is_grouped=kind == "groups")
        if is_one_group
        else plain
    )


def with_warp_group(kernel: Kernel, style: Style) -> Style:
    """Give a block one warp group, if the spelling of the kernel's only product needs that."""
    products = [(stmt, dot) for stmt in statements(kernel.body) for dot in find(header(stmt), Dot)]
    if len(products) != 1 or any(loop.stages for loop in find(kernel, For)):
        return style
    ((stmt, product),) = products
    kind = style.of(owner(stmt)).gemm
    needs_wgmma = kind in ASYNCHRONOUS and style.capability == HOPPER and can_be_asynchronous(product)
    needs_group = needs_wgmma or (kind != PLAIN and _has_tensor_memory(style, product))
    return replace(style, threads=WARP_GROUP) if needs_group else style


def _has_tensor_memory(style: Style, product: Dot) -> bool:
    return style.capability == BLACKWELL and can_be_asynchronous(product)


def _has_wgmma(writer: KernelWriter) -> bool:
    style = writer.style
    is_allowed = style.capability == HOPPER and not style.switches.get("tl.disable_wgmma")
    return is_allowed and writer.mapped.threads % WARP_GROUP == 0


def _by_hand(writer: KernelWriter, product: Dot, result: Buffer) -> list[str]:
    style, written = writer.style_of(result), HandWrittenProduct(writer, product, result)
    is_bytes = product.left.dtype is I8
    if style.gemm == "emitter" and not is_bytes:
        return written.with_emitter()
    if is_bytes:
        return written.with_dp4a()
    if _has_wgmma(writer):
        return written.with_wgmma(left_in_registers=style.operands in ("left", "both"))
    return written.with_mma()
