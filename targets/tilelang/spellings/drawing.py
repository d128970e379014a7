"""How often a campaign draws each spelling, and for which cases."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from tilefuzz.ir.case import OptionValue
from tilefuzz.ir.expressions import Binary, Cast, Dot, Math, PaddedLoad, Reduce, Transpose
from tilefuzz.ir.shapes import has_tiles, works_on_tiles
from tilefuzz.ir.statements import Alloc, Atomic, Barrier, Call, For, If, Kernel, Let, Stmt, WarpOp, Write
from tilefuzz.ir.walk import expressions, find, header, statements
from tilefuzz.targets.tilelang.choices import (
    CLUSTER_BARRIERS,
    EXPLICIT_COPIES,
    MBARRIERS,
    PLAIN,
    SPELLINGS,
    TIR_LAUNCHES,
)
from tilefuzz.targets.tilelang.operations.selection import owner
from tilefuzz.targets.tilelang.spellings.products import ASYNCHRONOUS, BY_HAND, can_be_asynchronous
from tilefuzz.targets.tilelang.spellings.tensor_cores import can_be_by_hand

# So many times as often as all others together is a spelling plain. One that seldom applies is less so.
_PLAIN_ODDS = dict.fromkeys(SPELLINGS, 2.0) | {
    **dict.fromkeys(("front_end", "tensors", "shapes", "accesses"), 4.0),
    **dict.fromkeys(
        (
            "reduce",
            "pipeline",
            "pads",
            "launch",
            "calls",
            "casts",
            "transpose",
            "statements",
            "operators",
            "warps",
        ),
        1.0,
    ),
    **dict.fromkeys(("math", "gemm", "variables", "thread"), 0.5),
    "sync": 0.25,
    "carrier": 1.0,
    "serial": 4.0,
}
# How often each value is drawn beside the others of its option, where that is not `_USUAL`.
_USUAL = 4
_WEIGHTS = {
    # Few kernels with it get through code generation.
    ("hints", "likely"): 1,
    **{("hints", value): 3 * _USUAL for value in SPELLINGS["hints"] if value != "likely"},
    # The conditions of these are seldom met.
    **dict.fromkeys(
        (*(("copy", each) for each in EXPLICIT_COPIES), ("pipeline", "roles"), ("math", "fast")), 3 * _USUAL
    ),
    **dict.fromkeys((*(("sync", each) for each in MBARRIERS), ("gemm", "ptx")), 3 * _USUAL),
    ("reduce", "batch"): 3 * _USUAL,
    **dict.fromkeys((("sync", each) for each in CLUSTER_BARRIERS), 4 * _USUAL),
    **dict.fromkeys((("thread", each) for each in SPELLINGS["thread"] if each != "bindings"), 3 * _USUAL),
    **dict.fromkeys(
        (("vectors", "pairs"), ("vectors", "words"), ("vectors", "async"), ("variables", "registers")),
        2 * _USUAL,
    ),
}


def _drawn(key: str, without: Collection[str] = ()) -> Sequence[OptionValue]:
    others = [value for value in SPELLINGS[key][1:] if value not in without]
    weighted = [value for value in others for _ in range(_WEIGHTS.get((key, value), _USUAL))]
    return (PLAIN,) * max(1, round(_PLAIN_ODDS[key] * len(weighted))) + tuple(weighted)


DRAWN: Mapping[str, Sequence[OptionValue]] = {
    **{key: _drawn(key) for key in SPELLINGS},
    "lanes": (4, 2, 4, 8, 16, 32),
}


def spellings_for(kernel: Kernel) -> dict[str, Sequence[OptionValue]]:
    """Give the spellings that can bear on a kernel."""
    loops, is_tiled = find(kernel, For), has_tiles(kernel)
    kinds, allocs = {loop.kind for loop in loops}, find(kernel, Alloc)
    is_spread = is_tiled or bool(kinds & {"parallel", "threads"})
    has_vectors = is_tiled or bool(kinds & {"parallel", "vectorized"})
    has_extrema = any(each.op in ("min", "max") for each in find(kernel, Binary))
    bears = {
        **dict.fromkeys(("operators", "types", "statements", "front_end", "shapes", "tensors"), True),
        **dict.fromkeys(("accesses", "hints"), True),
        **dict.fromkeys(("thread", "sync", "parallel"), is_spread),
        **dict.fromkeys(("vectors", "lanes"), has_vectors),
        "math": has_extrema
        or any(isinstance(each, Math) or each.dtype.is_float for each in expressions(kernel)),
        "variables": is_tiled or any(alloc.buffer.shape == (1,) for alloc in allocs),
        "temporaries": is_tiled or bool(allocs),
        "calls": bool(find(kernel, Call)),
        "launch": True,
        "warps": bool(find(kernel, WarpOp)),
        "serial": "range" in kinds or is_tiled,
        "unroll": "unrolled" in kinds,
        "pipeline": any(loop.stages for loop in loops),
        "pads": bool(find(kernel, PaddedLoad)),
        "casts": any(isinstance(each.value, Cast) for each in find(kernel, Atomic)),
        "memory_order": bool(find(kernel, Atomic)),
    }
    options = {key: DRAWN[key] for key, does in bears.items() if does}
    if joins_conditions(kernel):
        options["operators"] = (*DRAWN["operators"], *("idioms",) * len(DRAWN["operators"]))
    if "grid" not in kinds:
        options["launch"] = (PLAIN,) * 30 + TIR_LAUNCHES
    if is_spread and not find(kernel, Barrier):
        options["sync"] = _drawn("sync", without=["left"])
    for stmt in statements(kernel.body):
        options |= {f"{key}.{owner(stmt)}": DRAWN[key] for key in _own_keys(stmt)}
        if (products := find(header(stmt), Dot)) and owner(stmt):
            options[f"gemm.{owner(stmt)}"] = _products(products[0])
    return options


def joins_conditions(kernel: Kernel) -> bool:
    """Tell whether a branch may be written with `T.any_of` or `T.all_of`."""
    conditions = (branch.condition for branch in find(kernel, If))
    return any(isinstance(each, Binary) and each.op in ("and", "or") for each in conditions)


def _products(product: Dot) -> Sequence[OptionValue]:
    unfit = ASYNCHRONOUS * (not can_be_asynchronous(product)) + BY_HAND * (not can_be_by_hand(product))
    return _drawn("gemm", without=unfit)


def _own_keys(stmt: Stmt) -> Iterator[str]:
    if isinstance(stmt, Alloc) and stmt.buffer.size > 1:
        yield from ("layout", "carrier")
    if isinstance(stmt, Let | Write) and works_on_tiles(stmt):
        yield from ("layout", "carrier", "copy")
        yield from ["transpose"] * any(len(each.axes) > 2 for each in find(header(stmt), Transpose))
        yield from ["reduce"] * bool(find(header(stmt), Reduce))
