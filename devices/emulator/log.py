"""Accesses as they are logged, and as the tables in which races are sought."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tilefuzz.devices.emulator.clocks import Agent
from tilefuzz.devices.emulator.memory import PIECES, WIDEST
from tilefuzz.devices.emulator.operation import Bits

# An odd number, with which the two halves of a 16-byte piece become one word.
MIXER = np.uint64(0x9E3779B97F4A7C15)
# In bytes.
WORD = 4


class Strength(IntEnum):
    """An atomic access races only with plain ones. Two volatile accesses race as plain ones do."""

    PLAIN = 0
    VOLATILE = 1
    ATOMIC = 2


@dataclass(eq=False, slots=True)
class Site:
    """One access of one instruction.

    It sees a thread's write only after `fence`. A `speculative` read may be one whose value goes unused.
    """

    instruction: str
    writes: bool
    agent: Agent = Agent.THREAD
    fence: Agent = Agent.THREAD
    strength: Strength = Strength.PLAIN
    speculative: bool = False
    is_mbarrier: bool = False
    # The bytes of one access, which its `Reference` fills in.
    size: int = 0

    @property
    def needs_fence(self) -> bool:
        """A thread's write of data reaches another proxy only through a fence."""
        return self.writes and self.agent is Agent.THREAD and not self.is_mbarrier


class Access(NamedTuple):
    """The pieces of `size` bytes that some threads accessed at one time, and the clocks that they had.

    `column` is that of an mbarrier's agent. `flipped` holds the bits that a write changed.
    """

    time: int
    site: Site
    size: int
    pieces: Bits
    threads: Bits
    known: Bits
    first_block: int
    column: int
    bits: Bits | None
    flipped: Bits | None

    def select(self, flags: Bits) -> "Access":
        if flags.all():
            return self
        rows = flags.nonzero()[0]
        bits, flipped = (
            None if words is None else words.view(PIECES[self.size]).take(rows).view(words.dtype)
            for words in (self.bits, self.flipped)
        )
        return self._replace(pieces=self.pieces[rows], threads=self.threads[rows], bits=bits, flipped=flipped)


class Table(NamedTuple):
    """A row for each cell that each thread accessed. Cells have one size.

    `site` numbers a site, and `digest` stands for the bits written.
    """

    cell: Bits
    thread: Bits
    time: Bits
    site: Bits
    column: Bits
    digest: Bits
    changed: Bits

    @property
    def rows(self) -> int:
        return len(self.cell)

    def select(self, rows: Bits) -> "Table":
        rows = rows.nonzero()[0] if rows.dtype == bool else rows
        return Table(*(column.take(rows) for column in self))

    def split(self, parts: int) -> "Table":
        """Cut each cell into smaller ones."""
        if parts == 1:
            return self
        cells = (self.cell[:, None] * parts + np.arange(parts)).reshape(-1)
        return Table(cells, *(column.repeat(parts) for column in self[1:]))


def joined(tables: Sequence[Table]) -> Table:
    return tables[0] if len(tables) == 1 else Table(*map(np.concatenate, zip(*tables, strict=True)))


class Sites:
    """Numbers sites, so that their fields can be looked up for a whole table."""

    def __init__(self) -> None:
        self.numbers: dict[Site, int] = {}

    def number(self, site: Site) -> int:
        return self.numbers.setdefault(site, len(self.numbers))

    def field(self, name: str, sites: Bits) -> Bits:
        values = [getattr(site, name) for site in self.numbers]
        return np.array(values, bool if isinstance(values[0], bool) else np.int8).take(sites)


class Batch:
    """Logged accesses of one size that all read or all write."""

    def __init__(self, log: Sequence[Access], sites: Sites) -> None:
        self.size, lengths = log[0].size, [len(access.pieces) for access in log]
        pieces = np.concatenate([access.pieces for access in log])
        facts = [(access.time, sites.number(access.site), access.column) for access in log]
        times, numbers, columns = np.array(facts, np.int32).T.repeat(lengths, axis=1)
        self.table = Table(
            pieces,
            np.concatenate([access.threads for access in log]),
            times,
            numbers,
            columns,
            np.zeros(len(pieces), np.uint64),
            np.zeros(len(pieces), bool),
        )
        written = [(a.bits, a.flipped) for a in log if a.bits is not None and a.flipped is not None]
        self.written = [np.concatenate(words).view(PIECES[self.size]) for words in zip(*written, strict=True)]

    def cut(self, size: int, rows: Bits | None) -> Table:
        """Give some rows, as cells of `size` bytes."""
        table = (self.table if rows is None else self.table.select(rows)).split(self.size // size)
        if not self.written:
            return table
        bits, flipped = (words if rows is None else words[rows] for words in self.written)
        if size < WIDEST:
            bits, flipped = bits.view(PIECES[size]).astype(np.uint64), flipped.view(PIECES[size])
        else:
            bits, flipped = bits.view(np.uint64), flipped.view(np.uint64)
            bits, flipped = bits[::2] ^ bits[1::2] * MIXER ^ bits[1::2] >> 32, flipped[::2] | flipped[1::2]
        return table._replace(digest=bits, changed=flipped != 0)


def tabulate(
    log: Sequence[Access], kept: dict[int, Table], sites: Sites, region_bytes: int
) -> Iterator[tuple[int, Table]]:
    """Give a table for each size of cell. Any 16 bytes are cut as finely as their narrowest access."""
    groups: dict[tuple[int, bool], list[Access]] = {}
    for access in log:
        groups.setdefault((access.size, access.site.writes), []).append(access)
    batches = [Batch(group, sites) for group in groups.values()]
    wholes = [*((batch.size, batch.table) for batch in batches), *kept.items()]
    sizes = sorted({size for size, _ in wholes})
    if len(sizes) == 1:
        yield sizes[0], joined([batch.cut(sizes[0], None) for batch in batches] + [*kept.values()])
        return
    granules = [table.cell >> (WIDEST // size).bit_length() - 1 for size, table in wholes]
    finest = np.zeros(region_bytes // WIDEST, np.int8)
    for position in sorted(range(len(wholes)), key=lambda position: -wholes[position][0]):
        finest[granules[position]] = wholes[position][0]
    cuts = [finest.take(granule) for granule in granules]
    for size in sizes:
        tables = []
        for position, (whole, table) in enumerate(wholes):
            if len(rows := (cuts[position] == size).nonzero()[0]):
                if position < len(batches):
                    tables.append(batches[position].cut(size, None if len(rows) == table.rows else rows))
                else:
                    tables.append(table.select(rows).split(whole // size))
        if tables:
            yield size, joined(tables)
