"""Each family really draws what its documentation lists."""

import math
import re
from functools import cache

import pytest

from tilefuzz.ir.dtypes import BASIC_TYPES, BF16, F32
from tilefuzz.ir.expressions import Cast
from tilefuzz.ir.layouts import congruent, leaves
from tilefuzz.ir.printer import print_kernel
from tilefuzz.ir.schedules import BASIC_SIGNATURES
from tilefuzz.ir.statements import Block, Copy, Store, TiledCopy
from tilefuzz.ir.walk import find

# Patterns in the printed kernel.
FEATURES = {
    "nested-predicates": {
        "four blocks deep": r"(?s)\n( +)with b.*\n\1 {4}with b.*\n\1 {8}with b.*\n\1 {12}with b",
        "guarded siblings": r"\n( {12,})with block\(.*where.*\n.*\n\1with block\(.*where",
        "a direct access beside a guarded child": r"\n( +)\w+\[.*\] \+?= .*\n\1with block\(.*where",
        "a producer and its consumer": r"(?s)U\[.*\] = .*\n    for .*= .*U\[",
        "a constant index": r"\[\d, v\w+",
        "a shifted index": r"\[v\w+ \+ \d+\]",
        "a reversed index": r"\[\d+ - v\w+\]",
        "a stencil": r"(\w)\[(v\w+)( \+ \d)?\](, | [-+*] )\1\[\2 \+ \d\]",
        "a unit extent": r"range\(1\)",
        "an i64 extent": r"range\(i64\(\d+\)\)",
        "a loop inside a block": r"(?s)with block.*\n {12,}for \w+ in range",
    },
    "guarded-casts": {
        "a cast from a local buffer": r"[A-N]\[.*\] = \w+\(R\w*\[",
        "a cast into a local buffer": r"R\w*\[\w+\] = \w+\([A-N]\[",
        "nested guards": r"if .*:\s+if .*:\s+\w+\[",
        "else": r"else:",
        "several stores": r"\n( +)\w+\[.*\] = \w+\(.*\n\1\w+\[.*\] = \w+\(",
        "a tail": r"vectorized\((\d+)\):\s+if \w+ \* \1 \+ \w+ < \d+:",
        "a width that is no power of two": r"vectorized\((3|6|7|12|17)\)",
    },
    "wraparound": {
        "a wrapping load": r"= A\[\(.*\) % \w+\]",
        "a wrapping store": r"B\[\(.*\) % \w+\] =",
        "rows that wrap": r"\[\([^,]*\) % \w+, [^%]*\]",
        "columns that wrap": r"\[[^%,\n]*, \([^,]*\) % \w+\]",
        "a constant negative stride": r"\* -\d+\) %",
        "a constant negative start": r"\(-\d+ \+",
        "a run-time modulus": r"% m\b",
        "a truncated remainder": r"truncmod\(",
        "a mask as a guard": r"if \w+ < n:",
        "a mask with a fill value": r"\] if .* else ",
        "a mask on both axes": r"\bi [<>].* and .*\bj [<>]",
        "a gather": r"= \w+\[.*Index\[",
        "a scatter": r"\[.*Index\[.*\] = ",
        "a masked reduction": r"\+= .* if .* else |if .*:\s+.* \+= ",
        "512 lanes": r"parallel\(512\)",
    },
    "copy-layouts": {
        "a thread layout": r"t % \d+.*t // \d+",
        "a partial tile": r"P\[.*\] = .* < \w+",
        "a mask parameter": r"view\(\s*Mask",
        "registers": r"view\(\s*R",
        "shared memory with a barrier": r"barrier\(\)",
        "a tiled copy by some threads": r"if Active\[.*\s+tiled_copy",
        "a hierarchical thread layout": r"threads=layout\(\(\(",
        "a run-time bound on a tiled copy": r"bounds=\(.*n",
    },
    "control-flow": {
        "a guard that reads what its body writes": r"if (\w+\[[^\]]*\]) [<>=!].*:\s+\1 \+?=",
        "a repeated guard": r"(?s)if ([^\n]+):\n.*if \1:\n",
        "elif": r"elif ",
        "a binding": r"\n +x = ",
        "the end of a type as a constant": r"(\],|\] [-+*&|^=]) -?(2147483647|32767)[)\n]",
        "an eager select": r"select\(",
        "a lazy select": r"= .* if .* else ",
        "a loop with a start": r"range\([1-9], \d+\)",
        "a loop with a negative step": r"range\(\d+, -?\d+, -\d\)",
        "a loop with a run-time end": r"range\(n\w*\)",
        "a loop that overwrites its end": r"(?s)range\(Count\[.*\n +Count\[.*\] = ",
        "a statement outside every loop": r"\n    \w+\[.*\] \+?= ",
        "nested parallel loops": r"parallel\(.*\):\s+for \w+ in parallel",
        "a grid of threads": r"(?s)grid\(.*threads\(",
        "a barrier": r"barrier\(\)",
        "data between thread loops": r"(?s)\n( +)for \w+ in threads[^=]*S\[.*\n\1for \w+ in threads.*S\[",
        "a staging copy": r"parallel\(\d+\):\s+[RS]\[(\w+)\] = [A-N]\[(\w+, )*\1\]\n",
        "a global temporary": r'"global"',
    },
    "index-arithmetic": {
        "nested floor division": r"// \w+ (//|%) ",
        "truncated division": r"truncdiv\(",
        "a negative divisor": r"(//|%) -\d",
        "a run-time divisor": r"(//|%) d\b",
        "a divisor that may be 0": r"(//|%) \((.*)\) if \2 != 0 else",
        "a huge divisor": r"(//|%) -?(53687091|107374182)\d",
        "a shift": r"<<|>>",
        "a constant near overflow": r"2147483\d{3}",
        "mixed widths": r"i(8|16)\([ijks]\b",
        "an indirect index": r"\[.*Index\[",
    },
    "reductions": {
        "a block with init": r"with init\(\)",
        "a block without init": r"= reduce\(.*\n(?!.*(init|reduce))",
        "two reduce variables": r"= reduce\(.*\n.*= reduce\(",
        "an accumulator": r"total\[0\] \+= ",
        "a maximum": r"(\w+\[.*\]) = max\(\1,",
        "a tree across threads": r">> level",
    },
    "mixed": {
        "blocks with other loops": r"(?s)(?=.*with block)(?=.*(parallel|vectorized))",
        "copies with guards": r"(?s)(?=.*copy\()(?=.*\sif )",
    },
}
printed = cache(print_kernel)


@pytest.mark.parametrize(("family", "feature"), [(f, name) for f in FEATURES for name in FEATURES[f]])
def test_a_family_draws_the_feature(sample, family, feature):
    assert any(re.search(FEATURES[family][feature], printed(case.kernel)) for case in sample(family))


@pytest.mark.parametrize("op", BASIC_SIGNATURES)
def test_each_schedule_step_is_drawn_often(sample, op):
    cases = sample("nested-predicates")
    assert sum(any(step.op == op for step in case.schedule) for case in cases) >= 0.08 * len(cases)


def test_caches_serve_the_root_and_outer_and_inner_blocks(sample):
    served = set()
    for case in sample("nested-predicates"):
        inner = {child.name for block in find(case.kernel, Block) for child in find(block.body, Block)}
        for step in case.schedule:
            if isinstance(block := step.args[0], str) and step.op.startswith("cache"):
                served.add((step.op, block if block == "root" else "inner" if block in inner else "outer"))
    assert served == {(op, at) for op in ("cache_read", "cache_write") for at in ("root", "outer", "inner")}


@pytest.mark.parametrize("family", ["reductions", "mixed"])
def test_other_families_schedule_their_blocks(sample, family):
    with_blocks = [case for case in sample(family) if find(case.kernel, Block)]
    assert sum(len(case.schedule) >= 2 for case in with_blocks) > 0.7 * len(with_blocks)


def test_casts_cover_every_pair_of_types(sample):
    casts = [cast for case in sample("guarded-casts", 700) for cast in find(case.kernel, Cast)]
    pairs = {(cast.value.dtype, cast.dtype) for cast in casts}
    assert pairs == {(a, b) for a in BASIC_TYPES for b in BASIC_TYPES if a is not b}


def test_casts_get_ties_and_special_values(sample):
    values = {
        repr(value)
        for case in sample("guarded-casts", 700)
        for store in find(case.kernel, Store)
        if isinstance(cast := store.value, Cast) and (cast.value.dtype, cast.dtype) == (F32, BF16)
        for buffer in case.kernel.buffers
        if buffer.dtype is F32
        for run in case.inputs
        for value in run[buffer.name]
    }
    # bf16 has 8 significant bits, so 257 is halfway between two of its values.
    assert {257.0} & {abs(float(value)) for value in values}
    assert {repr(special) for special in (math.nan, math.inf, -0.0, 2.0**-149)} <= values


def test_run_time_strides_are_zero_negative_and_longer_than_the_modulus(sample):
    runs = [run for case in sample("wraparound") for run in case.inputs if {"stride", "m"} <= set(run)]
    assert {0, 1, -1} <= {run["stride"] for run in runs}
    assert any(run["stride"] > 2 * run["m"] for run in runs)


def depth(tree):
    return 0 if isinstance(tree, int) else 1 + max(map(depth, tree))


def test_copies_cover_atoms_hierarchies_and_predicates(sample):
    copies = [copy for case in sample("copy-layouts") for copy in find(case.kernel, Copy)]
    atoms = {leaves(copy.src.layout.shape)[0] * copy.src.buffer.dtype.bytes for copy in copies}
    assert atoms == {1, 2, 4, 8, 16}
    assert {depth(copy.src.layout.shape[0][1]) for copy in copies} == {0, 1, 2, 3}
    assert any(1 in leaves(copy.src.layout.shape)[1:] for copy in copies)
    is_full = {copy.pred and congruent(copy.pred.layout.shape, copy.src.layout.shape) for copy in copies}
    assert is_full == {None, False, True}


def test_tiled_copies_cover_atoms_ranks_and_bounds(sample):
    copies = [copy for case in sample("copy-layouts") for copy in find(case.kernel, TiledCopy)]
    assert {copy.tiling.atom * copy.src.buffer.dtype.bytes for copy in copies} == {1, 2, 4, 8, 16}
    assert {len(copy.src.layout.shape) for copy in copies} == {1, 2, 3}
    assert {bool(copy.bounds) for copy in copies} == {False, True}
