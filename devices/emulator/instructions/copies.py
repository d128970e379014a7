"""`cp.async` and bulk copies. Their data lands at once, but belongs to their agent until the wait."""

import numpy as np

from tilefuzz.devices.emulator.arrays import ranges
from tilefuzz.devices.emulator.clocks import Agent
from tilefuzz.devices.emulator.decoder import Decoder, OperandError, Spec, Specs, immediate, operands_of
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.instructions.accesses import HINT
from tilefuzz.devices.emulator.instructions.atomics import apply_updates
from tilefuzz.devices.emulator.instructions.mbarriers import BarrierOperand
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.log import Site, Strength
from tilefuzz.devices.emulator.memory import PIECES, SHARED_WINDOW, WIDEST
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.references import Reference, Span, words
from tilefuzz.devices.emulator.rounding import element_type
from tilefuzz.devices.emulator.syntax import Instruction, Not, Operand, Register
from tilefuzz.ir.outcomes import Verdict


def read_into(
    lanes: Lanes,
    reference: Reference,
    parts: list[tuple[Span, Bits]],
    total: tuple[int, int],
    column: int = 0,
) -> tuple[Bits, Bits | None]:
    """Read spans into the pieces that go with them, among some pieces of some size. The rest is zero."""
    count, size = total
    bits, poison = np.zeros(count * size, np.uint8), None
    for span, places in parts:
        read, spoilt = reference.read(lanes, span, column)
        piece = PIECES[span.size]
        bits.view(piece)[places] = read.view(piece)
        if spoilt is not None:
            poison = np.zeros_like(bits) if poison is None else poison
            poison.view(piece)[places] = spoilt.view(piece)
    return words(bits, size), None if poison is None else words(poison, size)


def build_copy(decoder: Decoder, instruction: Instruction) -> None:
    text, operands = (
        instruction.text,
        instruction.operands[: -1 if "cache_hint" in instruction.opcode else None],
    )
    if len(operands) not in (3, 4) or (size := immediate(operands[2])) not in (4, 8, 16):
        raise OperandError
    destination, source = map(decoder.pointer, operands[:2])
    is_ignoring = isinstance(operands[-1], Not) or (
        isinstance(operands[-1], Register) and operands[-1].width == 1
    )
    limit = decoder.source(operands[-1], 1 if is_ignoring else 32)
    writer = Reference(Site(text, True, Agent.COPY), "shared", size)
    reader, byte_reader = (Reference(Site(text, False, Agent.COPY), "global", each) for each in (size, 1))

    def step(lanes: Lanes) -> None:
        span, sizes = writer.at(lanes, destination), lanes.gather(lanes.defined(limit, "a size", text))
        sizes = (~sizes * size if is_ignoring else sizes).astype(np.int64)
        if (sizes == size).all():
            writer.write(lanes, span, *reader.read(lanes, reader.at(lanes, source)))
            return
        if sizes.max() > size:
            message = f"{lanes.who(int(sizes.argmax()))} reads {sizes.max()} bytes for a copy of {size}"
            raise KernelError(Verdict.OUT_OF_BOUNDS, message, text)
        # A thread that reads nothing may have no address.
        lanes.defined(source.base, "an address", text, among=sizes != 0)
        addresses, parts = lanes.gather(lanes.values[source.base]).view(np.int64) + source.offset, []
        if len(full := (sizes == size).nonzero()[0]):
            parts.append((reader.locate(lanes, addresses[full], lanes.active[full]), full))
        if (counts := sizes % size).any():
            found = byte_reader.locate(lanes, ranges(addresses, counts, 1), lanes.active.repeat(counts))
            parts.append((found, ranges(np.arange(len(sizes)) * size, counts, 1)))
        writer.write(lanes, span, *read_into(lanes, reader, parts, (len(sizes), size)))

    decoder.steps.append(step)


class PendingStores:
    """For each bulk store, the time at which each warp last issued it."""

    def __init__(self, _: Lanes) -> None:
        self.issued: dict[str, Bits] = {}

    def note(self, lanes: Lanes, instruction: str) -> None:
        before = self.issued.get(instruction, 0)
        self.issued[instruction] = np.where(lanes.active_warps(), lanes.history.now, before)

    def require_read(self, lanes: Lanes) -> None:
        """Shared memory goes to another block when this one ends, so no copy may still be reading it."""
        for instruction, times in self.issued.items():
            if len(late := (times > lanes.clocks.awaited(Agent.BULK_READ)).nonzero()[0]):
                block, warp = divmod(int(late[0]), lanes.shape.warps)
                who = f"block {(lanes.blocks.start + block) % lanes.shape.blocks}"
                message = (
                    f"{who} ends with no wait for a bulk copy of warp {warp}, which reads its shared memory"
                )
                raise KernelError(Verdict.RACE, message, instruction, "ret;")


class Bulk:
    """The two ends of a copy through the async proxy, in pieces of one size.

    A copy into shared memory completes on an mbarrier, and one out of it in a bulk group.
    """

    def __init__(self, instruction: str, size: int, *, loads: bool, reduces: bool = False) -> None:
        agents = (Agent.MBARRIER,) * 2 if loads else (Agent.BULK_READ, Agent.BULK_WRITE)
        spaces = ("global", "shared") if loads else ("shared", "global")
        strength = Strength.ATOMIC if reduces else Strength.PLAIN
        self.reader = Reference(Site(instruction, False, agents[0], Agent.ASYNC_FENCE), spaces[0], size)
        self.writer = Reference(
            Site(instruction, True, agents[1], Agent.ASYNC_FENCE, strength), spaces[1], size
        )

    def store(self, lanes: Lanes, source: Span, target: Span, reduction: tuple[str, str] | None) -> None:
        bits, poison = self.reader.read(lanes, source)
        lanes.unit(PendingStores).note(lanes, self.reader.site.instruction)
        if reduction is None:
            self.writer.write(lanes, target, bits, poison)
            return
        size = element_type(reduction[1]).itemsize
        poison = None if poison is None else words(poison, size)
        apply_updates(lanes, self.writer, target.split(size, lanes), reduction, [words(bits, size)], poison)


def pieces_in(lanes: Lanes, size: str, piece: int, instruction: str) -> Bits:
    """Count the pieces in the bytes that each lane moves."""
    sizes = lanes.gather(lanes.defined(size, "a size", instruction))
    if len(odd := (sizes % piece).nonzero()[0]):
        message = f"{lanes.who(odd[0])} copies {sizes[odd[0]]} bytes in bulk, which is no multiple of {piece}"
        raise KernelError(Verdict.MISALIGNED, message, instruction)
    # No shared array is so long, so the fault is the same.
    return np.minimum(sizes, SHARED_WINDOW).astype(np.int64) // piece


def build_clear(decoder: Decoder, instruction: Instruction) -> None:
    address, length, _ = operands_of(instruction, 3)
    text, pointer, size = instruction.text, decoder.pointer(address), decoder.source(length, 32)
    writer = Reference(Site(text, True), "shared", 8)

    def step(lanes: Lanes) -> None:
        if (counts := pieces_in(lanes, size, 8, text)).any():
            span = writer.locate(
                lanes, ranges(pointer.addresses(lanes, text), counts, 8), lanes.active.repeat(counts)
            )
            writer.write(lanes, span, np.zeros(len(span.pieces), np.uint64), None)

    decoder.steps.append(step)


def build_bulk(decoder: Decoder, instruction: Instruction, *groups: str | None) -> None:
    text, loads = instruction.text, "mbarrier" in instruction.opcode
    operands: list[Operand] = operands_of(instruction, 3 + loads, optional=1)
    destination, source = map(decoder.pointer, operands[:2])
    size, reduction = decoder.source(operands[2], 32), (str(groups[0]), str(groups[1])) if groups else None
    operand = BarrierOperand(decoder, instruction, operands[3]) if loads else None
    bulk = Bulk(text, WIDEST, loads=loads, reduces=bool(reduction))

    def step(lanes: Lanes) -> None:
        barrier = operand.find(lanes) if operand else None
        counts = pieces_in(lanes, size, WIDEST, text)
        if not counts.any():
            return
        read, written = (
            reference.locate(
                lanes, ranges(end.addresses(lanes, text), counts, WIDEST), lanes.active.repeat(counts)
            )
            for reference, end in ((bulk.reader, source), (bulk.writer, destination))
        )
        if barrier:
            bulk.writer.write(lanes, written, *bulk.reader.read(lanes, read, barrier.column), barrier.column)
            barrier.complete(lanes, counts * WIDEST, text)
        else:
            bulk.store(lanes, read, written, reduction)

    decoder.steps.append(step)


def group_instruction(*, commits: tuple[Agent, ...] = (), waits: tuple[Agent, ...] = ()) -> Spec:
    def build(decoder: Decoder, instruction: Instruction) -> None:
        pending = sum(map(immediate, operands_of(instruction, int(not commits))))

        def step(lanes: Lanes) -> None:
            for agent in commits:
                lanes.clocks.commit(agent, lanes.active_warps())
            for agent in waits:
                lanes.clocks.wait(agent, lanes.active_warps(), pending)

        decoder.steps.append(step)

    return Spec(build, results=0)


HINTS = rf"(?:\.(?:{HINT}))*"
TO_SHARED, TO_GLOBAL = r"shared::(?:cta|cluster)\.global", r"global\.shared::cta"
REDUCTION = "add|min|max|inc|dec|and|or|xor"
ON_MBARRIER = r"mbarrier::complete_tx::bytes"
PLAIN, BULK = (Agent.COPY,), (Agent.BULK_READ, Agent.BULK_WRITE)
BULK_COPY = Spec(build_bulk, results=0, proxy="async")
SPECS: Specs = {
    rf"cp\.async\.c[ag]\.shared(?:::cta)?\.global{HINTS}": Spec(build_copy, results=0, proxy="generic"),
    r"st\.bulk(?:\.weak)?(?:\.shared::cta)?": Spec(build_clear, results=0),
    r"cp\.async\.commit_group": group_instruction(commits=PLAIN),
    r"cp\.async\.wait_group": group_instruction(waits=PLAIN),
    r"cp\.async\.wait_all": group_instruction(commits=PLAIN, waits=PLAIN),
    rf"cp\.async\.bulk\.(?:{TO_SHARED}\.{ON_MBARRIER}|{TO_GLOBAL}\.bulk_group){HINTS}": BULK_COPY,
    rf"cp\.reduce\.async\.bulk\.{TO_GLOBAL}\.bulk_group{HINTS}\.({REDUCTION})(?:\.noftz)?"
    r"\.([bsuf](?:32|64)|b?f16)": BULK_COPY,
    r"cp\.async\.bulk\.commit_group": group_instruction(commits=BULK),
    r"cp\.async\.bulk\.wait_group": group_instruction(waits=BULK),
    r"cp\.async\.bulk\.wait_group\.read": group_instruction(waits=BULK[:1]),
}
