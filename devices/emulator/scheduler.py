"""Run a wave of lanes through a kernel's blocks: branches, reconvergence, spinning and endless loops.

The lanes at the earliest block run first, so lanes that a branch has parted meet again after it. Lanes that
spin are parked until no others can run.
"""

from collections.abc import Callable
from zlib import crc32

import numpy as np

from tilefuzz.devices.emulator.decoder import Barrier
from tilefuzz.devices.emulator.faults import DeadlockError, KernelError, unsupported
from tilefuzz.devices.emulator.instructions.mbarriers import Mbarriers
from tilefuzz.devices.emulator.kernel import EXIT, Block, Kernel
from tilefuzz.devices.emulator.lanes import Lanes, run_steps
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.shape import WARP
from tilefuzz.devices.emulator.waits import Waits
from tilefuzz.ir.outcomes import Verdict

# After so many trips any loop makes way for other lanes, and is checked for having no end.
CHECK_EVERY = 256
MOST_STATES = 4096
# From here on, registers take enough memory for it to pay to drop the dead ones.
MANY_LANES = 2048


class Scheduler:
    """`ready` and `parked` hold the lanes that can start at each block, and `waiting` those at its end."""

    def __init__(self, kernel: Kernel, lanes: Lanes, max_trips: int) -> None:
        self.blocks, self.liveness = kernel.blocks, kernel.liveness
        self.steps = (
            kernel.steps_with_sweeps if lanes.size >= MANY_LANES else [each.steps for each in self.blocks]
        )
        self.lanes, self.max_trips = lanes, max_trips
        self.waits = Waits(lanes, kernel.blocks)
        self.ready: dict[int, Bits] = {}
        self.parked: dict[int, Bits] = {}
        self.waiting: dict[int, Bits] = {}
        # For each parked group, the instruction that it spins on, and what that waits for, if known.
        self.reasons: dict[int, tuple[str, Callable[[int], str] | None]] = {}
        self.jumps_back = self.last_check = 0
        # A lane has gone round `jumps_back - missed` times.
        self.missed = np.zeros(lanes.size, np.int64)
        self.states: dict[int, set[int]] = {}

    def run(self) -> None:
        lanes, ready, position = self.lanes, self.ready, 0
        while position != EXIT:
            block = self.blocks[position]
            if steps := self.steps[position]:
                run_steps(lanes, steps)
            target = self.wait(block, position) if block.wait else self.branch(block, position)
            if target is not None and target != EXIT and not (ready and target >= min(ready)):
                position = target
            else:
                if target is not None:
                    join(ready, target, lanes.mask)
                position = self.switch()
            if lanes.poison and position != EXIT:
                self.forget_dead_poison(position)

    def wait(self, block: Block, position: int) -> int | None:
        if self.waits.passes_at_once(block):
            return block.targets[0]
        join(self.waiting, position, self.lanes.mask)
        return None

    def branch(self, block: Block, position: int) -> int | None:
        """Give the block to which all the active lanes go, or None if they part or are parked."""
        lanes, targets = self.lanes, block.targets
        if not targets:
            raise KernelError(Verdict.CRASH, f"{lanes.who(0)} traps", block.last)
        if block.selector is None:
            target = targets[0]
        else:
            if block.selector in lanes.poison:
                lanes.defined(block.selector, "a branch", block.last)
            selector = lanes.values[block.selector]
            # For a few lanes, bytes are searched in a fraction of the time that NumPy takes.
            flags = (selector if lanes.everyone else selector[lanes.active]).tobytes()
            taken = 1 in flags
            if (taken and 0 in flags) or selector.itemsize > 1:
                self.part(block, position, selector)
                return None
            target = targets[1 if taken else 0]
        return None if EXIT < target <= position and self.parks(block, target, lanes.mask) else target

    def part(self, block: Block, position: int, selector: Bits) -> None:
        mask = self.lanes.mask
        if selector.dtype.kind == "b":
            parts = [(block.targets[0], mask & ~selector), (block.targets[1], mask & selector)]
        elif (indices := np.unique(selector[mask]))[-1] < len(block.targets):
            parts = [(block.targets[index], mask & (selector == index)) for index in indices]
        else:
            raise KernelError(Verdict.CRASH, f"index {indices[-1]} is outside the branch table", block.last)
        for target, part in parts:
            if not (EXIT < target <= position and self.parks(block, target, part)):
                join(self.ready, target, part)

    def parks(self, block: Block, target: int, mask: Bits) -> bool:
        """Count a trip round a loop, and park its lanes if they wait for others or have had their turn."""
        lanes = self.lanes
        self.jumps_back += 1
        if not (lanes.everyone and mask is lanes.mask):
            self.missed += ~mask
        if lanes.host.progress:
            lanes.host.progress(lanes.blocks.start, lanes.shape.blocks * lanes.shape.runs)
        if not lanes.stall and self.jumps_back - self.last_check < CHECK_EVERY:
            return False
        join(self.parked, target, mask)
        self.reasons[target], lanes.stall = lanes.stall or (block.last, None), None
        return True

    def switch(self) -> int:
        """Activate the lanes at the earliest block, and return its position."""
        while True:
            if EXIT in self.ready:
                self.waits.retire(self.ready.pop(EXIT))
            if self.ready:
                break
            if not self.waiting and not self.parked:
                return EXIT
            self.resume()
        position = min(self.ready)
        self.lanes.activate(self.ready.pop(position))
        self.lanes.kept = self.needed_by_others()
        return position

    def resume(self) -> None:
        """No lane can run, so let those go on whose wait is over, and give the parked ones another turn."""
        for position, mask in self.waits.passing(self.waiting).items():
            join(self.ready, self.blocks[position].targets[0], mask)
            if (rest := self.waiting.pop(position) & ~mask).any():
                self.waiting[position] = rest
        if not self.ready and not self.parked:
            raise self.deadlock()
        if self.parked and self.jumps_back - self.last_check >= CHECK_EVERY:
            self.last_check = self.jumps_back
            self.require_progress()
        for position, mask in self.parked.items():
            join(self.ready, position, mask)
        self.parked.clear()

    def require_progress(self) -> None:
        """Raise a timeout if a thread has gone round too often, or if the whole wave repeats a state."""
        trips = self.jumps_back - int(self.missed.min())
        repeats = self.repeats()
        if repeats and all(self.reasons[position][1] for position in self.parked):
            raise self.deadlock()
        if repeats or trips > self.max_trips:
            message = f"a thread is still looping after {min(trips, self.max_trips)} trips"
            raise KernelError(Verdict.TIMEOUT, message, self.reasons[min(self.parked)][0])

    def repeats(self) -> bool:
        """Memory is large, so it is compared only once the registers have repeated."""
        lanes = self.lanes
        groups = [*self.ready.items(), *self.parked.items()]
        groups += [(self.blocks[position].targets[0], mask) for position, mask in self.waiting.items()]
        state: list[object] = [lanes.cycles]
        for position, mask in groups:
            names = () if position == EXIT else self.liveness.at([position])
            state += [position, mask.tobytes(), *(lanes.values[name][mask].tobytes() for name in names)]
        if len(self.states) > MOST_STATES:
            self.states.clear()
        if (memories := self.states.get(key := hash(tuple(state)))) is None:
            self.states[key] = set()
            return False
        arrays = [region.rows for region in lanes.regions.values()]
        arrays += [*self.waits.arrivals.values(), *lanes.unit(Mbarriers).counts()]
        memory = hash(tuple(crc32(array.data) for array in arrays))
        is_known = memory in memories
        memories.add(memory)
        return is_known

    def needed_by_others(self) -> frozenset[str]:
        """Give the registers that the lanes which are not active will read."""
        waits = [self.blocks[position] for position in self.waiting]
        after_waits = (block.targets[0] for block in waits if block.targets != [EXIT])
        live = self.liveness.at([*self.ready, *self.parked, *after_waits])
        # Those of a wait are mostly constants, which no step writes.
        extra = [name for block in waits for name in block.wait_operands if not name[0].isdigit()]
        return live.union(extra) if extra else live

    def forget_dead_poison(self, position: int) -> None:
        """Steps are quickest when no register holds poison."""
        lanes, live = self.lanes, self.liveness.at([position])
        lanes.poison = {
            name: bits for name, bits in lanes.poison.items() if name in live or name in lanes.kept
        }

    def deadlock(self) -> KernelError:
        """Say what each warp of the first stuck CUDA block waits for."""
        lanes, waits = self.lanes, {position: self.blocks[position] for position in sorted(self.waiting)}
        if not self.parked and sum(not isinstance(block.wait, Barrier) for block in waits.values()) > 1:
            quotes = (block.last for block in waits.values())
            return unsupported("lanes of a warp that wait for each other at different instructions", *quotes)
        stuck = int(lanes.block[self.waits.live.argmax()])
        causes: list[tuple[Bits, str, Callable[[int], str] | None]]
        causes = [(self.waiting[at], block.last, self.describe(block)) for at, block in waits.items()]
        causes += [(mask, *self.reasons[at]) for at, mask in sorted(self.parked.items())]
        parts, quotes_here = [], []
        for mask, quote, describe in causes:
            if len(here := (mask & (lanes.block == stuck)).nonzero()[0]) and describe:
                warps = np.unique(lanes.thread[here] // WARP).tolist()
                who = f"warp {warps[0]} waits" if len(warps) == 1 else f"warps {str(warps)[1:-1]} wait"
                parts.append(f"{who} for {describe(int(here[0]))}")
                quotes_here.append(quote)
        block = (lanes.blocks.start + stuck) % lanes.shape.blocks
        return DeadlockError(f"threads wait for ever: in block {block}, {'; '.join(parts)}", *quotes_here)

    def describe(self, block: Block) -> Callable[[int], str]:
        def description(lane: int) -> str:
            if not isinstance(block.wait, Barrier):
                return "the other threads of their instruction"
            number, *count = (int(self.lanes.values[name][lane]) for name in block.wait_operands)
            return f"{count[0] if any(count) else 'all'} threads at barrier {number}"

        return description


def join(groups: dict[int, Bits], position: int, mask: Bits) -> None:
    groups[position] = groups[position] | mask if position in groups else mask
