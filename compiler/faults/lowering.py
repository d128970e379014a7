"""The faults that can be planted in the lowering passes."""

from collections.abc import Mapping

from tilefuzz.compiler.faults.fault import PlantedFault
from tilefuzz.compiler.lowering.accesses import Branch, Path, uses
from tilefuzz.compiler.lowering.layouts import modes
from tilefuzz.compiler.lowering.tiles import Tile
from tilefuzz.compiler.passes import expand_copies, fuse_masks, split_wraps, stage_casts
from tilefuzz.compiler.passes.split_wraps import (
    Lanes,
    Mover,
    Wrap,
    axis_masks,
    lanes_before_wrap,
    segment_strides,
)
from tilefuzz.compiler.passes.stage_casts import enclosing_guards
from tilefuzz.ir.expressions import Expr, Var
from tilefuzz.ir.layouts import IntTree, Layout
from tilefuzz.ir.statements import Body, Let, Window
from tilefuzz.transforms.bodies import guarded


def _outermost_guard_only(path: Path) -> list[Expr]:
    return enclosing_guards(path)[:1]


def _condition_of_either_side(branch: Branch) -> Expr:
    return branch.condition


def _two_segments(wrap: Wrap, lanes: Lanes, mover: Mover) -> Body:
    low, high, second = lanes.window.low, lanes.window.high, lanes.var
    length = split_wraps.segment_length(wrap, wrap.position, high - low)
    head = (
        Let(wrap.position, wrap.at(low)),
        Let(second, low + length),
        mover(low, wrap.position, second - low),
    )
    tail = guarded([second < high], [mover(second, wrap.at(second), high - second)])
    return guarded([low < high], [*head, *tail])


def _row_stride_for_columns(index: Expr, tile: Tile, wrap: Wrap) -> tuple[Expr, ...] | None:
    strides = segment_strides(index, tile, wrap)
    if strides and len(strides) == 2 and wrap.lane == tile.loops[1].var and uses(index, [wrap.position]):
        return strides[0], strides[0]
    return strides


def _mask_on_the_missing_axis(tile: Tile, windows: Mapping[Var, Window]) -> list[Window | None]:
    masks = axis_masks(tile, windows)
    return masks[::-1] if len(windows) < len(masks) else masks


def _any_stride(stride: Expr) -> bool:
    return True


def _has_another_rank(pred_mode: IntTree, src_mode: IntTree) -> bool:
    return len(modes(Layout(pred_mode, pred_mode))) != len(modes(Layout(src_mode, src_mode)))


FAULTS = (
    PlantedFault(
        "cast-keeps-one-guard",
        "The copy loop of a staged cast keeps only one of several nested guards.",
        ("stage-casts",),
        stage_casts,
        "enclosing_guards",
        _outermost_guard_only,
    ),
    PlantedFault(
        "cast-ignores-else",
        "A cast under `if` and `else` is staged as though one predicate described both sides.",
        ("stage-casts",),
        stage_casts,
        "branch_guard",
        _condition_of_either_side,
    ),
    PlantedFault(
        "wrap-once",
        "A modular access becomes two strided segments, which is wrong from the second wrap on.",
        ("split-wraps",),
        split_wraps,
        "segments",
        _two_segments,
    ),
    PlantedFault(
        "wrap-zero-stride",
        "The length of a segment divides by a stride that is 0 at run time.",
        ("split-wraps",),
        split_wraps,
        "segment_length",
        lanes_before_wrap,
    ),
    PlantedFault(
        "wrap-mixes-strides",
        "In a 2-D tile whose columns wrap, the row stride is taken for the column stride.",
        ("split-wraps",),
        split_wraps,
        "segment_strides",
        _row_stride_for_columns,
    ),
    PlantedFault(
        "mask-misses-axis",
        "A mask with fewer axes than the access is applied to the wrong axis.",
        ("split-wraps",),
        split_wraps,
        "axis_masks",
        _mask_on_the_missing_axis,
    ),
    PlantedFault(
        "fuse-assumes-unit-stride",
        "A masked access or reduction takes the contiguous fast path though its stride is not 1.",
        ("fuse-masks",),
        fuse_masks,
        "is_contiguous",
        _any_stride,
    ),
    PlantedFault(
        "predicate-by-rank",
        "A reduced predicate is recognised by comparing ranks, which fails when REST_V is hierarchical.",
        ("expand-copies",),
        expand_copies,
        "is_reduced",
        _has_another_rank,
    ),
)
