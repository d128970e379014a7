"""Write layout copies and tiled copies, so that FlyDSL's own layout algebra finds each address."""

import math

from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Buffer, Const
from tilefuzz.ir.layouts import Layout, leaves, mode_sizes, size
from tilefuzz.ir.statements import Copy, Kernel, TiledCopy, View
from tilefuzz.ir.walk import buffers_read, children, find
from tilefuzz.targets.flydsl.expressions import TYPES, ExpressionWriter
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import indent

# FlyDSL unrolls a copy.
MAX_ATOMS = 1024


def copied_bool_buffers(kernel: Kernel) -> set[Buffer]:
    """Find the `bool` buffers that a copy reads or writes, which have to be declared as bytes.

    An atom counts a `Boolean` as one bit (expr/primitive.py, `make_copy_atom`), and moves whole bytes
    (FlyUniversalOps.cpp, `emitAtomCall`).
    """
    found: list[Copy | TiledCopy] = [*find(kernel, Copy), *find(kernel, TiledCopy)]
    return {view.buffer for each in found for view in (each.src, each.dst) if view.buffer.dtype is BOOL}


def copy(writer: ExpressionWriter, stmt: Copy) -> list[str]:
    width = leaves(stmt.src.layout.shape)[0]
    _require_contiguous(stmt, width, 0)
    atom = _atom(writer, stmt.src.buffer, width, size(stmt.src.layout.shape) // width)
    operands = [atom, _view(writer, stmt.src), _view(writer, stmt.dst)]
    lines = []
    if stmt.pred and not _loads_flags(writer, stmt.pred.buffer):
        operands.append(f"pred={_view(writer, stmt.pred)}")
    elif stmt.pred:
        mask, flags, atom = map(writer.temporary, ("mask", "flags", "atom"))
        operands.append(f"pred={flags}")
        flag = f"fx.Boolean({mask}[{atom}])" if stmt.pred.buffer in writer.in_bytes else f"{mask}[{atom}]"
        lines = [
            f"{mask} = {_view(writer, stmt.pred)}",
            f"{flags} = fx.make_rmem_tensor({stmt.pred.layout.shape}, fx.Boolean)",
            f"for {atom} in fx.range_constexpr({size(stmt.pred.layout.shape)}):",
            f"    {flags}[{atom}] = {flag}",
        ]
    return [*lines, "fx.copy(", *indent(f"{operand}," for operand in operands), ")"]


def _loads_flags(writer: ExpressionWriter, buffer: Buffer) -> bool:
    """Tell whether a predicate goes through registers.

    A predicate holds `Boolean`s, so flags that are declared as bytes always have to be converted.
    """
    return buffer in writer.in_bytes or (writer.style.load_flags and buffer.scope != "local")


def tiled_copy(writer: ExpressionWriter, stmt: TiledCopy) -> list[str]:
    """Write a tiled copy: one tile at a time in the style `divided`, and otherwise in one partition."""
    tiling, shape = stmt.tiling, stmt.src.layout.shape
    tile = list(map(int.__mul__, mode_sizes(tiling.threads.shape), mode_sizes(tiling.values.shape)))
    counts = [math.ceil(whole / part) for whole, part in zip(leaves(shape), tile, strict=True)]
    if tiling.atom > 1:
        _require_contiguous(stmt, tiling.atom, _axis_of_atoms(tiling.values))
    atoms = math.prod(counts) * size(tiling.values.shape) // tiling.atom
    atom, tiled, share, src, dst = map(writer.temporary, ("atom", "tiled", "share", "src", "dst"))
    # All of it goes inside the loops, since a thread's slice cannot be carried into one. So no operand may
    # depend on what an earlier tile wrote.
    is_divided = writer.style.divided and stmt.dst.buffer not in buffers_read(tuple(children(stmt)))
    counters = [writer.temporary("tile") for _ in counts] if is_divided else []
    thread, *bounds = map(writer.plain, (stmt.thread, *stmt.bounds))

    def part(side: str, tensor: str) -> str:
        if counters:
            tensor = f"fx.flat_divide({tensor}, {tiled}.tile_mn)[{'None, ' * len(tile)}{', '.join(counters)}]"
        return f"{share}.partition_{side}({tensor})"

    lines = [
        f"{atom} = {_atom(writer, stmt.src.buffer, tiling.atom, atoms)}",
        f"{tiled} = fx.make_tiled_copy_tv({atom}, {_layout(tiling.threads)}, {_layout(tiling.values)})",
        f"{share} = {tiled}.get_slice({thread})",
        f"{src} = {part('S', _view(writer, stmt.src))}",
        f"{dst} = {part('D', _view(writer, stmt.dst))}",
    ]
    pred = ""
    if bounds or math.prod(counts) * math.prod(tile) > size(shape):
        identity = f"fx.make_view({(0,) * len(tile)}, fx.make_identity_layout({shape}))"
        firsts = f"{part('S', identity)}[(0, None){', None' * len(tile)}]"
        flags = writer.temporary("flags")
        lines += _predicate(writer, flags, firsts, f"({', '.join(bounds)},)" if bounds else str(shape))
        pred = f", pred={flags}"
    if writer.style.staged:
        fragment = writer.temporary("fragment")
        lines += [f"{fragment} = fx.make_fragment_like({src})", f"fx.copy({atom}, {src}, {fragment}{pred})"]
        src = fragment
    lines.append(f"fx.copy({atom}, {src}, {dst}{pred})")
    for counter, count in zip(counters, counts, strict=False):
        lines = [f"for {counter} in range({count}):", *indent(lines)]
    return lines


def _predicate(writer: ExpressionWriter, flags: str, firsts: str, bounds: str) -> list[str]:
    """Write a flag for each atom, which says whether its first element lies within the bounds."""
    where, each = writer.temporary("where"), writer.temporary("each")
    modes = f"{where}.shape.unpack()"
    registers = {
        "full": f"fx.make_rmem_tensor(((1, {modes}[0]), *{modes}[1:]), fx.Boolean)",
        "reduced": f"fx.make_rmem_tensor({modes}, fx.Boolean)",
        "fragment": f"fx.make_fragment_like({where}, dtype=fx.Boolean)",
    }
    return [
        f"{where} = {firsts}",
        f"{flags} = {registers[writer.style.predicate]}",
        f"for {each} in fx.range_constexpr(fx.size({where}.shape).unpack()):",
        f"    {flags}[{each}] = fx.elem_less({where}[{each}], {bounds})",
    ]


def _axis_of_atoms(values: Layout) -> int:
    assert isinstance(values.shape, tuple)
    axes = [axis for axis, mode in enumerate(values.shape) for _ in leaves(mode)]
    modes = zip(axes, leaves(values.shape), leaves(values.stride), strict=True)
    return next(axis for axis, extent, stride in modes if extent > 1 and stride == 1)


def _require_contiguous(stmt: Copy | TiledCopy, width: int, leaf: int) -> None:
    """Raise `UnsupportedError` for an atom with gaps.

    An atom is one access from its first element on (FlyUniversalOps.cpp, `emitAtomCall`).
    """
    if width > 1 and any(leaves(each.layout.stride)[leaf] != 1 for each in (stmt.src, stmt.dst)):
        raise UnsupportedError("FlyDSL needs contiguous atoms even in a copy that never runs")


def _atom(writer: ExpressionWriter, buffer: Buffer, width: int, count: int) -> str:
    bits = width * buffer.dtype.bits
    if count > MAX_ATOMS:
        raise UnsupportedError(f"a copy has more than {MAX_ATOMS} atoms")
    return f"fx.make_copy_atom(fx.UniversalCopy({bits}), {TYPES[writer.element_type(buffer).name]})"


def _view(writer: ExpressionWriter, view: View) -> str:
    pointer = f"fx.get_iter({writer.name(view.buffer.name)})"
    if swizzle := writer.swizzles.get(view.buffer):
        offset = "" if view.offset == Const(0) else writer.plain(view.offset)
        return f"fx.make_view({pointer}, {swizzle.composed(_layout(view.layout), offset)})"
    if view.offset != Const(0):
        pointer = f"fx.add_offset({pointer}, {writer.plain(view.offset)})"
    return f"fx.make_view({pointer}, {_layout(view.layout)})"


def _layout(layout: Layout) -> str:
    return f"fx.make_layout({layout.shape}, {layout.stride})"
