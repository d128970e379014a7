"""`printf` and `assert`, the functions that the driver supplies."""

import re
import struct
from collections.abc import Iterator

import numpy as np

from tilefuzz.devices.emulator.decoder import Decoder, Spec, Specs, operands_of
from tilefuzz.devices.emulator.faults import KernelError, unsupported
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.log import Site
from tilefuzz.devices.emulator.references import Reference, peek
from tilefuzz.devices.emulator.syntax import Address, Instruction
from tilefuzz.ir.outcomes import Verdict

CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(hh|h|ll|l|z)?(.)")
INTEGER_BITS = {"hh": 8, "h": 16, None: 32, "l": 64, "ll": 64, "z": 64}


class Reader:
    """Reads memory as one lane does."""

    def __init__(self, lanes: Lanes, instruction: str) -> None:
        self.lanes, self.lane = lanes, np.zeros(1, np.int64)
        self.references = {size: Reference(Site(instruction, False), None, size) for size in (1, 4, 8)}
        self.strings: dict[int, str] = {}

    def each_lane(self) -> Iterator[int]:
        for position, lane in enumerate(self.lanes.active[:, None]):
            self.lane = lane
            yield position

    def number(self, address: int, size: int = 8) -> int:
        reference = self.references[size]
        bits, poison = peek(
            reference.locate(self.lanes, np.array([address % 2**64], np.uint64).view(np.int64), self.lane)
        )
        if poison is not None:
            message = (
                f"{self.lanes.shape.name(self.lanes.first + self.lane.item())} prints an undefined value"
            )
            raise KernelError(Verdict.UNINITIALIZED_READ, message, reference.site.instruction)
        return int(bits[0])

    def string(self, address: int) -> str:
        if address not in self.strings:
            text = bytearray()
            while byte := self.number(address + len(text), 1):
                text.append(byte)
            self.strings[address] = text.decode(errors="replace")
        return self.strings[address]

    def formatted(self, template: int, arguments: int) -> str:
        """Format as C does. Each argument is aligned to its size."""

        def convert(match: re.Match[str]) -> str:
            nonlocal arguments
            flags, length, letter = match.groups()
            if letter == "%":
                return "%"
            if letter not in "diuoxXcpsfFeEgG":
                raise unsupported(f"{match[0]} in printf", self.references[1].site.instruction)
            bits = INTEGER_BITS[length] if letter in "diuoxXc" else 64
            size = max(bits // 8, 4)
            arguments += -arguments % size + size
            word = self.number(arguments - size, size) % (1 << bits)
            value: object = word
            if letter in "di":
                value = word - (word >> bits - 1 << bits)
            elif letter in "fFeEgG":
                (value,) = struct.unpack("d", word.to_bytes(8, "little"))
            elif letter in "spc":
                value, letter = (
                    self.string(word) if letter == "s" else hex(word) if letter == "p" else chr(word % 256),
                    "s",
                )
            return f"%{flags}{letter}" % value

        return CONVERSION.sub(convert, self.string(template))


def build_printf(decoder: Decoder, instruction: Instruction) -> None:
    result, *parameters = (decoder.pointer(Address(each, 0)) for each in operands_of(instruction, 3))
    reference = Reference(Site(instruction.text, True), "local", 4)

    def step(lanes: Lanes) -> None:
        reader = Reader(lanes, instruction.text)
        places = [pointer.addresses(lanes, instruction.text).tolist() for pointer in parameters]
        texts = [reader.formatted(*(reader.number(each[at]) for each in places)) for at in reader.each_lane()]
        reference.write(lanes, reference.at(lanes, result), np.zeros(len(texts), np.uint32), None)
        if lanes.host.output:
            lanes.host.output("".join(texts))

    decoder.steps.append(step)


def build_assert(decoder: Decoder, instruction: Instruction) -> None:
    pointers = [decoder.pointer(Address(each, 0)) for each in operands_of(instruction, 3, optional=2)]

    def step(lanes: Lanes) -> None:
        reader = Reader(lanes, instruction.text)
        next(reader.each_lane())
        condition, file, line = (int(pointer.addresses(lanes, instruction.text)[0]) for pointer in pointers)
        place = f"{reader.string(reader.number(file))}:{reader.number(line, 4)}"
        claim = reader.string(reader.number(condition))
        message = f"{lanes.who(0)} fails the device-side assertion `{claim}` at {place}"
        raise KernelError(Verdict.CRASH, message, instruction.text)

    decoder.steps.append(step)


SPECS: Specs = {"vprintf": Spec(build_printf, results=0), "__assertfail": Spec(build_assert, results=0)}
