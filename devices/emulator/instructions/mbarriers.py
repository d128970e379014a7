"""mbarriers. A phase ends when neither arrivals nor bytes are pending, and its waiters learn its clock."""

import numpy as np

from tilefuzz.devices.emulator.arrays import differs_from_previous
from tilefuzz.devices.emulator.clocks import Agent, column_of
from tilefuzz.devices.emulator.decoder import Decoder, Spec, Specs, operands_of, result_names
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.lanes import Lanes, uniform
from tilefuzz.devices.emulator.log import Site, Strength
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.references import Reference, Span, peek
from tilefuzz.devices.emulator.syntax import Instruction, Operand
from tilefuzz.ir.outcomes import Verdict

# What `mbarrier.init` leaves in shared memory. Anything else there is no mbarrier. Its low byte
# counts, so that setting one up again is a change.
SIGNATURE = 0x6D62617272696500
MOST_ARRIVALS = (1 << 20) - 1


class Mbarrier:
    """The mbarriers at one address, with a count of each kind for each CUDA block."""

    def __init__(self, lanes: Lanes, place: str) -> None:
        self.clocks, self.place, self.column = lanes.clocks, place, lanes.clocks.new_column()
        self.counts = np.zeros((4, len(lanes.blocks)), np.int64)
        self.phase, self.expected, self.pending, self.bytes = self.counts
        self.last_arrival = self.last_copy = ""
        self.copied = np.zeros(len(lanes.blocks), np.int32)

    def gathering(self) -> Bits:
        return self.clocks.held((self, "gathering"))

    def completed(self) -> Bits:
        return self.clocks.held((self, "completed"))

    def per_block(self, lanes: Lanes, amounts: Bits | int) -> Bits:
        weights = np.broadcast_to(amounts, len(lanes.active))
        return np.bincount(lanes.gather(lanes.block), weights, len(lanes.blocks)).astype(np.int64)

    def start(self, lanes: Lanes, counts: Bits) -> None:
        blocks = lanes.gather(lanes.block)
        self.counts[:, blocks] = self.gathering()[blocks] = self.completed()[blocks] = 0
        self.expected[blocks] = self.pending[blocks] = counts

    def advance(self) -> None:
        if (ends := (self.pending == 0) & (self.bytes == 0) & (self.expected > 0)).any():
            self.phase += ends
            self.pending += self.expected * ends
            self.completed()[ends] = self.gathering()[ends]

    def arrive(self, lanes: Lanes, counts: Bits | int, clock: Bits, instruction: str) -> None:
        np.maximum(self.gathering(), clock, out=self.gathering())
        left = self.per_block(lanes, counts)
        while left.any():
            if (excess := (left > 0) & (self.pending == 0)).any():
                who = lanes.who(int((lanes.gather(lanes.block) == excess.argmax()).argmax()))
                message = f"{who} arrives at {self.describe(int(excess.argmax()))}"
                raise KernelError(Verdict.RACE, message, self.last_arrival, instruction)
            taken = np.minimum(left, self.pending)
            self.pending -= taken
            left -= taken
            self.last_arrival = instruction
            self.advance()

    def complete(self, lanes: Lanes, sizes: Bits | int, instruction: str) -> None:
        """Count the bytes of the copies that the active lanes have just made."""
        self.last_copy, self.copied[lanes.gather(lanes.block)] = instruction, lanes.history.now
        self.gathering()[lanes.gather(lanes.block), self.column] = lanes.history.now
        self.bytes -= self.per_block(lanes, sizes)
        self.advance()

    def describe(self, block: int) -> str:
        phase, _, arrivals, size = self.counts[:, block].tolist()
        return f"the mbarrier at {self.place}, whose phase {phase} lacks {arrivals} arrivals and {size} bytes"


class Mbarriers(dict[int, Mbarrier]):
    """A wave's mbarriers, by address."""

    def __init__(self, _: Lanes) -> None:
        super().__init__()

    def require_landed(self, lanes: Lanes) -> None:
        """Shared memory goes to another block when this one ends, so no copy may still be writing it."""
        for barrier in self.values():
            if (late := barrier.copied > lanes.clocks.known[:, :, barrier.column].max(axis=1)).any():
                block = (lanes.blocks.start + late.argmax()) % lanes.shape.blocks
                message = f"block {block} ends with no wait for a copy on the mbarrier at {barrier.place}"
                raise KernelError(Verdict.RACE, message, barrier.last_copy, "ret;")

    def counts(self) -> list[Bits]:
        return [barrier.counts for barrier in self.values()]


class BarrierOperand:
    """The address of an mbarrier. `init` and `inval` are plain writes, and other uses are atomic reads."""

    def __init__(
        self, decoder: Decoder, instruction: Instruction, operand: Operand, *, writes: bool = False
    ) -> None:
        self.pointer, self.text = decoder.pointer(operand), instruction.text
        strength = Strength.PLAIN if writes else Strength.ATOMIC
        self.reference = Reference(Site(self.text, writes, strength=strength, is_mbarrier=True), "shared", 8)

    def locate(self, lanes: Lanes) -> tuple[int, Span]:
        """Give the address, and one access for each warp."""
        address = uniform(self.pointer.addresses(lanes, self.text))
        who = lanes.active[differs_from_previous(lanes.gather(lanes.warp))]
        return address, self.reference.locate(lanes, np.full(len(who), address), who)

    def find(self, lanes: Lanes) -> Mbarrier:
        address, span = self.locate(lanes)
        bits, poison = self.reference.read(lanes, span)
        invalid = (bits >> 8 != SIGNATURE >> 8) | (False if poison is None else poison != 0)
        if invalid.any() or address not in lanes.unit(Mbarriers):
            who = lanes.shape.name(int(lanes.threads_of(span.lanes)[invalid.argmax()]))
            message = f"{who} uses {place_of(span)} as an mbarrier, but none is initialised there"
            raise KernelError(Verdict.UNINITIALIZED_READ, message, self.text)
        return lanes.unit(Mbarriers)[address]


def place_of(span: Span) -> str:
    return span.region.place_of(int(span.pieces[0]), span.size)


def amounts(lanes: Lanes, name: str, instruction: Instruction) -> Bits:
    return lanes.gather(lanes.defined(name, "a count", instruction.text))


def build_init(decoder: Decoder, instruction: Instruction) -> None:
    address, count = operands_of(instruction, 2)
    operand, source = BarrierOperand(decoder, instruction, address, writes=True), decoder.source(count, 32)

    def step(lanes: Lanes) -> None:
        (key, span), counts = operand.locate(lanes), amounts(lanes, source, instruction)
        if (odd := counts[(counts < 1) | (counts > MOST_ARRIVALS)]).size:
            raise KernelError(Verdict.CRASH, f"an mbarrier cannot expect {odd[0]} arrivals", instruction.text)
        operand.reference.write(lanes, span, (peek(span)[0] + 1) & 0xFF | SIGNATURE, None)
        barriers = lanes.unit(Mbarriers)
        if key not in barriers:
            barriers[key] = Mbarrier(lanes, place_of(span))
        barriers[key].start(lanes, counts)

    decoder.steps.append(step)


def build_invalidate(decoder: Decoder, instruction: Instruction) -> None:
    operand = BarrierOperand(decoder, instruction, *operands_of(instruction, 1), writes=True)

    def step(lanes: Lanes) -> None:
        _, span = operand.locate(lanes)
        zeros = np.zeros(len(span.pieces), np.uint64)
        operand.reference.write(lanes, span, zeros, ~zeros)

    decoder.steps.append(step)


def build_transaction(decoder: Decoder, instruction: Instruction, verb: str) -> None:
    address, size = operands_of(instruction, 2)
    operand, source = BarrierOperand(decoder, instruction, address), decoder.source(size, 32)

    def step(lanes: Lanes) -> None:
        barrier = operand.find(lanes)
        total = barrier.per_block(lanes, amounts(lanes, source, instruction))
        barrier.bytes += total if verb == "expect" else -total
        barrier.advance()

    decoder.steps.append(step)


def build_arrive(decoder: Decoder, instruction: Instruction, drops: str | None, expects: str | None) -> None:
    state, address, *_ = operands_of(instruction, 3) if expects else operands_of(instruction, 2, optional=1)
    (result,), operand = result_names(state, 64), BarrierOperand(decoder, instruction, address)
    source, releases = decoder.source([*instruction.operands, 1][2], 32), ".relaxed" not in instruction.opcode

    def step(lanes: Lanes) -> None:
        barrier, given = operand.find(lanes), amounts(lanes, source, instruction)
        if result in decoder.used:
            lanes.assign(result, barrier.phase.view(np.uint64)[lanes.block])
        if expects:
            barrier.bytes += barrier.per_block(lanes, given)
        if drops:
            barrier.expected -= barrier.per_block(lanes, 1 if expects else given)
        clock = lanes.clocks.release(lanes.active_warps() & releases)
        barrier.arrive(lanes, 1 if expects else given, clock, instruction.text)

    decoder.steps.append(step)


def build_copy_arrive(decoder: Decoder, instruction: Instruction, counts: str | None) -> None:
    """Arrive once the thread's `cp.async` copies have landed. Only `.noinc` counts as an arrival."""
    operand = BarrierOperand(decoder, instruction, *operands_of(instruction, 1))

    def step(lanes: Lanes) -> None:
        barrier = operand.find(lanes)
        clock, warps = np.zeros_like(barrier.gathering()), lanes.shape.warps
        clock[:, column_of(Agent.COPY, np.arange(warps), warps)] = lanes.active_warps().reshape(-1, warps)
        barrier.arrive(lanes, int(bool(counts)), clock * lanes.history.now, instruction.text)

    decoder.steps.append(step)


def build_wait(decoder: Decoder, instruction: Instruction) -> None:
    """The state that an arrival gives is the number of its phase, so its parity serves as well."""
    predicate, address, phase = operands_of(instruction, 3, optional=1)
    (result,), operand = result_names(predicate, 1), BarrierOperand(decoder, instruction, address)
    source, acquires = decoder.source(phase, 32), ".relaxed" not in instruction.opcode

    def step(lanes: Lanes) -> None:
        barrier = operand.find(lanes)
        is_over = (barrier.phase[lanes.block] ^ lanes.defined(source, "a phase", instruction.text)) & 1 != 0
        lanes.assign(result, is_over)
        passing = is_over & lanes.mask
        if acquires and passing.any():
            lanes.clocks.acquire(lanes.warps_with(passing), barrier.completed())
        if np.count_nonzero(passing) < len(lanes.active):
            lanes.stall = instruction.text, lambda lane: barrier.describe(int(lanes.block[lane]))

    decoder.steps.append(step)


REST = r"(?:\.(?:release|acquire|relaxed|cta|cluster|shared(?:::cta|::cluster)?))*\.b64"
SPECS: Specs = {
    rf"mbarrier\.init{REST}": Spec(build_init, results=0),
    rf"mbarrier\.inval{REST}": Spec(build_invalidate, results=0),
    rf"mbarrier\.(expect|complete)_tx{REST}": Spec(build_transaction, results=0),
    rf"mbarrier\.arrive(_drop)?(?:(\.expect_tx)|\.noComplete)?{REST}": Spec(build_arrive),
    rf"cp\.async\.mbarrier\.arrive(\.noinc)?{REST}": Spec(build_copy_arrive, results=0),
    rf"mbarrier\.(?:try|test)_wait(?:\.parity)?{REST}": Spec(build_wait),
}
