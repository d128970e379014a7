"""Find the races in a region's log of accesses, once a launch has ended.

Two accesses are unordered if they come from different CUDA blocks, or from different threads with no
barrier between. Unordered writes race if their bits differ. A read races with an unordered write unless
it would see the same bits in either order.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.lanes import Shape
from tilefuzz.devices.emulator.memory import Access, Region, read_keys
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits
from tilefuzz.ir.outcomes import Verdict

# The rows of a table, which has a column for each cell that each lane accessed.
THREAD, BLOCK_EPOCH, WARP_EPOCH, CELL, SERIAL, WRITES, BITS, CHANGES = range(8)
HUGE = np.iinfo(np.int64).max


class Race(NamedTuple):
    """`reads` holds the racy reads, as `Memory.distrusted` does. It is empty if two writes race."""

    error: KernelError
    reads: dict[int, Bits]


def find_races(region: Region, shape: Shape) -> Iterator[Race]:
    log, region.log = region.log, []
    if all(access.flipped is None for access in log):
        return
    sizes = sorted({access.bits.itemsize for access in log})
    cell = sizes[0]
    parts = [tabulate([access for access in log if access.bits.itemsize == size], cell) for size in sizes]
    table = contested(np.concatenate(parts, axis=1), region.rows.size // cell)
    if not table.size:
        return
    for group, agent in race_scopes(table, shape, region.space):
        order = np.lexsort((table[SERIAL], agent, group))
        ordered = table[:, order]
        conflict = find_conflict(ordered, group[order], agent[order])
        table[CHANGES, order] = ordered[CHANGES]
        if conflict:
            access, write, reads = conflict
            keys = read_keys(reads[CELL] * cell, cell, reads[THREAD])
            by_serial = {serial: keys[reads[SERIAL] == serial] for serial in set(reads[SERIAL].tolist())}
            yield Race(describe(access, write, cell, region, shape, log), by_serial)


def tabulate(log: list[Access], cell: int) -> Bits:
    """The table for accesses of one size, cut into cells of `cell` bytes."""
    cells, lengths = log[0].bits.itemsize // cell, [len(access.bits) for access in log]
    table = np.empty((8, sum(lengths), cells), np.int64)
    table[:CELL] = np.concatenate([access.stamps for access in log], axis=1)[:, :, None]
    table[CELL] = np.concatenate([access.elements for access in log])[:, None] * cells + np.arange(cells)
    table[SERIAL] = np.repeat([access.serial for access in log], lengths)[:, None]
    table[WRITES] = np.repeat([access.flipped is not None for access in log], lengths)[:, None]
    flipped = [access.bits if access.flipped is None else access.flipped for access in log]
    for row, arrays in ((BITS, [access.bits for access in log]), (CHANGES, flipped)):
        table[row] = np.concatenate(arrays).view(UNSIGNED[8 * cell]).reshape(-1, cells)
    return table.reshape(8, -1)


def contested(table: Bits, cells: int) -> Bits:
    """Keep the cells that one thread writes and another touches. Most kernels have none."""
    writes = table[WRITES] != 0
    writer = np.full(cells, -1)
    writer[table[CELL][writes]] = table[THREAD][writes]
    other_name = writer[table[CELL]]
    keep = np.zeros(cells, bool)
    keep[table[CELL][(other_name >= 0) & (other_name != table[THREAD])]] = True
    kept: Bits = table[:, keep[table[CELL]]]
    return kept


def race_scopes(table: Bits, shape: Shape, space: str) -> Iterator[tuple[Bits, Bits]]:
    """Pairs of a group and an agent for each column. In a group, different agents are unordered."""

    def groups(team: Bits, epoch: Bits) -> Bits:
        numbers: Bits = (table[CELL] * (team.max() + 1) + team) * (epoch.max() + 1) + epoch
        return numbers

    block = table[THREAD] // shape.threads
    if space == "global" and shape.blocks > 1:
        yield table[CELL], block
    if np.array_equal(table[BLOCK_EPOCH], table[WARP_EPOCH]):
        yield groups(block, table[BLOCK_EPOCH]), table[THREAD]
    else:
        warp = shape.warps(table[THREAD])
        yield groups(block, table[BLOCK_EPOCH]), warp
        yield groups(warp, table[WARP_EPOCH]), table[THREAD]


def find_conflict(table: Bits, group: Bits, agent: Bits) -> tuple[Bits, Bits, Bits] | None:
    """An access, a write that it races with, and all racy reads. Columns are sorted by group, agent, time."""
    writes, columns = table[WRITES] != 0, np.arange(len(group))
    opens = np.concatenate(([True], group[1:] != group[:-1]))
    starts, number = opens.nonzero()[0], opens.cumsum() - 1

    def span(row: Bits) -> tuple[Bits, Bits]:
        """The least and the greatest value among the writes of each column's group."""
        low = np.minimum.reduceat(np.where(writes, row, HUGE), starts)
        return low[number], np.maximum.reduceat(np.where(writes, row, -HUGE), starts)[number]

    def rivals(column: int) -> Bits:
        others: Bits = writes & (group == group[column]) & (agent != agent[column])
        return others

    (first_writer, last_writer), (low, high) = span(agent), span(table[BITS])
    for column in (writes & (first_writer < last_writer) & (low < high)).nonzero()[0]:
        if (differing := rivals(column) & (table[BITS] != table[BITS, column])).any():
            return table[:, column], table[:, differing.argmax()], table[:, :0]
    # Now a group has one writer, or one value. An agent that has itself written that value is safe.
    changed = np.logical_or.reduceat(writes & (table[CHANGES] != 0), starts)[number]
    turn_start = np.maximum.accumulate(np.where(opens | (agent != np.roll(agent, 1)), columns, 0))
    has_written = np.maximum.accumulate(np.where(writes, columns, -1)) >= turn_start
    # Any agent might have gone first, so narrower scopes take each one's first write for the change.
    is_first = writes & ((turn_start == columns) | ~np.roll(has_written, 1))
    table[CHANGES] |= is_first & changed & (first_writer < last_writer)
    racy = changed & ~has_written & ((first_writer != agent) | (last_writer != agent))
    if not racy.any():
        return None
    return table[:, racy.argmax()], table[:, rivals(int(racy.argmax())).argmax()], table[:, racy]


def describe(
    access: Bits, write: Bits, cell: int, region: Region, shape: Shape, log: list[Access]
) -> KernelError:
    instructions = {entry.serial: entry.instruction for entry in log}
    place = region.place(int(access[CELL]) * cell % region.stride)
    message = (
        f"{shape.name(int(write[THREAD]))} writes {place}, and {shape.name(int(access[THREAD]))} "
        f"{'writes other bits there' if access[WRITES] else 'reads it'}, with nothing to order them"
    )
    return KernelError(Verdict.RACE, message, instructions[write[SERIAL]], instructions[access[SERIAL]])
