"""Drawn layouts keep to the rules of Gluon's tutorials and of its layout classes."""

import math
import zlib
from types import SimpleNamespace

import pytest

from tilefuzz.ir.dtypes import F16, F32, I8
from tilefuzz.targets.gluon import layouts, shared
from tilefuzz.targets.gluon.style import Machine
from tilefuzz.targets.gluon.variants import Variant

SHAPES = [(1,), (8,), (1024,), (1, 64), (64, 64), (2, 16, 8), (2, 1, 4, 32)]
VARIANTS = range(40)


def fields(text):
    """Give the arguments of the outermost layout."""
    names = ("BlockedLayout", "DistributedLinearLayout", "SharedLinearLayout", "NVMMASharedLayout")
    gl = SimpleNamespace(**dict.fromkeys(names, lambda *arguments, **keywords: (*arguments, *keywords)))
    return eval(text, {"gl": gl})


def span(bases, rank):
    reached = {(0,) * rank}
    for basis in bases:
        reached |= {tuple(a ^ b for a, b in zip(point, basis, strict=True)) for point in reached}
    return reached


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("machine", [Machine(1), Machine(8), Machine(4, 64, 0)])
def test_a_blocked_layout_has_all_lanes_and_warps(shape, machine):
    for number in VARIANTS:
        _, lanes, warps, order = fields(layouts.blocked(shape, machine, Variant(number)))
        assert (math.prod(lanes), math.prod(warps)) == (machine.lanes, machine.warps)
        assert sorted(order) == list(range(len(shape)))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_linear_layout_has_each_bit_of_its_tensor_once(shape):
    for number in VARIANTS[:10]:
        registers, lanes, warps, _, _ = fields(layouts.linear(shape, Machine(4), Variant(number)))
        moving = [basis for basis in (*registers, *lanes, *warps) if any(basis)]
        assert (len(lanes), len(warps)) == (5, 2)
        assert len(span(moving, len(shape))) == 2 ** len(moving) == math.prod(shape)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_a_linear_layout_of_shared_memory_is_a_bijection(shape):
    for number in VARIANTS[:10]:
        (bases,) = fields(shared.linear(shape, F32, Variant(number)).text)
        assert len(span(bases, len(shape))) == 2 ** len(bases) == math.prod(shape)


def test_a_pair_to_be_split_lies_in_one_thread():
    for number in VARIANTS:
        sizes, lanes, warps, order = fields(layouts.in_pairs((16, 4, 2), Machine(), Variant(number)))
        assert (sizes[2], lanes[2], warps[2], order[0]) == (2, 1, 1, 2)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_linear_layout_of_a_cluster_has_each_bit_once_and_a_basis_for_the_second_block(shape):
    for number in VARIANTS[:10]:
        *threads, blocks, _ = fields(layouts.linear(shape, Machine(ctas=2), Variant(number)))
        moving = [basis for bases in (*threads, blocks) for basis in bases if any(basis)]
        assert len(blocks) == 1
        assert len(span(moving, len(shape))) == 2 ** len(moving) == math.prod(shape)


def test_slices_are_undone_from_the_left():
    # As in `gl.arange(0, n, layout=...)[None, :, None]` in Gluon's own `test_dot3d_fma`.
    assert layouts.sliced("L", 0, 2) == "gl.SliceLayout(0, gl.SliceLayout(2, L))"


def test_a_swizzle_is_no_wider_than_a_row_and_needs_eight_rows():
    assert shared.swizzles((8, 32), F16) == [64, 32, 0]
    assert shared.swizzles((128, 8), I8, transposed=True) == [128, 64, 32, 0]
    assert shared.swizzles((4, 128), F32) == shared.swizzles((512,), F32) == [0]


def test_hoppers_layout_is_drawn_only_for_whole_groups_of_warps_on_hopper():
    def versions(machine):
        drawn = (layouts.accumulator((64, 32), machine, Variant(number)) for number in VARIANTS)
        return {text.partition("(")[2][:6] for text in drawn}

    assert versions(Machine(4, 32, 90)) == {"[2, 0]", "[3, 0]"}
    assert versions(Machine(2, 32, 90)) == versions(Machine(4, 32, 80)) == {"[2, 0]"}


def test_a_stored_variant_keeps_its_meaning():
    """Findings name layouts by number, so a new choice needs a new kind or a new option."""
    cases = [(shape, number) for shape in SHAPES for number in VARIANTS]
    kinds = [layouts.KINDS[kind] for kind in ("blocked", "sliced", "linear", "mma", "operand")]
    texts = [make(shape, Machine(), Variant(n)) for make in kinds for shape, n in cases]
    texts += [shared.storage(kind, shape, F16, Variant(n)) for kind in shared.KINDS for shape, n in cases]
    assert zlib.crc32("".join(texts).encode()) == 1530299841
