"""Write warp operations. A case's warp is half of a wave, which FlyDSL calls a logical warp of 32 lanes."""

from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Expr
from tilefuzz.ir.statements import WARP, WarpFunction, WarpOp
from tilefuzz.targets.flydsl.expressions import ExpressionWriter
from tilefuzz.targets.flydsl.mapping import THREAD
from tilefuzz.targets.outside.errors import UnsupportedError

# The greatest of some truth values says whether any holds (extension/coop/_common.py, `_combine`).
_COLLECTIVES: dict[WarpFunction, str] = {
    "warp_sum": f"fx.coop.warp_sum({{}}, width={WARP})",
    "warp_min": f"fx.coop.warp_min({{}}, width={WARP})",
    "warp_max": f"fx.coop.warp_max({{}}, width={WARP})",
    "warp_all": f"fx.coop.warp_min({{}}, width={WARP})",
    "warp_any": f"fx.coop.warp_max({{}}, width={WARP})",
    "warp_and": f"fx.coop.warp_reduce({{}}, lambda a, b: a & b, width={WARP})",
    "warp_or": f"fx.coop.warp_reduce({{}}, lambda a, b: a | b, width={WARP})",
    "ballot": f"fx.Uint32(fx.Int64(fx.rocdl.ballot(fx.Int64.ir_type, {{}})) >> ({THREAD.name} & {WARP}))",
}


def warp_operation(writer: ExpressionWriter, stmt: WarpOp) -> list[str]:
    if stmt.lane is not None:
        return _shuffle(writer, stmt, convert(stmt.lane, I32))
    if stmt.op not in _COLLECTIVES:
        raise UnsupportedError(f"FlyDSL has no {stmt.op}")
    return [f"{writer.name(stmt.result.name)} = {_COLLECTIVES[stmt.op].format(writer.typed(stmt.value))}"]


def _shuffle(writer: ExpressionWriter, stmt: WarpOp, lane: Expr) -> list[str]:
    """Write a shuffle as FlyDSL's own library does (extension/coop/warp/reduce.py).

    A source is a lane of the whole wave, and the caller has to discard one from outside its group.
    """
    result, value, width = writer.name(stmt.result.name), writer.typed(stmt.value), stmt.width
    if stmt.op == "shuffle_xor":
        return [f"{result} = fx.shuffle_xor({value}, {writer.plain(lane)}, {width})"]
    if stmt.op == "shuffle":
        source = f"fx.lane_id() // {width} * {width} + {writer.expr(lane, 'atom')}"
        return [f"{result} = fx.shuffle_idx({value}, {source}, {width})"]
    own, distance = writer.temporary("offered"), writer.temporary("distance")
    inside = f">= {distance}" if stmt.op == "shuffle_up" else f"+ {distance} < {width}"
    moved = f"fx.{stmt.op}({own}, {distance}, {width})"
    return [
        f"{own}, {distance} = {value}, {writer.plain(lane)}",
        f"{result} = (fx.lane_id() % {width} {inside}).select({moved}, {own})",
    ]
