"""Log a job's accesses, search the log for races when it is full, and keep what later accesses need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from tilefuzz.devices.emulator.clocks import Agent, Clocks, Timeline
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.log import Access, Site, Sites, Strength, Table, joined, tabulate
from tilefuzz.devices.emulator.memory import Region
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.races import Eras, Order, access_keys, atomic_conflicts
from tilefuzz.devices.emulator.releases import TIME_BITS, Releases
from tilefuzz.devices.emulator.shape import Shape
from tilefuzz.devices.emulator.sieve import Sieve, is_worthwhile
from tilefuzz.ir.outcomes import Verdict

LOG_BYTES = 1 << 26
# About what a row of a table and an entry of the log take.
ROW_BYTES, ENTRY_BYTES = 40, 600
MOST_SUBSTITUTES = 1 << 16
# Once reads of so many bytes have raced, they alone are tested for harm.
MOST_RACY_BYTES = 1 << 22
CURES = {
    Agent.COPY: "no `cp.async` wait",
    Agent.BULK_READ: "no wait for the bulk copy",
    Agent.BULK_WRITE: "no wait for the bulk copy",
    Agent.PRODUCT: "no `wgmma.wait_group`",
    Agent.MBARRIER: "no wait on the copy's mbarrier",
    Agent.ASYNC_FENCE: "no `fence.proxy.async`",
    Agent.MAP_FENCE: "no `fence.proxy.tensormap`",
}


@dataclass
class Race:
    """`reads` holds the `read_keys` of the speculative reads, by time. With none, the race surely counts.

    Where a few reads of global memory come before their write, `overtaking` has its bytes, by those keys.
    """

    error: KernelError
    is_asynchronous: bool
    reads: dict[int, list[Bits]] = field(default_factory=dict)
    overtaking: dict[int, int] = field(default_factory=dict)


def read_keys(first_bytes: Bits, size: int, threads: Bits) -> Bits:
    """Give a number for each byte that each thread read, with a row per thread."""
    keys: Bits = (first_bytes[:, None] + np.arange(size)) << 32 | threads[:, None]
    return keys


class History(Timeline):
    """`races` has a race for each pair of sites.

    The reads in `distrusted` give poison, or else the bytes of `substitutes`. Both are as in a `Race`.
    """

    def __init__(
        self, distrusted: Mapping[int, list[Bits]] | None = None, substitutes: Mapping[int, int] | None = None
    ) -> None:
        super().__init__()
        self.distrusted, self.substitutes = distrusted or {}, substitutes
        self.races: dict[tuple[Site, Site], Race] = {}
        self.shape = Shape((1, 1, 1), (1, 1, 1), 1)
        # The clocks of the present wave, and whether its kernel uses the async proxy.
        self.clocks: Clocks | None = None
        self.has_proxy = False
        self._last_search = self._racy_bytes = 0
        self._sites = Sites()
        self._logs: dict[Region, list[Access]] = {}
        self._kept: dict[Region, dict[int, Table]] = {}
        self._limit = LOG_BYTES
        self._is_searching = not distrusted

    def record(self, region: Region, access: Access) -> None:
        if self._is_searching:
            self._logs.setdefault(region, []).append(access)
            self.held_bytes += ENTRY_BYTES + ROW_BYTES * len(access.pieces)
        if self.held_bytes > self._limit:
            for each in list(self._logs):
                self._search(each, is_final=False)
            kept = sum(table.rows for tables in self._kept.values() for table in tables.values())
            # What is kept is searched again, so the log has to be the larger part.
            self.held_bytes, self._limit = 0, max(LOG_BYTES, 2 * ROW_BYTES * kept)
            self._last_search = self.now
            if self.releases.by_channel:
                tables = [table for tables in self._kept.values() for table in tables.values()]
                accesses = [np.unique(access_keys(table, self._sites, self.shape)) for table in tables]
                oldest = min((log[0].time for log in self._logs.values() if log), default=self.now + 1)
                self.releases.retain(np.concatenate([np.zeros(0, np.uint64), *accesses]), oldest)

    def close(self, regions: Iterable[Region]) -> None:
        """Search regions that no thread of this launch will access again."""
        for region in regions:
            if region in self._logs:
                self._search(region, is_final=True)

    def close_all(self) -> None:
        self.close(list(self._logs))
        self.releases = Releases()

    def _search(self, region: Region, *, is_final: bool) -> None:
        log, kept = self._logs.pop(region), self._kept.pop(region, {})
        if not self._is_searching or (is_final and (not log or (not kept and is_private(log, region)))):
            return
        staying: list[Access] = []
        if region.space == "shared" and self.clocks and is_worthwhile(log, self.shape):
            sieve = Sieve(log, self.clocks, self.shape, region.rows.size, self.has_proxy)
            kept = {size: sieve.still_open(table, size, self._sites) for size, table in kept.items()}
            kept = {size: table for size, table in kept.items() if table.rows}
            log, staying = sieve.sift(0 if is_final else self._last_search)
        order, remaining = Order(log, self._sites, self.shape, self.releases) if log else None, {}
        for size, table in tabulate(log, kept, self._sites, region.rows.size):
            cells = region.rows.size // size
            contested = contested_rows(table, self._sites, cells)
            rest, parts = ~contested, []
            if order and contested.any():
                rows = contested.nonzero()[0]
                rows = rows[(table.cell[rows] << TIME_BITS | table.time[rows]).argsort()]
                eras = self._find_races(table.select(rows), order, region, size)
                rest[rows] = self._sites.field("strength", table.site[rows]) == Strength.ATOMIC
                parts = [] if is_final else [eras.latest()]
            elif contested.any():
                parts = [table.select(contested)]
            if not is_final:
                remaining[size] = joined(
                    [*parts, representatives(table if rest.all() else table.select(rest), cells, self.shape)]
                )
        if not is_final:
            self._logs[region], self._kept[region] = staying, remaining

    def _find_races(self, table: Table, order: Order, region: Region, size: int) -> Eras:
        is_atomic = self._sites.field("strength", table.site) == Strength.ATOMIC
        if is_atomic.any():
            for earlier, later in takewhile(lambda _: self._is_searching, atomic_conflicts(table, order)):
                self._report(table, earlier, later, region, size)
            table = table.select(~is_atomic)
        eras = Eras(table, order)
        for find in (eras.overtaken, eras.premature):
            for earlier, later in find():
                self._report(table, earlier, later, region, size)
        return eras

    def _report(self, table: Table, earlier: Bits, later: Bits, region: Region, size: int) -> None:
        if not len(earlier):
            return
        sites = list(self._sites.numbers)
        kinds = table.site[earlier].astype(np.int64) * len(sites) + table.site[later]
        for kind, example in zip(*np.unique(kinds, return_index=True), strict=True):
            first, second = sites[kind // len(sites)], sites[kind % len(sites)]
            if (first, second) not in self.races:
                threads = [self.shape.name(int(table.thread[rows[example]])) for rows in (earlier, later)]
                place = region.place_of(int(table.cell[later[example]]), size)
                self.races[first, second] = Race(
                    describe(first, second, threads, place), bool(first.agent or second.agent)
                )
            if not (first.speculative or second.speculative):
                self._is_searching = False
                continue
            reads = table.select((earlier if first.speculative else later)[kinds == kind])
            keys = read_keys(reads.cell * size, size, reads.thread)
            self._racy_bytes += keys.size + ENTRY_BYTES
            self._is_searching &= self._racy_bytes < MOST_RACY_BYTES
            if first.speculative and region.space == "global" and size <= 8 and keys.size <= MOST_SUBSTITUTES:
                written = table.digest[later[kinds == kind]].view(np.uint8).reshape(-1, 8)[:, :size]
                self.races[first, second].overtaking.update(zip(keys.flat, written.flat, strict=True))
            for time in np.unique(reads.time).tolist():
                self.races[first, second].reads.setdefault(time, []).append(keys[reads.time == time])


def describe(first: Site, second: Site, threads: list[str], place: str) -> KernelError:
    missing = CURES.get(first.agent or (second.fence if first.needs_fence else Agent.THREAD))
    between = f"{missing} or no barrier between" if missing else "nothing to order them"
    if not first.writes:
        first, second, threads = second, first, threads[::-1]
    verb = "writes other bits there" if second.writes else "reads it"
    message = f"{threads[0]} writes {place}, and {threads[1]} {verb}, with {between}"
    return KernelError(Verdict.RACE, message, first.instruction, second.instruction)


def is_private(log: list[Access], region: Region) -> bool:
    """Tell quickly whether no piece is written by one thread and touched by another, as in most kernels."""
    writes = [access for access in log if access.site.writes]
    if not writes:
        return True
    size = log[0].size
    if any(access.size != size or access.site.agent or access.site.fence for access in log):
        return False
    writer = np.zeros(region.rows.size // size, np.int32)
    writer[np.concatenate([a.pieces for a in writes])] = np.concatenate([a.threads for a in writes]) + 1
    found = writer.take(np.concatenate([access.pieces for access in log]))
    return not np.count_nonzero(
        (found - 1 != np.concatenate([access.threads for access in log])) & (found != 0)
    )


def contested_rows(table: Table, sites: Sites, cells: int) -> Bits:
    """Flag the cells that one party writes and another touches, unless all do so atomically.

    A party is a thread, or one asynchronous access.
    """
    is_apart = (sites.field("agent", table.site) | sites.field("fence", table.site)) != Agent.THREAD
    party = np.where(is_apart, ~np.arange(table.rows, dtype=np.int32), table.thread + 1)
    writes = sites.field("writes", table.site)
    writer, flags = np.zeros(cells, np.int32), np.zeros(cells, bool)
    writer[table.cell[writes]] = party[writes]
    found = writer.take(table.cell)
    flags[table.cell[(found != party) & (found != 0)]] = True
    if (is_atomic := sites.field("strength", table.site) == Strength.ATOMIC).any():
        has_plain = np.zeros(cells, bool)
        has_plain[table.cell[~is_atomic]] = True
        flags &= has_plain
    return flags.take(table.cell)


def representatives(table: Table, cells: int, shape: Shape) -> Table:
    """Keep each cell's last change, its last access, and the last by another thread, warp and block."""

    def last_of(rows: Bits) -> Bits:
        """Give the last of these rows for each cell, or else -1."""
        keys = np.full(cells, -1)
        np.maximum.at(keys, table.cell.take(rows), table.time.take(rows).astype(np.int64) << 32 | rows)
        return keys.astype(np.int32)

    last = last_of(np.arange(table.rows))
    chosen, threads = [last, last_of(table.changed.nonzero()[0])], table.thread.take(last.take(table.cell))
    rows = (table.thread != threads).nonzero()[0]
    (block, warp), (last_block, last_warp) = (shape.block_and_warp(t[rows]) for t in (table.thread, threads))
    is_near = block == last_block
    for is_kind in (is_near & (warp == last_warp), is_near & (warp != last_warp), ~is_near):
        chosen += [last_of(rows[is_kind])] if is_kind.any() else []
    keep = np.zeros(table.rows + 1, bool)
    for rows in chosen:
        keep[rows] = True
    return table.select(keep[:-1])
