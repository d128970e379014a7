"""Decide which of the lanes that wait at barriers, or for their warp, may go on."""

from collections.abc import Mapping, Sequence

import numpy as np

from tilefuzz.devices.emulator.decoder import Barrier, Rendezvous
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.instructions.warps import ballot
from tilefuzz.devices.emulator.kernel import Block
from tilefuzz.devices.emulator.lanes import Lanes, Offers
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.shape import WARP
from tilefuzz.ir.outcomes import Verdict

# Lanes, by the position of their block.
Groups = Mapping[int, Bits]
BARRIERS = 16


class Waits:
    """`arrivals` counts, by barrier number and for each CUDA block, the threads that did not stay to wait."""

    def __init__(self, lanes: Lanes, blocks: Sequence[Block]) -> None:
        self.lanes, self.blocks = lanes, blocks
        self.live, self.live_count = lanes.mask, lanes.size
        self.arrivals: dict[int, Bits] = {}

    def retire(self, mask: Bits) -> None:
        self.live = self.live & ~mask
        self.live_count = int(np.count_nonzero(self.live))

    def passes_at_once(self, block: Block) -> bool:
        """Let the active lanes through if they are all that the wait is for, as they mostly are."""
        lanes, wait = self.lanes, block.wait
        operands = [lanes.defined(name, "a barrier", block.last) for name in block.wait_operands]
        is_everyone = len(lanes.active) == self.live_count
        if isinstance(wait, Rendezvous):
            if not (is_everyone or lanes.is_whole(wait.team)):
                return False
            if wait.orders:
                lanes.clocks.meet_within(lanes.active_warps())
            return True
        if (number := lanes.gather(operands[0]).max()) >= BARRIERS:
            raise KernelError(
                Verdict.CRASH, f"a block has {BARRIERS} barriers, and so no barrier {number}", block.last
            )
        if len(operands) > 1:
            counts = lanes.gather(operands[1])
            if (odd := counts[counts % WARP != 0]).size:
                message = f"a barrier waits for {odd[0]} threads, which is no multiple of {WARP}"
                raise KernelError(Verdict.CRASH, message, block.last)
            return False
        if not is_everyone or (number and lanes.gather(operands[0]).min() < number):
            return False
        lanes.clocks.meet_all()
        return True

    def passing(self, waiting: Groups) -> dict[int, Bits]:
        """No lane can run, so give those whose wait is over."""
        passing: dict[int, Bits] = {}
        by_number: dict[int, dict[int, Bits]] = {}
        by_opcode: dict[str, dict[int, tuple[Bits, Rendezvous]]] = {}
        for position, mask in waiting.items():
            match self.blocks[position].wait:
                case Barrier(number):
                    numbers = self.lanes.values[number]
                    for each in np.unique(numbers[mask]).tolist():
                        by_number.setdefault(each, {})[position] = mask & (numbers == each)
                case Rendezvous(exchange=exchange) as rendezvous:
                    passing[position] = self.meet(mask, rendezvous, mask)
                    if exchange:
                        by_opcode.setdefault(exchange.opcode, {})[position] = mask, rendezvous
        for exchanges in by_opcode.values():
            if len(exchanges) > 1 and not any(passing[position].any() for position in exchanges):
                passing |= self.cross(exchanges)
        for each, groups in by_number.items():
            passed = self.pass_barrier(each, groups)
            passing |= {at: passing.get(at, False) | mask & passed for at, mask in groups.items()}
        return {position: mask for position, mask in passing.items() if mask.any()}

    def meet(self, mask: Bits, rendezvous: Rendezvous, arrived: Bits) -> Bits:
        """Give the lanes whose live partners have all arrived."""
        lanes, absent = self.lanes, self.live & ~arrived
        if rendezvous.members:
            passing: Bits = mask & (ballot(lanes, absent) & lanes.values[rendezvous.members] == 0)
        else:
            team = lanes.block * lanes.shape.threads + lanes.thread // rendezvous.team
            is_short = np.zeros(lanes.size, bool)
            is_short[team[absent]] = True
            passing = mask & ~is_short[team]
        if rendezvous.orders:
            lanes.clocks.meet_within(lanes.warps_with(passing))
        return passing

    def cross(self, groups: dict[int, tuple[Bits, Rendezvous]]) -> dict[int, Bits]:
        """Let the lanes of one exchange meet, though they wait at different instructions."""
        lanes, together = self.lanes, np.logical_or.reduce([mask for mask, _ in groups.values()])
        passing = {at: self.meet(mask, wait, together) for at, (mask, wait) in groups.items()}
        offers = [(mask, wait.offer) for mask, wait in groups.values() if wait.offer]
        values, poison = (
            np.bitwise_or.reduce([mask * read(name) for mask, name in offers] or [together])
            for read in (lanes.values.__getitem__, lanes.poison_of)
        )
        for position, (_, wait) in groups.items():
            if passing[position].any():
                lanes.meetings[id(wait.exchange)] = Offers(together, values, poison)
        return passing

    def barrier_at(self, position: int) -> Barrier:
        barrier = self.blocks[position].wait
        assert isinstance(barrier, Barrier)
        return barrier

    def by_block(self, array: Bits) -> Bits:
        return array.reshape(len(self.lanes.blocks), -1)

    def pass_barrier(self, number: int, groups: Groups) -> Bits:
        """Give the lanes that may leave one barrier, which they reach by the instructions in `groups`.

        Threads that have exited hold up no barrier of the whole block, but an H100 still waits for a count.
        A warp counts as 32 threads, once all its live threads have arrived.
        """
        lanes, clocks = self.lanes, self.lanes.clocks
        here, leaving = np.zeros((2, lanes.size), bool)
        wanted = np.zeros(len(lanes.blocks), np.uint32)
        for position, mask in groups.items():
            barrier = self.barrier_at(position)
            here |= mask
            leaving |= mask & barrier.only_arrives
            if barrier.threads:
                wanted = np.maximum(wanted, self.by_block(lanes.values[barrier.threads] * mask).max(axis=1))
            elif barrier.origin is not None:
                self.require_together(position, groups)
        missing = lanes.warps_with(self.live & ~here)
        warps, arrivers = lanes.warps_with(here) & ~missing, lanes.warps_with(leaving) & ~missing
        counts = np.reshape(self.arrivals.get(number, 0), (-1, 1)) + WARP * self.by_block(warps).cumsum(
            axis=1
        )
        # Warps beyond the count are left for the barrier's next use.
        warps &= ((counts <= wanted[:, None]) | (wanted == 0)[:, None]).reshape(-1)
        count, arrivers = counts[:, -1], arrivers & warps
        everyone = self.by_block(warps).any(axis=1) & ~self.by_block(missing).any(axis=1)
        complete = np.where(wanted == 0, everyone, count >= wanted)
        in_complete = complete.repeat(lanes.shape.warps)
        # A barrier of the whole block also orders what its exited threads did.
        members = in_complete & (warps | (wanted == 0).repeat(lanes.shape.warps))
        held = clocks.held(number)
        np.maximum(held, clocks.release(members | arrivers), out=held)
        clocks.acquire(members & ~arrivers, held)
        held[complete] = 0
        early = self.arrivals.get(number, 0) + WARP * self.by_block(arrivers).sum(axis=1)
        self.arrivals[number] = early * ~complete
        passing: Bits = here & (members | arrivers)[lanes.warp]
        return passing

    def require_together(self, position: int, groups: Groups) -> None:
        lanes = self.lanes
        has_some = self.by_block(groups[position]).max(axis=1)[lanes.block]
        for other, mask in groups.items():
            if (
                self.barrier_at(other).origin != self.barrier_at(position).origin
                and (astray := mask & has_some).any()
            ):
                stray = lanes.shape.name(lanes.first + int(astray.argmax()))
                message = f"only some threads reach a barrier: {stray} is at another"
                raise KernelError(Verdict.RACE, message, self.blocks[position].last, self.blocks[other].last)
