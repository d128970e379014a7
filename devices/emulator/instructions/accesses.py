"""Loads and stores."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tilefuzz.devices.emulator.decoder import (
    Decoder,
    OperandError,
    Spec,
    Specs,
    nothing,
    operands_of,
    register,
    result_names,
    vector,
)
from tilefuzz.devices.emulator.instructions.ordering import Ordering, Semantics
from tilefuzz.devices.emulator.lanes import Lanes, Step
from tilefuzz.devices.emulator.log import Site, Strength
from tilefuzz.devices.emulator.memory import WIDEST, nearest_bases
from tilefuzz.devices.emulator.operation import UNSIGNED, width_of
from tilefuzz.devices.emulator.references import Pointer, Reference, Span, words
from tilefuzz.devices.emulator.syntax import Address, Instruction, Variable

# Cache hints change no value.
HINT = r"nc|ca|cg|cs|lu|cv|wb|wt|L[12]::(?:evict_\w+|no_allocate|cache_hint|\d+B)"
SCOPE = "cta|cluster|gpu|sys"
SPACE = r"global|shared(?:::cta|::cluster)?|local|const|param(?:::entry|::func)?"
STRENGTHS = dict.fromkeys(("relaxed", "acquire", "release"), Strength.ATOMIC) | {
    "volatile": Strength.VOLATILE
}


def space_among(qualifiers: Sequence[str]) -> str | None:
    names = (qualifier.partition("::")[0] for qualifier in qualifiers)
    return next((name for name in names if name in ("global", "shared", "local", "const", "param")), None)


def note_poll(lanes: Lanes, span: Span, instruction: str) -> None:
    """Tell the scheduler that a loop round this read may be waiting for another thread."""
    region, pieces, active = span.region, span.pieces, lanes.active
    lanes.polls_global_memory |= region.space == "global"

    def awaited(lane: int) -> str:
        piece = pieces[min(int(active.searchsorted(lane)), len(active) - 1) * len(pieces) // len(active)]
        return f"a change at {region.place_of(int(piece), span.size)}"

    lanes.stall = instruction, awaited


@cache
def qualities_of(opcode: str) -> tuple[Semantics, Strength, str | None]:
    """Give what an access would order if it were atomic, how strong it is, and its space."""
    mnemonic, *qualifiers = opcode.split(".")
    strength = next((STRENGTHS[each] for each in qualifiers if each in STRENGTHS), Strength.PLAIN)
    semantics = Semantics.of(qualifiers, reads=mnemonic != "st", writes=mnemonic == "st")
    return semantics, strength, space_among(qualifiers)


class Transfer:
    """One `ld` or `st` of `count` elements of `width` bits.

    `registers` pairs positions in the vector with names. A load omits the results that nothing reads, since
    an optimiser may widen a load over elements that the source never touched.
    """

    def __init__(
        self,
        instruction: Instruction,
        pointer: Pointer,
        width: int,
        count: int,
        registers: Sequence[tuple[int, str]],
    ) -> None:
        self.semantics, self.strength, space = qualities_of(instruction.opcode)
        stores = self.semantics.writes
        self.is_atomic = self.strength is Strength.ATOMIC
        site = Site(
            instruction.text, stores, strength=self.strength, speculative=not (stores or self.is_atomic)
        )
        self.pointer, self.dtype, element = pointer, UNSIGNED[width], width // 8
        self.reference = Reference(site, space, count * element, (registers[-1][0] + 1) * element)
        self.piece = min(count * element, WIDEST) if len(registers) == count else element
        each, self.is_whole = self.piece // element, self.piece == count * element
        self.parts = [
            (registers[start][0] // each, [name for _, name in registers[start : start + each]])
            for start in range(0, len(registers), each)
        ]

    def load(self, lanes: Lanes) -> None:
        span = self.reference.at(lanes, self.pointer)
        for index, names in self.parts:
            bits, poison = self.reference.read(lanes, span if self.is_whole else span.part(self.piece, index))
            poison = None if poison is None else poison.view(self.dtype).reshape(-1, len(names)).T
            lanes.assign_rows(names, bits.view(self.dtype).reshape(-1, len(names)).T, poison)
        if self.is_atomic:
            lanes.unit(Ordering).access(lanes, span, self.semantics)
            note_poll(lanes, span, self.reference.site.instruction)

    def load_plainly(self, lanes: Lanes) -> None:
        """Load one element that is not atomic, as most loads do."""
        bits, poison = self.reference.read(lanes, self.reference.at(lanes, self.pointer))
        if not lanes.everyone:
            bits, poison = lanes.scatter(bits), None if poison is None else lanes.scatter(poison)
        lanes.assign(self.parts[0][1][0], bits, poison)

    def store(self, lanes: Lanes) -> None:
        span = self.reference.at(lanes, self.pointer)
        if self.strength:
            lanes.unit(Ordering).access(lanes, span, self.semantics)
        for index, names in self.parts:
            if len(names) == 1 and names[0] not in lanes.poison:
                bits, poison = lanes.gather(lanes.values[names[0]]), None
            else:
                bits, poison = lanes.stacked(names, axis=1)
                bits, poison = words(bits, self.piece), None if poison is None else words(poison, self.piece)
            self.reference.write(lanes, span if self.is_whole else span.part(self.piece, index), bits, poison)


def shape_of(length: str | None, name: str) -> tuple[int, int]:
    """Give the width and the number of the elements."""
    return (64, 2) if name == "b128" else (width_of(name), int(length or 1))


def build_store(decoder: Decoder, instruction: Instruction, length: str | None, name: str) -> None:
    (address, data), (width, count) = operands_of(instruction, 2, optional=1), shape_of(length, name)
    registers = list(enumerate(decoder.sources(data, width, count)))
    decoder.steps.append(Transfer(instruction, decoder.pointer(address), width, count, registers).store)


def build_load(decoder: Decoder, instruction: Instruction, length: str | None, name: str) -> None:
    (data, address), (width, count) = operands_of(instruction, 2, optional=1), shape_of(length, name)
    results = list(enumerate(map(register, vector(data, count))))
    results = [pair for pair in results if pair[1].name in decoder.used] or results
    registers = [(at, to.name if to.width == width else decoder.fresh(width)) for at, to in results]
    match address:
        case Address(Variable() as base, offset) if base in decoder.parameters:
            decoder.steps += [
                parameter_step(base, offset + at * width // 8, width, to) for at, to in registers
            ]
        case _:
            transfer = Transfer(instruction, decoder.pointer(address), width, count, registers)
            decoder.steps.append(transfer.load if count > 1 or transfer.is_atomic else transfer.load_plainly)
    for (_, result), (_, held) in zip(results, registers, strict=True):
        if result.width not in (width, 0):
            decoder.extend(held, width, result, name[0] == "s")


def parameter_step(parameter: Variable, offset: int, width: int, result: str) -> Step:
    end = offset + width // 8
    if offset < 0 or end > (parameter.size or 0):
        raise OperandError

    def step(lanes: Lanes) -> None:
        by_run = lanes.parameters[parameter.name][:, offset:end].view(UNSIGNED[width])
        lanes.assign(result, by_run[:, 0].take(lanes.run))

    return step


def build_space_test(decoder: Decoder, instruction: Instruction, space: str) -> None:
    result, address = operands_of(instruction, 2)
    (name,), source = result_names(result, 1), decoder.source(address, 64)

    def step(lanes: Lanes) -> None:
        bases = nearest_bases(lanes.defined(source, "an address", instruction.text).view(np.int64))
        wanted = space_among([space])
        lanes.assign(name, np.isin(bases, [at for at, each in lanes.regions.items() if each.space == wanted]))

    decoder.steps.append(step)


QUALIFIERS = rf"(?:\.(?:weak|volatile|relaxed|acquire|release|{SCOPE}|{SPACE}|{HINT}))*"
TYPE = r"(?:\.v([248]))?\.([bsuf](?:8|16|32|64)|b128)"
SPECS: Specs = {
    f"ldu?{QUALIFIERS}{TYPE}": Spec(build_load),
    f"st{QUALIFIERS}{TYPE}": Spec(build_store, results=0),
    rf"isspacep\.({SPACE})": Spec(build_space_test),
    r"prefetchu?\..*|cp\.async\.bulk\.prefetch\..*": Spec(nothing, results=0),
}
