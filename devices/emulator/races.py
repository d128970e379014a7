"""Find the pairs of accesses in a table that conflict and that nothing orders.

Unordered writes race if their bits differ. A read races with an unordered write unless it would see the same
bits in either order. So a cell's accesses fall into eras, each opened by a write that changes it. Every
write must follow the whole era before its own, and every read must follow some write of its own era.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tilefuzz.devices.emulator.arrays import differs_from_previous, ranges
from tilefuzz.devices.emulator.clocks import OWN, Agent, column_of, first_channel, stack_clocks
from tilefuzz.devices.emulator.log import WORD, Access, Sites, Strength, Table
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.releases import WIDE_CHANNELS, Releases, release_keys
from tilefuzz.devices.emulator.shape import WARP, WARPGROUP, Shape

# The rows of the earlier and of the later access, for some pairs.
Pairs = tuple[Bits, Bits]
MOST_PAIRS = 1 << 18
ABSENT = 1 << 62


class Order:
    """Tells which of a table's accesses happen before which. The later one must be in `log`."""

    def __init__(self, log: Sequence[Access], sites: Sites, shape: Shape, releases: Releases) -> None:
        self.releases = releases
        self.sites, self.shape, self.since = sites, shape, log[0].time - 1
        clocks = {id(access.known): access.known for access in log}
        starts = np.cumsum([0] + [len(known) for known in clocks.values()])
        self.known = stack_clocks(list(clocks.values()))
        start_of = dict(zip(clocks, starts.tolist(), strict=False))
        # By time, what to add to the number of a CUDA block to find its clocks.
        self.shifts = np.full(log[-1].time - self.since + 2, ABSENT)
        times = [access.time - self.since for access in log]
        self.shifts[times] = [start_of[id(access.known)] - access.first_block for access in log]

    def is_logged(self, times: Bits) -> Bits:
        flags: Bits = self.shifts.take(times - self.since, mode="clip") != ABSENT
        return flags

    def rows(self, table: Table, later: Bits) -> tuple[Bits, Bits]:
        """Give each access's CUDA block, and where its clock starts in the flat `known`."""
        block, warp = self.shape.block_and_warp(table.thread.take(later))
        row = (self.shifts.take(table.time.take(later) - self.since) + block) * self.shape.warps + warp
        return block, row * self.known.shape[2]

    def holds(self, table: Table, earlier: Bits, later: Bits) -> Bits:
        sites, time, thread = self.sites, table.time.take(earlier), table.thread.take(earlier)
        later_block, row = self.rows(table, later)
        site = table.site.take(earlier)
        agent = sites.field("agent", site)
        agent = np.where(
            sites.field("needs_fence", site), sites.field("fence", table.site.take(later)), agent
        )
        block, column = agent_columns(self.shape, thread, agent, table.column.take(earlier))
        ordered: Bits = (block == later_block) & (self.known.take(row + column) >= time)
        if len(rest := (~ordered).nonzero()[0]):
            row, agent = row[rest], agent[rest]
            waited = (agent < Agent.MBARRIER) & (self.known.take(row + OWN + agent) >= time[rest])
            is_own = (thread[rest] == table.thread[later[rest]]) & (waited | (agent == Agent.THREAD))
            ordered[rest] = is_own
            if self.releases.by_channel:
                keys = access_keys(table.select(earlier[rest]), sites, self.shape)
                ordered[rest] |= self.is_acquired(keys, row, block[rest] == later_block[rest])
        return ordered

    def is_acquired(self, accesses: Bits, rows: Bits, is_near: Bits) -> Bits:
        """Tell which accesses were released to the clocks at these rows. Some are in the same block."""
        first, acquired = first_channel(self.shape.warps), np.zeros(len(rows), bool)
        for channel in self.releases.by_channel if self.known.shape[2] > first else ():
            is_known = self.releases.first_turns(channel, accesses) <= self.known.take(rows + first + channel)
            acquired |= is_known & (is_near | (channel < WIDE_CHANNELS))
        return acquired

    def horizon(self, table: Table, later: Bits) -> Bits:
        """Give the time up to which all threads of its block are ordered before each access."""
        first = int(column_of(Agent.THREAD, 0, self.shape.warps))
        lowest = self.known[:, :, first : first + self.shape.warps].min(axis=2)
        times: Bits = lowest.take(self.rows(table, later)[1] // self.known.shape[2])
        return times


def agent_columns(shape: Shape, threads: Bits, agents: Bits, columns: Bits) -> tuple[Bits, Bits]:
    """Give the CUDA block of each access, and the column of its agent."""
    block, warp = shape.block_and_warp(threads)
    warp = np.where(agents == Agent.PRODUCT, warp & -(WARPGROUP // WARP), warp)
    return block, np.where(
        agents == Agent.MBARRIER, columns, column_of(agents.astype(np.int32), warp, shape.warps)
    )


def access_keys(table: Table, sites: Sites, shape: Shape) -> Bits:
    agents = sites.field("agent", table.site)
    return release_keys(*agent_columns(shape, table.thread, agents, table.column), table.time)


def pairs(rows: Bits, starts: Bits, ends: Bits) -> Iterator[Pairs]:
    """Pair each row with those in its range, a bounded number at a time, and never part one row's pairs."""
    totals, done = (ends - starts).cumsum(), 0
    while done < len(rows):
        before = totals[done - 1] if done else 0
        stop = max(done + 1, int(totals.searchsorted(before + MOST_PAIRS)))
        counts = ends[done:stop] - starts[done:stop]
        yield ranges(starts[done:stop], counts, 1), rows[done:stop].repeat(counts)
        done = stop


class Eras:
    """The eras of a table of accesses that are not atomic, sorted by cell and then by time."""

    def __init__(self, table: Table, order: Order) -> None:
        self.table, self.order = table, order
        self.writes, self.agent = (order.sites.field(name, table.site) for name in ("writes", "agent"))
        self.is_first = differs_from_previous(table.cell)
        # An asynchronous write leaves its cell undefined for a while, whatever the bits.
        takes_over = (self.agent != Agent.THREAD) & (self.is_first | differs_from_previous(self.agent))
        is_alone = self.is_first | differs_from_previous(table.time)
        changes = np.where(is_alone, table.changed | takes_over, differs_from_previous(table.digest))
        self.opens = self.writes & changes
        begins = self.is_first | self.opens
        self.era = begins.cumsum() - 1
        self.bounds = np.append(begins.nonzero()[0], table.rows)
        self.is_new = order.is_logged(table.time)

    def overtaken(self) -> Iterator[Pairs]:
        """Find the writes that do not follow some access of the era before."""
        later = (self.writes & self.is_new).nonzero()[0]
        later = later[~self.is_first[self.bounds[self.era[later]]]]
        before = self.era[later] - 1
        if (self.bounds[before + 1] - self.bounds[before]).sum() > MOST_PAIRS:
            doubtful = ~self.follows_barrier(later, before)
            later, before = later[doubtful], before[doubtful]
        for earlier, write in pairs(later, self.bounds[before], self.bounds[before + 1]):
            racy = ~self.order.holds(self.table, earlier, write)
            yield earlier[racy], write[racy]

    def follows_barrier(self, later: Bits, eras: Bits) -> Bits:
        """Tell, with no look at pairs, which threads' writes follow a whole era of their own block."""
        table, starts = self.table, self.bounds[:-1]
        block = table.thread // self.order.shape.threads
        is_odd = (self.agent != Agent.THREAD) | (differs_from_previous(block) & ~self.is_first)
        is_simple = ~np.logical_or.reduceat(is_odd, starts)[eras] & (block[starts[eras]] == block[later])
        last = table.time[self.bounds[eras + 1] - 1]
        follows: Bits = (
            is_simple & (self.agent[later] == Agent.THREAD) & (last <= self.order.horizon(table, later))
        )
        return follows

    def premature(self) -> Iterator[Pairs]:
        """Find the reads that follow no write of their era."""
        opener = self.bounds.take(self.era)
        reads = (~self.writes & self.is_new & self.opens.take(opener)).nonzero()[0]
        chunks = np.array_split(reads, len(reads) // MOST_PAIRS + 1)
        reads = np.concatenate([rows[~self.order.holds(self.table, opener[rows], rows)] for rows in chunks])
        if not len(reads):
            return
        writes, racy = self.writes.nonzero()[0], np.zeros(self.table.rows, bool)
        racy[reads] = True
        for rank, read in pairs(reads, writes.searchsorted(opener[reads]), writes.searchsorted(reads)):
            racy[read[self.order.holds(self.table, writes[rank], read)]] = False
        yield opener[racy], racy.nonzero()[0]

    def latest(self) -> Table:
        """Keep each cell's last era, and of a thread's accesses at one site only the last and first write."""
        is_last = np.append(self.is_first[self.bounds[1:-1]], True)
        rows = is_last.take(self.era).nonzero()[0]
        table = self.table._replace(changed=self.opens).select(rows)
        ranked = np.lexsort((table.site, table.thread, table.cell))
        begins = differs_from_previous(table.site[ranked], table.thread[ranked], table.cell[ranked])
        return table.select(ranked[np.roll(begins, -1) | begins & self.writes[rows[ranked]]])


def atomic_conflicts(table: Table, order: Order) -> Iterator[Pairs]:
    """Find the races between atomic and plain accesses, in a table sorted by cell and then by time."""
    strength = order.sites.field("strength", table.site)
    atomic, plain = ((strength == kind).nonzero()[0] for kind in (Strength.ATOMIC, Strength.PLAIN))
    # The first and the last of a warp's atomics at one cell and time stand for them all.
    atomic = atomic[np.lexsort((table.thread[atomic], table.time[atomic], table.cell[atomic]))]
    columns = (table.cell[atomic], table.time[atomic], *order.shape.block_and_warp(table.thread[atomic]))
    begins = differs_from_previous(*columns)
    atomic = atomic[begins | np.roll(begins, -1)]
    starts, ends = (table.cell[atomic].searchsorted(table.cell[plain], side) for side in ("left", "right"))
    for rank, other in pairs(plain, starts, ends):
        earlier, later = np.minimum(atomic[rank], other), np.maximum(atomic[rank], other)
        conflict = (table.changed[earlier] | table.changed[later]) & order.is_logged(table.time[later])
        # An atomic on a word may be one on 16 bits, which leaves the neighbours as it finds them.
        sizes = [order.sites.field("size", table.site[rows]) for rows in (atomic[rank], other)]
        conflict &= table.changed[atomic[rank]] | (sizes[0] != WORD) | (sizes[1] >= WORD)
        earlier, later = earlier[conflict], later[conflict]
        racy = ~order.holds(table, earlier, later)
        yield earlier[racy], later[racy]
