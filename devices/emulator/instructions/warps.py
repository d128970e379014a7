"""Instructions that exchange values within a warp. Their member lanes have all arrived when they run."""

import numpy as np

from tilefuzz.devices.emulator.lanes import WARP, Lanes, Step
from tilefuzz.devices.emulator.operation import Bits, Compute, spread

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
    position = lanes.thread % WARP
    leaders = position == 0
    words = np.bitwise_or.reduceat(
        flags.astype(np.uint32) << position.astype(np.uint32), leaders.nonzero()[0]
    )
    result: Bits = words[leaders.cumsum() - 1]
    return result


def source_lane(mode: str, lane: Bits, b: Bits, c: Bits) -> tuple[Bits, Bits]:
    """The lane that `shfl` reads, and whether it is in range."""
    b, segment = b & 31, c >> 8 & 31
    bound = lane & segment | c & 31 & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    in_range = source >= bound if mode == "up" else source <= bound
    return np.where(in_range, source, lane), in_range


def shuffle(mode: str, results: list[str], sources: list[str], instruction: str) -> Step:
    def step(lanes: Lanes) -> None:
        b, c, members = (
            lanes.defined(name, "a shuffle", instruction).astype(np.int64) for name in sources[1:]
        )
        lane = lanes.thread % WARP
        source, in_range = source_lane(mode, lane, b, c)
        absent = (ballot(lanes, lanes.mask) & members) >> source & 1 == 0
        partner = np.where(absent, lanes.all, lanes.all + source - lane)
        poison = lanes.poison_of(sources[0])[partner] | spread(absent, 32)
        lanes.assign(results[0], lanes.values[sources[0]][partner], poison)
        if results[1:]:
            lanes.assign(results[1], in_range)

    return step


def vote(mode: str, result: str, predicate: str, members: str) -> Step:
    def step(lanes: Lanes) -> None:
        voters = ballot(lanes, lanes.mask) & lanes.values[members]
        yes, unknown = (
            ballot(lanes, flags) & voters for flags in (lanes.values[predicate], lanes.poison_of(predicate))
        )
        low, high = (VOTES[mode](votes, voters & ~votes) for votes in (yes & ~unknown, yes | unknown))
        lanes.assign(result, low, low ^ high)

    return step


def redux(op: str, is_signed: bool, result: str, source: str, members: str) -> Step:
    def step(lanes: Lanes) -> None:
        lane = lanes.thread % WARP
        words = ballot(lanes, lanes.mask) & lanes.values[members]
        is_member = words[:, None] >> np.arange(WARP, dtype=np.uint32) & 1 == 1
        partners = np.where(is_member, (lanes.all - lane)[:, None] + np.arange(WARP), lanes.all[:, None])
        values = lanes.values[source].view(np.int32 if is_signed else np.uint32)[partners]
        # In place of the lanes that take no part stands the lane itself, which only these two would notice.
        if op in ("add", "xor"):
            values *= is_member
        total = REDUCTIONS[op].reduce(values, axis=1, dtype=values.dtype).view(np.uint32)
        spoilt = np.bitwise_or.reduce(lanes.poison_of(source)[partners], axis=1)
        lanes.assign(result, total, spread(spoilt != 0, 32))

    return step
