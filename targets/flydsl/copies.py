"""Write layout copies, so that FlyDSL's own layout algebra finds each address."""

from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Buffer, Const
from tilefuzz.ir.layouts import Layout, leaves, size
from tilefuzz.ir.statements import Copy, Kernel, View
from tilefuzz.ir.walk import find
from tilefuzz.targets.flydsl.expressions import TYPES, ExpressionWriter
from tilefuzz.targets.tir.writer import UnsupportedError, indent

ATOM_BITS = (8, 16, 32, 64, 128)
# FlyDSL unrolls a copy.
MAX_ATOMS = 1024


def moved_flags(kernel: Kernel) -> set[Buffer]:
    """The `bool` buffers that a copy reads or writes."""
    found = find(kernel, Copy)
    moved = {view.buffer for each in found for view in (each.src, each.dst) if view.buffer.dtype is BOOL}
    if any(each.pred and each.pred.buffer in moved for each in found):
        raise UnsupportedError("an atom moves bytes, so a buffer that is copied cannot be a predicate too")
    return moved


def copy(writer: ExpressionWriter, stmt: Copy) -> list[str]:
    width = leaves(stmt.src.layout.shape)[0]
    if width > 1 and any(leaves(each.layout.stride)[0] != 1 for each in (stmt.src, stmt.dst)):
        raise UnsupportedError("FlyDSL needs contiguous atoms even in a copy that never runs")
    atom = _atom(writer, stmt.src.buffer, width, size(stmt.src.layout.shape) // width)
    operands = [atom, _view(writer, stmt.src), _view(writer, stmt.dst)]
    lines = []
    if stmt.pred and stmt.pred.buffer.scope == "local":
        operands.append(f"pred={_view(writer, stmt.pred)}")
    elif stmt.pred:
        # FlyDSL takes a predicate only from registers.
        mask, flags, atom = map(writer.temporary, ("mask", "flags", "atom"))
        operands.append(f"pred={flags}")
        lines = [
            f"{mask} = {_view(writer, stmt.pred)}",
            f"{flags} = fx.make_rmem_tensor({stmt.pred.layout.shape}, fx.Boolean)",
            f"for {atom} in fx.range_constexpr({size(stmt.pred.layout.shape)}):",
            f"    {flags}[{atom}] = {mask}[{atom}]",
        ]
    return [*lines, "fx.copy(", *indent(f"{operand}," for operand in operands), ")"]


def _atom(writer: ExpressionWriter, buffer: Buffer, width: int, count: int) -> str:
    bits = width * buffer.dtype.bits
    if bits not in ATOM_BITS:
        raise UnsupportedError(f"FlyDSL has no atom of {bits} bits")
    if count > MAX_ATOMS:
        raise UnsupportedError(f"a copy has more than {MAX_ATOMS} atoms")
    return f"fx.make_copy_atom(fx.UniversalCopy({bits}), {TYPES[writer.element_type(buffer).name]})"


def _view(writer: ExpressionWriter, view: View) -> str:
    pointer = f"fx.get_iter({writer.name(view.buffer.name)})"
    if view.offset != Const(0):
        pointer = f"fx.add_offset({pointer}, {writer.plain(view.offset)})"
    return f"fx.make_view({pointer}, {_layout(view.layout)})"


def _layout(layout: Layout) -> str:
    return f"fx.make_layout({layout.shape}, {layout.stride})"
