"""The options that a campaign draws, and which of them bear on a case."""

from collections.abc import Iterator, Mapping, Sequence

from tilefuzz.ir.case import OptionValue
from tilefuzz.ir.dtypes import F32
from tilefuzz.ir.expressions import Buffer, Dot, Reduce, Scan, Shape
from tilefuzz.ir.shapes import has_tiles, shape_of, works_on_tiles
from tilefuzz.ir.statements import WARP, Alloc, Atomic, For, Kernel, Let, Stmt, Write
from tilefuzz.ir.walk import expressions, find, header, statements
from tilefuzz.targets.tilelang.operations.forms import REDUCTIONS, SCANS
from tilefuzz.targets.tilelang.operations.selection import SCAN_THREADS, owner
from tilefuzz.targets.tilelang.spellings.drawing import DRAWN, spellings_for
from tilefuzz.targets.tir.options import SPELLINGS

Choices = Mapping[str, Sequence[OptionValue]]

_MAPPINGS: Choices = {
    "threads": (32, 8, 48, 64, 128),
    "copies": (False, True),
    "fragments": (False, True),
    "staged": (False, True),
    # Few kernels with a parallel loop of int64 get through layout inference.
    "int32_loops": (False, True, True, True),
    "simple_vectors": (False, True),
    "no_restrict": (False, True),
    **SPELLINGS,
    "disable_tma": (False, False, True),
}
SCALAR_OPTIONS: Choices = {**_MAPPINGS, **DRAWN}
TILE_OPTIONS: Choices = {
    "threads": (32, 32, 64, 64, 128, 128, 128, 128, 8, 48, 96, 256),
    "arch": ("sm_90", "sm_90", "sm_80"),
    "scope": ("plain", "plain", "plain", "shared", "fragment"),
    "operands": ("shared", "shared", "shared", "shared", "left", "left", "right", "both"),
    "policy": ("Square", "FullRow", "FullCol"),
    "reducer": ("none", "none", "none", "epoch", "epoch", "legacy", "threads", "threads"),
    "loops": (False, False, False, False, False, True),
    "tma_atomics": (False, True),
    # The scheduler declines most kernels, which are then specialised as under "on".
    "specialize": ("on", "off", "off", "scheduled", "scheduled", "scheduled", "scheduled"),
    # Layout inference gives up on many other fragments, and NVRTC on every infinity of 16 bits.
    "even_fragments": (False, True, True, True),
    "nvcc_limits": (False, True, True, True, True, True),
}
# The least that one warp takes of a product, and the warps that share one `wgmma`.
WARP_ROWS, WARP_COLUMNS, WARP_GROUP = 16, 8, 4


def options_for(kernel: Kernel) -> Choices:
    if not (has_tiles(kernel) or find(kernel, Atomic)):
        return {**_MAPPINGS, **spellings_for(kernel)}
    loops, products = find(kernel, For), find(kernel, Dot)
    keys = ["int32_loops", "no_restrict", *SPELLINGS]
    keys += ["simple_vectors"] * any(nest.kind == "vectorized" for nest in loops)
    options = {key: SCALAR_OPTIONS[key] for key in keys}
    options["threads"] = counts = _thread_counts(kernel)
    # `mma` takes 8-bit floats from sm_89 on.
    options["arch"] = ("sm_90",) if any(dot.left.dtype.is_fp8 for dot in products) else TILE_OPTIONS["arch"]
    if any(nest.stages for nest in loops):
        options["specialize"] = TILE_OPTIONS["specialize"]
        # The scheduler takes only whole warp groups.
        options["threads"] = [*counts, *(count for count in counts if count % (WARP * WARP_GROUP) == 0)]
    if has_tiles(kernel):
        options["disable_tma"] = (False, False, False, True)
        options["even_fragments"] = TILE_OPTIONS["even_fragments"]
    if any(each.dtype.is_float and each.dtype is not F32 for each in expressions(kernel)):
        options["nvcc_limits"] = TILE_OPTIONS["nvcc_limits"]
    for stmt in statements(kernel.body):
        options |= {f"{key}.{owner(stmt)}": TILE_OPTIONS[key] for key in _own_keys(stmt) if owner(stmt)}
    # Accumulators of one shape may meet in a `T.Parallel` loop, where they need one layout.
    if len({shape_of(dot)[-2:] for dot in products}) < len(products):
        options = {key: values for key, values in options.items() if not key.startswith("policy.")}
        options["policy"] = TILE_OPTIONS["policy"]
    return {**options, **spellings_for(kernel)}


def _own_keys(stmt: Stmt) -> Iterator[str]:
    if isinstance(stmt, Alloc) and stmt.buffer.scope == "tile":
        yield "scope"
    if not (isinstance(stmt, Let | Write) and works_on_tiles(stmt)):
        return
    yield from ("scope", "loops")
    if find(header(stmt), Dot):
        yield from ("policy", "operands")
    if any(each.op in REDUCTIONS for each in find(header(stmt), Reduce)):
        yield "reducer"
    if isinstance(stmt, Atomic) and stmt.op == "add" and _is_matrix_in_memory(stmt.buffer):
        yield "tma_atomics"


def _is_matrix_in_memory(buffer: Buffer) -> bool:
    """Tell whether a tensor map can describe a buffer, whose rows it needs in multiples of 16 bytes."""
    return (
        buffer.scope == "param" and len(buffer.shape) > 1 and buffer.shape[-1] * buffer.dtype.bytes % 16 == 0
    )


def _thread_counts(kernel: Kernel) -> list[int]:
    """Give the counts that every product and scan of a kernel can have."""
    shapes = [shape_of(dot)[-2:] for dot in find(kernel, Dot)]
    scans = any(scan.op in SCANS for scan in find(kernel, Scan))
    counts = [int(count) for count in TILE_OPTIONS["threads"] if count in SCAN_THREADS or not scans]
    return [count for count in counts if all(_is_covered(shape, count) for shape in shapes)] or [WARP]


def _is_covered(shape: Shape, threads: int) -> bool:
    """Tell whether warps can share a product out evenly: see TileLang's src/cuda/op/gemm.cc."""
    (rows, columns), (warps, others) = shape, divmod(threads, WARP)
    group = WARP_GROUP if rows >= WARP_GROUP * WARP_ROWS and warps % WARP_GROUP == 0 else 1
    return not others and any(
        warps % down == 0 and rows % (down * WARP_ROWS) == 0 and columns % (warps // down * WARP_COLUMNS) == 0
        for down in range(group, warps + 1, group)
    )
