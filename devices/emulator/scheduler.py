"""Run a wave of lanes through a kernel's blocks: branches, reconvergence, barriers and endless loops.

The lanes at the earliest block run first, so lanes that a branch has parted meet again after it.
"""

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError, unsupported
from tilefuzz.devices.emulator.instructions.warps import ballot
from tilefuzz.devices.emulator.kernel import EXIT, Barrier, Block, Kernel, Rendezvous
from tilefuzz.devices.emulator.lanes import WARP, Lanes
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.ir.outcomes import Verdict

CHECK_EVERY = 1024


class Scheduler:
    """`ready` holds the lanes that can start at each block, and `waiting` those that wait at its end."""

    def __init__(self, kernel: Kernel, lanes: Lanes, max_trips: int) -> None:
        self.blocks, self.liveness = kernel.blocks, kernel.liveness
        self.lanes, self.max_trips = lanes, max_trips
        self.ready: dict[int, Bits] = {}
        self.waiting: dict[int, Bits] = {}
        self.live = lanes.mask
        self.jumps_back = 0
        # A lane has gone round `jumps_back - missed` times.
        self.missed = np.zeros(lanes.size, np.int64)

    def run(self) -> None:
        lanes, ready, position = self.lanes, self.ready, 0
        while position != EXIT:
            block = self.blocks[position]
            for step in block.steps:
                step(lanes)
            target = self.wait(block, position) if block.wait else self.branch(block, position)
            if target is not None and target != EXIT and not (ready and target >= min(ready)):
                position = target
            else:
                if target is not None:
                    join(ready, target, lanes.mask)
                position = self.switch()
            if lanes.poison and position != EXIT:
                self.forget_dead_poison(position)

    def branch(self, block: Block, position: int) -> int | None:
        """Give the block to which all the active lanes go, or None if they part."""
        lanes, targets = self.lanes, block.targets
        if not targets:
            raise KernelError(Verdict.CRASH, f"{lanes.who(0)} traps", block.last)
        if block.selector is None:
            target = targets[0]
        else:
            selector = lanes.defined(block.selector, "a branch", block.last)
            # For a few lanes, bytes are searched in a fraction of the time that NumPy takes.
            flags = lanes.gather(selector).tobytes()
            taken = flags.count(0) < len(flags)
            if taken and (0 in flags or selector.dtype.kind != "b"):
                self.part(block, position, selector)
                return None
            target = targets[1 if taken else 0]
        if EXIT < target <= position:
            self.count_trip(block, None if lanes.everyone else lanes.mask)
        return target

    def part(self, block: Block, position: int, selector: Bits) -> None:
        mask = self.lanes.mask
        if selector.dtype.kind == "b":
            parts = [(block.targets[0], mask & ~selector), (block.targets[1], mask & selector)]
        elif (indices := np.unique(selector[mask]))[-1] < len(block.targets):
            parts = [(block.targets[index], mask & (selector == index)) for index in indices]
        else:
            raise KernelError(Verdict.CRASH, f"index {indices[-1]} is outside the branch table", block.last)
        for target, part in parts:
            join(self.ready, target, part)
            if EXIT < target <= position:
                self.count_trip(block, part)

    def count_trip(self, block: Block, mask: Bits | None) -> None:
        self.jumps_back += 1
        if mask is not None:
            self.missed += ~mask
        if self.jumps_back % CHECK_EVERY:
            return
        if self.jumps_back - self.missed.min() > self.max_trips:
            message = f"a thread is still looping after {self.max_trips} trips"
            raise KernelError(Verdict.TIMEOUT, message, block.last)
        if self.lanes.memory.log_is_full:
            # Only an endless loop can still be told; the launch is unsupported if it does end.
            self.lanes.can_race = False

    def switch(self) -> int:
        """Activate the lanes at the earliest block, and return its position."""
        while True:
            if EXIT in self.ready:
                self.live = self.live & ~self.ready.pop(EXIT)
            if self.ready:
                break
            if not self.waiting:
                return EXIT
            self.release()
        position = min(self.ready)
        self.lanes.activate(self.ready.pop(position))
        self.lanes.kept = self.needed_by_others()
        return position

    def needed_by_others(self) -> frozenset[str]:
        """The registers that the lanes which are not active will read."""
        waits = [self.blocks[position] for position in self.waiting]
        live = self.liveness.at(
            [*self.ready, *(block.targets[0] for block in waits if block.targets != [EXIT])]
        )
        return live.union(*map(operands_of_wait, waits)) if waits else live

    def forget_dead_poison(self, position: int) -> None:
        """Steps are quickest when no register holds poison."""
        lanes, live = self.lanes, self.liveness.at([position])
        lanes.poison = {
            name: bits for name, bits in lanes.poison.items() if name in live or name in lanes.kept
        }

    def wait(self, block: Block, position: int) -> int | None:
        for name in operands_of_wait(block):
            self.lanes.defined(name, "a barrier", block.last)
        if isinstance(block.wait, Barrier) and block.wait.threads:
            counts = self.lanes.gather(self.lanes.values[block.wait.threads])
            if (odd := counts[counts % WARP != 0]).size:
                message = f"a barrier waits for {odd[0]} threads, which is no multiple of {WARP}"
                raise KernelError(Verdict.CRASH, message, block.last)
        join(self.waiting, position, self.lanes.mask)
        return None

    def release(self) -> None:
        """No lane can run, so let those go on whose wait is over."""
        barriers, passing = {}, {}
        for position, mask in self.waiting.items():
            match self.blocks[position].wait:
                case Barrier() as barrier:
                    barriers[position] = barrier
                case Rendezvous(members, orders):
                    passing[position] = self.meet(mask, members, orders)
        if not any(mask.any() for mask in passing.values()):
            passing |= {position: self.pass_barrier(position, barriers) for position in barriers}
        passing = {position: mask for position, mask in passing.items() if mask.any()}
        if not passing:
            raise self.deadlock(len(self.waiting) - len(barriers))
        for position, mask in passing.items():
            join(self.ready, self.blocks[position].targets[0], mask)
            if (rest := self.waiting.pop(position) & ~mask).any():
                self.waiting[position] = rest

    def meet(self, mask: Bits, members: str, orders: bool) -> Bits:
        """The lanes whose live partners have all arrived."""
        lanes = self.lanes
        passing: Bits = mask & (ballot(lanes, self.live & ~mask) & lanes.values[members] == 0)
        if orders:
            lanes.stamps[2] += ballot(lanes, passing) != 0
        return passing

    def pass_barrier(self, position: int, barriers: dict[int, Barrier]) -> Bits:
        """Give the lanes at one `bar.sync` whose barrier is complete.

        Threads that have exited hold up no barrier of the whole block, but an H100 still waits for a count.
        """
        lanes, barrier, here = self.lanes, barriers[position], self.waiting[position]

        def per_block(flags: Bits) -> Bits:
            counts: Bits = flags.reshape(-1, lanes.shape.threads).sum(axis=1)[lanes.block]
            return counts

        number = np.where(here, lanes.values[barrier.number], 0).reshape(-1, lanes.shape.threads).max(axis=1)
        arrived = np.zeros_like(here)
        for other, (other_number, _, _) in barriers.items():
            arrived |= self.waiting[other] & (lanes.values[other_number] == number[lanes.block])
        complete = per_block(self.live & ~arrived) == 0
        if barrier.threads:
            # A warp counts as 32 threads, once all its live threads have arrived.
            whole = (ballot(lanes, arrived) != 0) & (ballot(lanes, self.live & ~arrived) == 0)
            warps = per_block(whole & (lanes.thread % WARP == 0))
            count = lanes.values[barrier.threads]
            complete = np.where(count == 0, complete, whole & (warps * WARP >= count))
        elif barrier.aligned and (astray := arrived & ~here & (per_block(here) > 0)).any():
            lane = astray.argmax()
            elsewhere = next(self.blocks[other].last for other in barriers if self.waiting[other][lane])
            stray = lanes.shape.name(lanes.first + int(lane))
            message = f"only some threads reach a barrier: {stray} is at another"
            raise KernelError(Verdict.RACE, message, self.blocks[position].last, elsewhere)
        passing: Bits = here & complete
        # A barrier for some warps counts for the whole block, which can hide a race but not invent one.
        lanes.stamps[1:] += per_block(passing) > 0
        return passing

    def deadlock(self, rendezvous: int) -> KernelError:
        quotes = [self.blocks[position].last for position in sorted(self.waiting)]
        if rendezvous > 1:
            return unsupported("lanes of a warp that meet at different instructions", *quotes)
        return KernelError(
            Verdict.TIMEOUT, "threads wait for ever at a barrier that others do not reach", *quotes
        )


def operands_of_wait(block: Block) -> list[str]:
    return [name for name in block.wait or () if isinstance(name, str)]


def join(groups: dict[int, Bits], position: int, mask: Bits) -> None:
    groups[position] = groups[position] | mask if position in groups else mask
