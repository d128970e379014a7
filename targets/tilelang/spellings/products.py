"""Write a product with one of the instructions whose waits are left to the kernel."""

from collections.abc import Mapping

from tilefuzz.ir.dtypes import F32
from tilefuzz.ir.expressions import Buffer, Dot
from tilefuzz.ir.walk import find
from tilefuzz.targets.tilelang.spellings.base import HALVES, HOPPER, KernelWriter, call
from tilefuzz.targets.tilelang.spellings.threads import WARP_GROUP, mbarrier

BLACKWELL = 100
# The rows that one `wgmma` takes.
_ROWS = 64


def gemm(
    writer: KernelWriter,
    product: Dot,
    result: Buffer,
    operands: tuple[str, str],
    keywords: Mapping[str, object],
) -> list[str]:
    style, name, kind = writer.style, writer.name(result.name), writer.style_of(result).gemm
    threads, (rows, columns) = writer.mapped.threads, result.shape
    sources = find((product.left, product.right), Buffer)
    # See `AllowWgmma` and `AllowTcgen5Mma` in TileLang's src/cuda/op/gemm.cc.
    fits = (
        product.left.dtype in HALVES and rows == _ROWS and threads == WARP_GROUP and not writer.has_pipeline
    )
    fits = fits and all(writer.storage(each) == "shared" for each in sources if each.dtype in HALVES)
    if (
        fits
        and kind in ("async", "groups")
        and style.capability == HOPPER
        and not style.switches.get("tl.disable_wgmma")
    ):
        registers = result.size * result.dtype.bits // 32 // threads
        return [
            call("wgmma_gemm", *operands, name, **keywords),
            call("wait_wgmma" if kind == "async" else "warpgroup_wait", "0"),
            call("warpgroup_fence_operand", name, num_regs=registers),
        ]
    if (
        fits
        and kind == "tmem"
        and style.capability == BLACKWELL
        and result.dtype is F32
        and columns % _ROWS == 0
    ):
        memory = writer.declare("tm", call("alloc_tmem", str(result.shape), writer.dtype(F32)))
        barrier, wait = mbarrier(writer, 1)
        first = [] if product.addend is None else [call("copy", name, memory)]
        issue = call("tcgen05_gemm", *operands, memory, **keywords, mbar=barrier)
        return [*first, issue, *wait, call("copy", memory, name)]
    return [call("gemm", *operands, name, **keywords)]
