"""The options that campaigns draw for Gluon, and which of them can bear on a case."""

from collections.abc import Iterator, Sequence

from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Binary, Buffer, Dot, Flip, Gather, Scan, Sort, Var
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import ORDERED_LOOPS, Atomic, For, Kernel, Let
from tilefuzz.ir.walk import buffers_read, find, walk
from tilefuzz.targets.gluon import layouts, shared
from tilefuzz.targets.gluon.arithmetic import can_pack, has_instruction
from tilefuzz.targets.gluon.pipelines import early_loads
from tilefuzz.targets.gluon.style import GLUON_IDIOMS
from tilefuzz.targets.gluon.writer import is_copyable, product_results
from tilefuzz.targets.target import option_key
from tilefuzz.targets.triton.descriptors import describable
from tilefuzz.targets.triton.options import CUDA_OPTIONS, Drawn, cuda_options

# Triton's options whose spellings Gluon has too.
INHERITED = (
    *("num_warps", "arch", "block", "reductions", "other", "count_trips", "mask_arms"),
    *("widen_indices", "widen_fp8", "advance", "access", "sem"),
    *("enable_fp_fusion", "sanitize_overflow", "maxnreg", "ptx_version", "enable_reflect_ftz"),
    *("sched4reg", "min_shared_mem", "waves_per_eu", "num_ctas"),
)
# The first value is the default, and a repeat adds weight.
OWN_OPTIONS: Drawn = {
    "layout": (*["used"] * 3, "blocked", "linear", *layouts.KINDS, "auto", "coalesced"),
    "variant": range(1000),
    "shared": (*["none"] * 10, *shared.KINDS),
    "async_copy": (False, False, False, True),
    "cache_policy": (*[False] * 7, True),
    "multibuffer": (False, True, True, True),
    "packed": (False, True, True, True),
    "inline_asm": (*[False] * 11, True),
    "buffer_ops": (False, True, True, True),
    "schedule": ("none", "barrier", "stages", "stages"),
    "workers": (0, 0, 0, 1, 2, 4),
    "product": ("warp", "warp", "warpgroup", "warpgroup", "warpgroup", "fma"),
}
# For so many cases, one more is drawn for each of AMD's cards, or for `packed`. AMD has a function for each
# kind of atomic, and few cases have any but a sum.
_CASES_PER_AMD, _ATOMICS_PER_AMD, _CASES_PER_PACKED = 50, 2, 4
OPTIONS: Drawn = {key: CUDA_OPTIONS[key] for key in INHERITED} | {**GLUON_IDIOMS, **OWN_OPTIONS}


def gluon_options(case: Case) -> Drawn:
    """Give those of `OPTIONS` that can bear on a case, most of them for each variable or buffer."""
    inherited = {
        key: GLUON_IDIOMS.get(option_key(key), values)
        for key, values in cuda_options(case).items()
        if option_key(key) in (*INHERITED, *GLUON_IDIOMS)
    }
    kernel = case.kernel
    loaded, binaries, loops = buffers_read(kernel), find(kernel, Binary), find(kernel, For)
    keys = ["variant", *["packed"] * any(map(can_pack, binaries))]
    keys += ["inline_asm"] * any(map(has_instruction, binaries))
    keys += [f"multibuffer.{loop.var.name}" for loop in loops if early_loads(loop, kernel)]
    keys += [f"schedule.{loop.var.name}" for loop in loops if loop.kind in ORDERED_LOOPS]
    for symbol in dict.fromkeys(_tensors(case)):
        is_read = isinstance(symbol, Var) or symbol in loaded
        is_parameter = isinstance(symbol, Buffer) and symbol.scope == "param"
        bears = {
            "layout": True,
            "variant": True,
            "shared": is_read and symbol.dtype is not BOOL,
            "cache_policy": is_parameter,
            "buffer_ops": is_parameter,
            "async_copy": isinstance(symbol, Buffer) and is_read and is_copyable(symbol),
        }
        keys += [f"{key}.{symbol.name}" for key in bears if bears[key]]
    keys += [f"product.{name}" for name in product_results(case).values()]
    keys += [key.replace("access", "workers", 1) for key in inherited if option_key(key) == "access"]
    drawn = {key: OWN_OPTIONS[option_key(key)] for key in keys}
    inherited |= _for_rare_functions(case, inherited["arch"], "packed" in keys)
    if not suits_clusters(kernel):
        inherited.pop("num_ctas", None)
    meant = [f"shared.{buffer.name}" for buffer in find(case.kernel, Buffer) if buffer.scope == "shared"]
    return inherited | drawn | {key: ("none", *shared.KINDS) for key in meant if key in drawn}


def suits_clusters(kernel: Kernel) -> bool:
    """Tell whether a kernel needs no scan and no gather, neither of which can reach into another block."""
    return not any(isinstance(node, Scan | Gather | Flip | Sort) for node in walk(kernel))


def _for_rare_functions(case: Case, arches: Sequence[OptionValue], packs: bool) -> Drawn:
    """Add weight to the back ends and the descriptors for whose own functions a case has a use."""
    if find(case.kernel, Dot):
        return {}
    rare = [atomic for atomic in find(case.kernel, Atomic) if atomic.op not in ("add", "cas")]
    if rare and (described := describable(case).keys() & set(rare)):
        return {"arch": [each for each in arches if each == "sm_90"]} | {
            f"access.{atomic.buffer.name}": ("pointers", *["host", "device"] * 3)
            for atomic in rare
            if atomic in described
        }
    amd = len(arches) // (_ATOMICS_PER_AMD if rare else _CASES_PER_AMD)
    blackwell = len(arches) // _CASES_PER_PACKED * packs
    return {"arch": [*arches, *["gfx942", "gfx950"] * amd, *["sm_100"] * blackwell]}


def _tensors(case: Case) -> Iterator[Var | Buffer]:
    """Yield the buffers, and the variables that are tiles or that may differ from lane to lane."""
    yield from find(case.kernel, Buffer)
    yield from (let.var for let in find(case.kernel, Let) if let.var.shape)
    for loop in find(case.kernel, For):
        if loop.kind not in ORDERED_LOOPS and not has_tiles(loop.body):
            yield from (loop.var, *(let.var for let in find(loop.body, Let)))
