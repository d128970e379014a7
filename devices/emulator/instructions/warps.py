"""Instructions that exchange values within a warp. Their member lanes have all arrived when they run."""

import numpy as np

from tilefuzz.devices.emulator.decoder import (
    Decoder,
    OperandError,
    Rendezvous,
    Spec,
    Specs,
    listed,
    operands_of,
    result_names,
)
from tilefuzz.devices.emulator.lanes import Lanes, Offers
from tilefuzz.devices.emulator.operation import Bits, Compute, spread
from tilefuzz.devices.emulator.shape import WARP
from tilefuzz.devices.emulator.syntax import Instruction, Operand

ALL_LANES = (1 << WARP) - 1
PLACES = np.arange(WARP, dtype=np.uint32)

# From the members that voted yes and those that voted no, the result.
VOTES: dict[str, Compute] = {
    "ballot": lambda yes, _: yes,
    "any": lambda yes, _: yes != 0,
    "all": lambda _, no: no == 0,
    "uni": lambda yes, no: (yes == 0) | (no == 0),
}
REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def ballot(lanes: Lanes, flags: Bits) -> Bits:
    """Give each lane the flags of its warp, as 32 bits."""
    if lanes.shape.threads % WARP:
        padded = np.zeros(len(lanes.blocks) * lanes.shape.warps * WARP, bool)
        padded[lanes.warp * WARP + lanes.lane] = flags
        flags = padded
    return np.packbits(flags, bitorder="little").view(np.uint32).take(lanes.warp)


def is_every_lane(members: Operand) -> bool:
    return isinstance(members, int) and members & ALL_LANES == ALL_LANES


def members_of(decoder: Decoder, instruction: Instruction) -> Rendezvous:
    if not instruction.operands:
        raise OperandError
    members, offer = instruction.operands[-1], None
    if len(instruction.operands) > 2:
        width = 1 if instruction.opcode.startswith("vote") else int(instruction.opcode[-2:])
        offer = decoder.source(instruction.operands[1], width)
    named = None if is_every_lane(members) else decoder.source(members, 32)
    return Rendezvous(named, exchange=instruction, offer=offer)


def offers_of(lanes: Lanes, instruction: Instruction, name: str) -> Offers:
    return lanes.meetings.pop(id(instruction), None) or Offers(
        lanes.mask, lanes.values[name], lanes.poison.get(name)
    )


def value_and_flag(operand: Operand) -> list[str]:
    """Decode `d` or `d|p`."""
    value, *flag = listed(operand) or [0]
    return result_names(value, 32) + (result_names(flag, 1) if flag else [])


def source_lane(mode: str, lane: Bits, b: Bits, c: Bits) -> tuple[Bits, Bits]:
    """The lane that `shfl` reads, and whether it is in range."""
    b, segment = b & 31, c >> 8 & 31
    bound = lane & segment | c & 31 & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    in_range = source >= bound if mode == "up" else source <= bound
    return np.where(in_range, source, lane), in_range


def build_shuffle(decoder: Decoder, instruction: Instruction, mode: str) -> None:
    result, *operands = operands_of(instruction, 5)
    results, (value, *controls) = value_and_flag(result), (decoder.source(each, 32) for each in operands)
    is_full = is_every_lane(operands[-1])
    is_fixed = is_full and all(isinstance(each, int) for each in operands[1:])

    def step(lanes: Lanes) -> None:
        present, values, poison = offers_of(lanes, instruction, value)
        is_whole = is_full and lanes.shape.threads % WARP == 0 and lanes.is_whole(WARP)
        # With constant operands, one warp stands for all.
        some = slice(WARP if is_fixed and is_whole else None)
        b, c, members = (
            lanes.defined(name, "a shuffle", instruction.text)[some].view(np.int32) for name in controls
        )
        source, in_range = source_lane(mode, lanes.lane[some].astype(np.int32), b, c)
        if is_whole:
            partner = (lanes.all[::WARP, None] + source.reshape(-1, WARP)).reshape(-1)
            poison = None if poison is None else poison.take(partner, mode="clip")
        else:
            absent = (ballot(lanes, present).view(np.int32) & members) >> source & 1 == 0
            partner = np.where(absent, lanes.all, lanes.all + source - lanes.lane)
            poison = spread(absent, 32) | (0 if poison is None else poison[partner])
        lanes.assign(results[0], values.take(partner, mode="clip"), poison)
        if results[1:]:
            lanes.assign(results[1], np.tile(in_range, lanes.size // len(in_range)))

    decoder.steps.append(step)


def build_vote(decoder: Decoder, instruction: Instruction, test: str | None) -> None:
    operands = operands_of(instruction, 3)
    (result,) = result_names(operands[0], 1 if test else 32)
    predicate, members = decoder.source(operands[1], 1), decoder.source(operands[2], 32)

    def step(lanes: Lanes) -> None:
        present, flags, poison = offers_of(lanes, instruction, predicate)
        voters = ballot(lanes, present) & lanes.values[members]
        yes, unknown = (
            ballot(lanes, flags) & voters,
            voters & (0 if poison is None else ballot(lanes, poison)),
        )
        low, high = (
            VOTES[test or "ballot"](votes, voters & ~votes) for votes in (yes & ~unknown, yes | unknown)
        )
        lanes.assign(result, low, low ^ high)

    decoder.steps.append(step)


def partners_of(lanes: Lanes, present: Bits, members: str) -> tuple[Bits, Bits, Bits | slice]:
    """Give a row of 32 lanes for each set of members, which of them take part, and each lane's row.

    In place of the lanes that take no part stands one that does.
    """
    words = ballot(lanes, present) & lanes.values[members]
    if lanes.shape.threads % WARP == 0 and (lanes.gather(words) == ALL_LANES).all():
        rows = lanes.all.reshape(-1, WARP)
        return rows, np.ones(rows.shape, bool), lanes.warp
    is_member = words[:, None] >> PLACES & 1 == 1
    return (
        np.where(is_member, (lanes.all - lanes.lane)[:, None] + PLACES, lanes.all[:, None]),
        is_member,
        slice(None),
    )


def build_redux(decoder: Decoder, instruction: Instruction, op: str, modifiers: str, name: str) -> None:
    operands = operands_of(instruction, 3)
    (result,), (source, members) = (
        result_names(operands[0], 32),
        (decoder.source(each, 32) for each in operands[1:]),
    )
    if name != "f32" if modifiers else name == "f32" and op not in ("min", "max"):
        raise OperandError

    def step(lanes: Lanes) -> None:
        present, offered, poison = offers_of(lanes, instruction, source)
        partners, is_member, row = partners_of(lanes, present, members)
        values = offered[partners].view(np.int32 if name == "s32" else np.uint32)
        if op in ("add", "xor"):
            values *= is_member
        if name == "f32":
            total = extreme_float(
                values & 0x7FFFFFFF if "abs" in modifiers else values, op, "NaN" in modifiers
            )
        else:
            total = REDUCTIONS[op].reduce(values, axis=1, dtype=values.dtype).view(np.uint32)
        poison = None if poison is None else spread(poison[partners].max(axis=1) != 0, 32)[row]
        lanes.assign(result, total[row], poison)

    decoder.steps.append(step)


def extreme_float(bits: Bits, op: str, keeps_nan: bool) -> Bits:
    """Give the least or greatest of each row, where -0 is less than +0."""
    is_nan, signed = np.isnan(bits.view(np.float32)), bits.view(np.int32)
    ranks = (signed ^ signed >> 31 & 0x7FFFFFFF).astype(np.int64) * (1 if op == "max" else -1)
    best = np.where(is_nan, 1 << 32 if keeps_nan else -1 << 32, ranks).argmax(axis=1)
    chosen: Bits = bits[np.arange(len(bits)), best]
    return chosen


def build_match(decoder: Decoder, instruction: Instruction, mode: str, width: str) -> None:
    operands = operands_of(instruction, 3)
    results, members = value_and_flag(operands[0]), decoder.source(operands[2], 32)
    source = decoder.source(operands[1], int(width))

    def step(lanes: Lanes) -> None:
        lanes.defined(source, "a match", instruction.text)
        present, values, _ = offers_of(lanes, instruction, source)
        partners, is_member, row = partners_of(lanes, present, members)
        is_equal = values[partners][row] == values[:, None]
        matches = np.packbits(is_equal & is_member[row], axis=1, bitorder="little").view(np.uint32)[:, 0]
        lanes.assign(results[0], matches if mode == "any" else matches * is_equal.all(axis=1))
        if results[1:]:
            lanes.assign(results[1], is_equal.all(axis=1))

    decoder.steps.append(step)


def build_elect(decoder: Decoder, instruction: Instruction) -> None:
    """The lowest member is elected."""
    result, mask = operands_of(instruction, 2)
    results, members = value_and_flag(result), decoder.source(mask, 32)
    if len(results) != 2:
        raise OperandError

    def step(lanes: Lanes) -> None:
        voters = ballot(lanes, offers_of(lanes, instruction, members).present) & lanes.values[members]
        leader = np.bitwise_count(~voters & voters - 1).astype(np.uint32)
        lanes.assign(results[0], leader)
        lanes.assign(results[1], leader == lanes.lane)

    decoder.steps.append(step)


def build_active_mask(decoder: Decoder, instruction: Instruction) -> None:
    (result,) = result_names(operands_of(instruction, 1)[0], 32)
    decoder.steps.append(lambda lanes: lanes.assign(result, ballot(lanes, lanes.mask)))


SPECS: Specs = {
    r"shfl\.sync\.(up|down|bfly|idx)\.b32": Spec(build_shuffle, wait=members_of),
    r"vote\.sync\.(?:(all|any|uni)\.pred|ballot\.b32)": Spec(build_vote, wait=members_of),
    r"redux\.sync\.(add|min|max|and|or|xor)((?:\.abs)?(?:\.NaN)?)\.([bsuf]32)": Spec(
        build_redux, wait=members_of
    ),
    r"match\.(any|all)\.sync\.b(32|64)": Spec(build_match, wait=members_of),
    r"elect\.sync": Spec(build_elect, wait=members_of),
    r"activemask\.b32": Spec(build_active_mask),
}
