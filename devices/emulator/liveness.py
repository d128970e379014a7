"""Find the registers whose values may still be read at the start of each basic block."""

from collections.abc import Iterable, Sequence

from tilefuzz.devices.emulator.ptx import Address, Instruction, Not, Operand, Register

NO_RESULT = ("st.", "stmatrix", "bar", "bra", "brx")


def registers_in(operands: Iterable[Operand | None]) -> list[Register]:
    found = []
    for operand in operands:
        if type(operand) is Register:
            found.append(operand)
        elif isinstance(operand, (Address, Not, list)):
            found += registers_in(operand)
    return found


class Liveness:
    """`widths` has every register that anything reads. Sets are integers, with a bit per name in `_bits`."""

    def __init__(self, blocks: Sequence[Sequence[Instruction]]) -> None:
        self.widths: dict[str, int] = {}
        self._bits: dict[str, int] = {}
        self._live: list[int] = []
        self._named: dict[int, frozenset[str]] = {}
        written = [self._scan(block) for block in blocks]
        self._written = [sum(self._bits.get(name, 0) for name in names) for names in written]

    def _scan(self, block: Sequence[Instruction]) -> set[str]:
        """Note what a block reads before writing it, and return what it writes."""
        written: set[str] = set()
        live = 0
        for opcode, operands, guard, _ in block:
            results = 0 if opcode.startswith(NO_RESULT) else 1
            for name, width in registers_in([guard, *operands] if guard else operands[results:]):
                self.widths[name] = width
                if name not in written:
                    live |= self._bits.setdefault(name, 1 << len(self._bits))
            for name, _ in registers_in(operands[:results]):
                written.add(name)
        self._live.append(live)
        return written

    def solve(self, successors: Sequence[Sequence[int]]) -> None:
        live, before = self._live, None
        while live != before:
            before = live.copy()
            for block in reversed(range(len(live))):
                for successor in successors[block]:
                    live[block] |= live[successor] & ~self._written[block]

    def at(self, blocks: Iterable[int]) -> frozenset[str]:
        """The registers that are live at the start of any of the blocks."""
        live = 0
        for block in blocks:
            live |= self._live[block]
        if live not in self._named:
            digits = reversed(f"{live:b}")
            self._named[live] = frozenset(
                name for name, digit in zip(self._bits, digits, strict=False) if digit == "1"
            )
        return self._named[live]
