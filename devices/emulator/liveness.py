"""Find the registers whose values may still be read at the start of each basic block."""

from collections.abc import Iterable, Sequence

import numpy as np


class Liveness:
    """Sets are integers, with a bit for each name in `_bits`."""

    def __init__(self) -> None:
        self._bits: dict[str, int] = {}
        self._live: list[int] = []
        self._written: list[set[str]] = []
        self._named: dict[int, frozenset[str]] = {}

    def begin_block(self) -> None:
        self._live.append(0)
        self._written.append(set())

    def note(self, reads: Iterable[str], writes: Iterable[str]) -> None:
        """Add an instruction to the last block."""
        written = self._written[-1]
        for name in reads:
            if name not in written:
                self._live[-1] |= self._bits.setdefault(name, 1 << len(self._bits))
        written.update(writes)

    def solve(self, successors: Sequence[Sequence[int]]) -> None:
        self._names = np.array(list(self._bits), object)
        spared = [~sum(self._bits.get(name, 0) for name in names) for names in self._written]
        live, before = self._live, None
        while live != before:
            before = live.copy()
            for block in reversed(range(len(live))):
                for successor in successors[block]:
                    live[block] |= live[successor] & spared[block]

    def at(self, blocks: Iterable[int]) -> frozenset[str]:
        """Give the registers that are live at the start of any of the blocks."""
        live = 0
        for block in blocks:
            live |= self._live[block]
        if live not in self._named:
            digits = np.frombuffer(f"{live:b}".encode(), np.uint8)[::-1]
            self._named[live] = frozenset(self._names[(digits == ord("1")).nonzero()[0]].tolist())
        return self._named[live]
