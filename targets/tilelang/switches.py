"""The switches of TileLang's passes that must not change a result. Each is an option, `false` by default."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilefuzz.ir.case import OptionValue
from tilefuzz.ir.expressions import Dot, Reduce
from tilefuzz.ir.printer import print_kernel
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import Alloc, Atomic, Block, Break, Call, For, If, Kernel, Let, Store, WarpOp
from tilefuzz.ir.walk import buffers_read, buffers_written, find, header, statements
from tilefuzz.targets.outside.loops import constant_trips
from tilefuzz.targets.tilelang.back_ends import lacking_on_cpu

Test = Callable[[Kernel], object]
# A campaign draws this many for each case. More at once would hide each other, and slow the reducer.
OFFERED = 3


def _always(kernel: Kernel) -> bool:
    return True


def _has(*kinds: type) -> Test:
    return lambda kernel: any(find(kernel, kind) for kind in kinds)


def _has_temporaries(kernel: Kernel) -> bool:
    return has_tiles(kernel) or bool(find(kernel, Alloc))


def _has_pipeline(kernel: Kernel) -> bool:
    return any(nest.stages for nest in find(kernel, For))


def _has_no_tiles(kernel: Kernel) -> bool:
    return not has_tiles(kernel)


def _is_small(kernel: Kernel) -> bool:
    """Tell whether an analysis of the flow of data will end soon. On others it takes minutes."""
    return not has_tiles(kernel) and len(find(kernel, Store)) <= 2 and len(find(kernel, For)) <= 2


def _can_unroll(kernel: Kernel) -> bool:
    """Tell whether every `unrolled` loop can be written out: see src/transform/unroll_loop.cc."""
    unrolled = [nest for nest in find(kernel, For) if nest.kind == "unrolled"]
    return not any(constant_trips(nest) is None or find(nest, Break) for nest in unrolled)


def _binds_nothing_that_changes(kernel: Kernel) -> bool:
    """Tell whether every binding may be evaluated where it is used, which is all that `LetInline` does."""
    headers = tuple(header(stmt) for stmt in statements(kernel.body) if isinstance(stmt, Let | For | Block))
    is_stale = buffers_read(sum(headers, ())) & buffers_written(kernel)
    return not (is_stale or has_tiles(kernel) or _has(Atomic, WarpOp, Call)(kernel))


@dataclass(frozen=True)
class Switch:
    """What an option sets: a `key` of TileLang's pass configuration, to a value that is not its default.

    It is drawn for the kernels that it `bears_on`. It is set only where it `is_sound`, whoever asks for it.
    """

    key: str
    value: object = True
    bears_on: Test = _always
    is_sound: Test = _always


def _simplifying(field: str, value: bool = True, bears_on: Test = _always) -> Switch:
    return Switch("tl.Simplify", {field: value}, bears_on)


SWITCHES = {
    "prove_transitively": _simplifying("transitively_prove_inequalities"),
    "and_of_ors": _simplifying("convert_boolean_to_and_of_ors"),
    "constrain_branches": _simplifying("apply_constraints_to_boolean_branches"),
    "knowns_in_conditions": _simplifying("propagate_knowns_to_prove_conditional", True, _is_small),
    "knowns_in_expressions": _simplifying("propagate_knowns_to_simplify_expressions", True, _is_small),
    "keep_lets": _simplifying("enable_simplify_let_inline", False),
    "force_let_inline": Switch("tl.force_let_inline", True, _has(Let, Block), _binds_nothing_that_changes),
    "keep_guarded_lets": Switch("tl.if_stmt_binding_inline_replayable_binds", False, _has(If)),
    "small_solver_budget": Switch("arith.z3_rlimit", 1000),
    "wide_indices": Switch("tl.config_index_bitwidth", 64),
    # `ThreadSync` takes minutes on the loops of tiles, once they are written out.
    "explicit_unroll": Switch("tl.UnrollLoop", {"explicit_unroll": True}, _has_no_tiles, _can_unroll),
    "auto_unroll": Switch("tl.UnrollLoop", {"auto_max_step": 32}, _has(For)),
    "disable_unswitching": Switch("tl.disable_loop_unswitching"),
    "eager_unswitching": Switch("tl.loop_unswitching_allow_non_trivial_else"),
    "disable_vectorize": Switch("tirx.disable_vectorize"),
    "disable_vectorize_256": Switch("tl.disable_vectorize_256"),
    "lower_ldgstg": Switch("tl.enable_lower_ldgstg"),
    "predicated_ldgstg": Switch("tl.enable_lower_ldgstg_predicated"),
    # Only a tile counts on these guards, for its padding and its clipping.
    "disable_safe_access": Switch("tl.disable_safe_memory_legalize", is_sound=_has_no_tiles),
    "detect_inplace": Switch("tl.storage_rewrite_detect_inplace", True, _has_temporaries),
    "aggressive_merge": Switch("tl.enable_aggressive_shared_memory_merge", True, _has_temporaries),
    "merge_static": Switch("tirx.merge_static_smem", True, _has_temporaries),
    "disable_reuse": Switch("tl.disable_shared_memory_reuse", True, _has_temporaries),
    "io_aware_layouts": Switch("tl.layout_cost_model", "io-aware", _has_temporaries),
    "disable_tma_lower": Switch("tl.disable_tma_lower", True, has_tiles),
    "disable_shuffle_elect": Switch("tl.disable_shuffle_elect", True, has_tiles),
    "disable_async_copy": Switch("tl.enable_async_copy", False, _has_pipeline),
    "synchronous_pipelines": Switch("tirx.use_async_copy", False, _has_pipeline),
    "disable_wgmma": Switch("tl.disable_wgmma", True, _has(Dot)),
    "baseline_reducers": Switch("tl.reducer_force_baseline", True, _has(Reduce)),
    "disable_fp32x2": Switch("tl.enable_fp32x2_reduction", False, _has(Reduce)),
    # The check only warns.
    "check_races": Switch("tl.disable_data_race_check", False),
    "line_directives": Switch("tl.emit_line_directives", 1),
}
# These are set for the CPU alone, and drawn for every case that it can take.
CPU_SWITCHES = {
    # Few vectors get through its code generator.
    "cpu_scalars": Switch("tirx.disable_vectorize"),
    "cpu_parallel": Switch("tl.cpu_parallel"),
}
ALL_SWITCHES = SWITCHES | CPU_SWITCHES
SWITCH_OPTIONS: Mapping[str, Sequence[OptionValue]] = {
    **dict.fromkeys(ALL_SWITCHES, (False, True)),
    # Few kernels with a variable in an index get through `ConfigIndexBitwidth`.
    "wide_indices": (False, False, False, True),
    "cpu_scalars": (False, True, True, True),
}


def switches_for(kernel: Kernel) -> Mapping[str, Sequence[OptionValue]]:
    """Choose the switches that a campaign draws for a kernel. One kernel always gets the same."""
    apt = [name for name, switch in SWITCHES.items() if switch.bears_on(kernel) and switch.is_sound(kernel)]
    names = random.Random(print_kernel(kernel)).sample(apt, OFFERED)
    return {
        name: SWITCH_OPTIONS[name] for name in (*names, *(() if lacking_on_cpu(kernel) else CPU_SWITCHES))
    }


def switched_on(options: Mapping[str, OptionValue], kernel: Kernel, *, on_cpu: bool) -> frozenset[str]:
    switches = ALL_SWITCHES if on_cpu else SWITCHES
    return frozenset(name for name in switches if options.get(name) and switches[name].is_sound(kernel))


def pass_configs(names: Collection[str]) -> dict[str, Any]:
    """Give TileLang's configuration for some switches. Several may set fields of one key."""
    configs: dict[str, Any] = {}
    for switch in (switch for name, switch in ALL_SWITCHES.items() if name in names):
        value = switch.value
        configs[switch.key] = configs.get(switch.key, {}) | value if isinstance(value, dict) else value
    return configs
