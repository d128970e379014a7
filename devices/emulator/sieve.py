"""Sift a large log of shared memory, so that the search for races sees only the accesses that might race.

An access is open until every warp of its CUDA block is ordered after it. In most kernels, nothing touches a
cell while a write of it is open, and nothing writes it while a read is. That takes no sorting to tell.
"""

from collections.abc import Sequence

import numpy as np

from tilefuzz.devices.emulator.arrays import differs_from_previous
from tilefuzz.devices.emulator.clocks import Agent, Clocks, stack_clocks
from tilefuzz.devices.emulator.log import Access, Sites, Table
from tilefuzz.devices.emulator.memory import PIECES, WIDEST
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.races import agent_columns
from tilefuzz.devices.emulator.shape import WARP, Shape

# Below this many pieces for each access, the search itself is quicker.
WORTHWHILE = 512
WARP_BITS = WARP.bit_length() - 1


def is_worthwhile(log: Sequence[Access], shape: Shape) -> bool:
    return shape.threads % WARP == 0 and sum(len(each.pieces) for each in log) > WORTHWHILE * len(log)


class Shadow:
    """For each cell, the step up to which an access of it is open. Steps count the changes of the clocks."""

    def __init__(self, size: int, cell: int, steps: int) -> None:
        self.cell, self.latest = cell, 0
        self.until = np.zeros(size // cell, np.min_scalar_type(steps))

    def pieces(self, access: Access) -> Bits:
        return self.until.view(f"V{access.size // self.cell * self.until.itemsize}")

    def at(self, access: Access) -> Bits:
        return self.pieces(access).take(access.pieces).view(self.until.dtype).reshape(len(access.pieces), -1)

    def open_pieces(self, access: Access, step: int) -> Bits:
        if self.latest <= step or (until := self.at(access)).max() <= step:
            return access.pieces[:0]
        return access.pieces.compress(until.max(axis=1) > step)

    def mark(self, access: Access, until: Bits) -> None:
        """Keep the pieces open for so long, which is one step for all or one for each."""
        pieces, steps = self.pieces(access), until.astype(self.until.dtype)[:, None]
        if until.min() < self.latest:
            steps = np.maximum(self.at(access), steps)
        else:
            steps = steps.repeat(access.size // self.cell, axis=1)
        pieces[access.pieces] = steps.view(pieces.dtype)[:, 0]
        self.latest = max(self.latest, int(until.max()))


class Sieve:
    """`suspect` flags each 16 bytes that might have a race. `has_proxy` tells whether writes need fences."""

    def __init__(
        self, log: Sequence[Access], clocks: Clocks, shape: Shape, size: int, has_proxy: bool
    ) -> None:
        self.log, self.shape, self.size, self.has_proxy = log, shape, size, has_proxy
        self.first_block = clocks.first_block
        snapshots = {id(known): known for known in [*(access.known for access in log), clocks.known]}
        self.steps = {key: step for step, key in enumerate(snapshots)}
        # By step, block and column, what all the warps know.
        floors = stack_clocks([known.min(axis=1, keepdims=True) for known in snapshots.values()])
        self.floors = floors.reshape(len(snapshots), len(clocks.known), -1)
        self.suspect = np.zeros(size // WIDEST, bool)
        # Many accesses share their array of threads.
        self._agents: dict[tuple[int, Agent, int], tuple[Bits, Bits]] = {}

    def closes(self, access: Access, agent: Agent) -> Bits:
        """Give the step from which all warps know of an access: one for all its pieces, or one for each."""
        if (key := (id(access.threads), agent, access.column)) not in self._agents:
            present = np.unique((warps := self.warps_of(access))[differs_from_previous(warps)])
            columns = agent_columns(self.shape, present * WARP, np.array(agent), np.array(access.column))
            self._agents[key] = present, self.floors[:, *columns]
        present, floors = self._agents[key]
        steps: Bits = (floors < access.time).sum(axis=0)
        if steps.min() == steps.max():
            return steps[:1]
        by_warp = np.zeros(present[-1] + 1, np.int64)
        by_warp[present] = steps
        return by_warp.take(self.warps_of(access))

    def warps_of(self, access: Access) -> Bits:
        warps: Bits = (access.threads >> WARP_BITS) - self.first_block * self.shape.warps
        return warps

    def mark_suspect(self, pieces: Bits, size: int) -> None:
        self.suspect[pieces >> (WIDEST // size).bit_length() - 1] = True

    def still_open(self, table: Table, size: int, sites: Sites) -> Table:
        """Drop from a kept table what was closed before the log began, and suspect the cells of the rest."""
        agents = sites.field("agent", table.site)
        if self.has_proxy:
            agents[sites.field("needs_fence", table.site)] = Agent.ASYNC_FENCE
        blocks, columns = agent_columns(self.shape, table.thread, agents, table.column)
        table = table.select(self.floors[0, blocks - self.first_block, columns] < table.time)
        self.mark_suspect(table.cell, size)
        return table

    def sift(self, stale: int) -> tuple[list[Access], list[Access]]:
        """Give the accesses to search, and those that are still open. None up to time `stale` stays."""
        cell, last = min(access.size for access in self.log), len(self.steps)
        touched, written, unfenced = (Shadow(self.size, cell, last) for _ in range(3))
        steps, scratch = [self.steps[id(access.known)] for access in self.log], np.empty(self.size, np.uint8)
        writes = np.array([access.site.writes for access in self.log]).nonzero()[0]
        is_open = []
        for position, (access, step) in enumerate(zip(self.log, steps, strict=True)):
            site, until = access.site, self.closes(access, access.site.agent)
            for shadow in [touched if site.writes else written] + [unfenced] * (site.fence != Agent.THREAD):
                self.mark_suspect(shadow.open_pieces(access, step), access.size)
            next_writes = writes[writes.searchsorted(position, "right") :]
            if len(next_writes) and steps[next_writes[0]] < until.max():
                touched.mark(access, until)
            if access.bits is not None:
                self.mark_suspect(overwritten(access, access.bits, scratch), access.size)
                written.mark(access, until)
                if self.has_proxy and site.needs_fence:
                    until = np.maximum(until, self.closes(access, Agent.ASYNC_FENCE))
                    unfenced.mark(access, until)
            is_open.append(until.max() == last)
            if is_open[-1] and access.time <= stale:
                self.mark_suspect(access.pieces, access.size)
        staying = [access for access, stays in zip(self.log, is_open, strict=True) if stays]
        if not self.suspect.any():
            return [], staying
        return self.rows_where(self.log, self.suspect), self.rows_where(staying, ~self.suspect)

    def rows_where(self, log: Sequence[Access], flags: Bits) -> list[Access]:
        parts = (access.select(flags.take(access.pieces * access.size // WIDEST)) for access in log)
        return [part for part in parts if len(part.pieces)]


def overwritten(access: Access, bits: Bits, scratch: Bits) -> Bits:
    """Give the pieces to which threads write different bits at once."""
    pieces = scratch.view(PIECES[access.size])
    pieces[access.pieces] = bits.view(pieces.dtype)
    lost = (pieces.take(access.pieces).view(bits.dtype) != bits).nonzero()[0]
    return np.asarray(access.pieces[lost // (access.size // bits.itemsize)])
