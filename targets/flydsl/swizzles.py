"""Lay a temporary out under a swizzle, which permutes its elements and changes no result."""

from dataclasses import dataclass, replace

from tilefuzz.ir.expressions import Binary, Buffer, Const, Expr
from tilefuzz.ir.layouts import leaves
from tilefuzz.ir.statements import Copy, Kernel, TiledCopy
from tilefuzz.ir.walk import find
from tilefuzz.targets.flydsl.style import NO_SWIZZLE


@dataclass(frozen=True)
class Swizzle:
    """CuTe's: `bits` bits of an element's offset, from bit `base` on, are XORed with those `shift` higher."""

    bits: int
    base: int
    shift: int

    def padded(self, size: int) -> int:
        """Round a number of elements up so that the swizzle takes none outside."""
        return size + -size % (1 << (self.base + self.bits))

    def applied(self, offset: Expr) -> Expr:
        mask = Const(((1 << self.bits) - 1) << self.base)
        return Binary("^", offset, Binary("&", Binary(">>", offset, Const(self.shift)), mask))

    def composed(self, layout: str, offset: str = "") -> str:
        """Write a layout whose offsets, after `offset` is added, go through the swizzle."""
        swizzle = f"fx.static(fx.SwizzleType.get({self.bits}, {self.base}, {self.shift}))"
        return f"fx.make_composed_layout({', '.join(filter(None, (swizzle, offset, layout)))})"


def swizzle_of(kernel: Kernel, buffer: Buffer, option: str) -> Swizzle | None:
    """Give the swizzle that an option names, with its base raised so that the buffer's atoms stay whole.

    No swizzle keeps an atom whole whose width is no power of two, and a copy's predicate has a plain layout.
    """
    widths = _atom_widths(kernel, buffer)
    is_predicate = any(each.pred and each.pred.buffer == buffer for each in find(kernel, Copy))
    if option == NO_SWIZZLE or buffer.size == 1 or is_predicate or any(w.bit_count() != 1 for w in widths):
        return None
    swizzle = Swizzle(*map(int, option.split("-")))
    return replace(swizzle, base=max([swizzle.base, *(width.bit_length() - 1 for width in widths)]))


def _atom_widths(kernel: Kernel, buffer: Buffer) -> list[int]:
    copies: list[Copy | TiledCopy] = [*find(kernel, Copy), *find(kernel, TiledCopy)]
    return [
        each.tiling.atom if isinstance(each, TiledCopy) else leaves(each.src.layout.shape)[0]
        for each in copies
        if buffer in (each.src.buffer, each.dst.buffer)
    ]
