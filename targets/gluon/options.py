"""The options that campaigns draw for Gluon, and which of them can bear on a case."""

from collections.abc import Iterator

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Buffer, Var
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import ORDERED_LOOPS, For, Let
from tilefuzz.ir.walk import buffers_read, find
from tilefuzz.targets.gluon import layouts, shared
from tilefuzz.targets.gluon.style import GLUON_IDIOMS
from tilefuzz.targets.gluon.writer import is_copyable, product_results
from tilefuzz.targets.target import option_key
from tilefuzz.targets.triton.options import CUDA_OPTIONS, Drawn, cuda_options

# Triton's options whose spellings Gluon has too.
INHERITED = (
    *("num_warps", "arch", "block", "reductions", "other", "count_trips", "mask_arms"),
    *("widen_indices", "widen_fp8", "advance", "access", "sem"),
    *("enable_fp_fusion", "sanitize_overflow", "maxnreg", "ptx_version", "enable_reflect_ftz"),
    *("sched4reg", "min_shared_mem", "waves_per_eu"),
)
# The first value is the default, and a repeat adds weight.
OWN_OPTIONS: Drawn = {
    "layout": (*["used"] * 3, "blocked", "linear", *layouts.KINDS, "auto", "coalesced"),
    "variant": range(1000),
    "shared": (*["none"] * 10, *shared.KINDS),
    "async_copy": (False, False, False, True),
    "cache_policy": (*[False] * 7, True),
    "workers": (0, 0, 0, 1, 2, 4),
    "product": ("warp", "warp", "warpgroup", "warpgroup", "warpgroup", "fma"),
}
OPTIONS: Drawn = {key: CUDA_OPTIONS[key] for key in INHERITED} | {**GLUON_IDIOMS, **OWN_OPTIONS}


def gluon_options(case: Case) -> Drawn:
    """Give those of `OPTIONS` that can bear on a case, most of them for each variable or buffer."""
    inherited = {
        key: GLUON_IDIOMS.get(option_key(key), values)
        for key, values in cuda_options(case).items()
        if option_key(key) in (*INHERITED, *GLUON_IDIOMS)
    }
    loaded, keys = buffers_read(case.kernel), ["variant"]
    for symbol in dict.fromkeys(_tensors(case)):
        is_read = isinstance(symbol, Var) or symbol in loaded
        bears = {
            "layout": True,
            "variant": True,
            "shared": is_read and symbol.dtype is not BOOL,
            "cache_policy": isinstance(symbol, Buffer) and symbol.scope == "param",
            "async_copy": isinstance(symbol, Buffer) and is_read and is_copyable(symbol),
        }
        keys += [f"{key}.{symbol.name}" for key in bears if bears[key]]
    keys += [f"product.{name}" for name in product_results(case).values()]
    keys += [key.replace("access", "workers", 1) for key in inherited if option_key(key) == "access"]
    drawn = {key: OWN_OPTIONS[option_key(key)] for key in keys}
    meant = [f"shared.{buffer.name}" for buffer in find(case.kernel, Buffer) if buffer.scope == "shared"]
    return inherited | drawn | {key: ("none", *shared.KINDS) for key in meant if key in drawn}


def _tensors(case: Case) -> Iterator[Var | Buffer]:
    """Yield the buffers, and the variables that are tiles or that may differ from lane to lane."""
    yield from find(case.kernel, Buffer)
    yield from (let.var for let in find(case.kernel, Let) if let.var.shape)
    for loop in find(case.kernel, For):
        if loop.kind not in ORDERED_LOOPS and not has_tiles(loop.body):
            yield from (loop.var, *(let.var for let in find(loop.body, Let)))
