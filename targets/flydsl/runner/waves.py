"""Stand in for the instructions that move values between lanes. Exported scripts hold this text.

Each half of a wave meets on its own, as a case's warps have 32 threads. To it, the other half is inactive.
"""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

HALF_WAVE = 32
# The DPP controls of FlyDSL's butterflies (extension/coop/warp/rocdl.py): `quad_perm`, and what
# `row_half_mirror` and `row_ror:8` flip in the number of a lane.
QUAD_PERMUTATIONS = range(0x100)
ROW_FLIPS = {0x141: 7, 0x128: 8}
# `ds_swizzle` has three masks of five bits, unless this bit chooses another mode.
OTHER_SWIZZLES = 0x8000


def wave_instruction(line: str, number: int) -> str | None:
    """Rewrite a line that works across lanes, if it is one that has a stand-in."""
    call = re.fullmatch(r"(  %\S+) = call .*@llvm\.amdgcn\.([\w.]+)\((.*)\)", line)
    if not call:
        return None
    result, arguments = call[1], [argument.split()[-1] for argument in call[3].split(", ") if argument]

    def host(name: str, value: str, control: str) -> str:
        return f"call i32 @host_{name}(i32 %workitem, i32 {value}, i32 {control})"

    match call[2].split("."), arguments:
        case ["mbcnt", half], ["-1", start]:
            count = "umin" if half == "lo" else "usub.sat"
            return (
                f"  %lane{number} = and i32 %workitem, 63\n"
                f"  %below{number} = call i32 @llvm.{count}.i32(i32 %lane{number}, i32 32)\n"
                f"{result} = add i32 %below{number}, {start}"
            )
        case ["ds", "bpermute"], [address, value]:
            return f"{result} = {host('bpermute', value, address)}"
        case ["ds", "swizzle"], [value, masks] if not int(masks) & OTHER_SWIZZLES:
            return f"{result} = {host('swizzle', value, masks)}"
        case ["update", "dpp", "i32" | "f32"], [_, value, control, "15", "15", _] if is_in_row(int(control)):
            type_ = call[3].split()[0]
            return (
                f"  %sent{number} = bitcast {type_} {value} to i32\n"
                f"  %got{number} = {host('dpp', f'%sent{number}', control)}\n"
                f"{result} = bitcast i32 %got{number} to {type_}"
            )
        case ["ballot", "i64"], [vote]:
            return (
                f"  %vote{number} = zext i1 {vote} to i32\n"
                f"  %votes{number} = {host('ballot', f'%vote{number}', '0')}\n"
                f"  %half{number} = and i32 %workitem, 32\n"
                f"  %wide{number} = zext i32 %votes{number} to i64\n"
                f"  %shift{number} = zext i32 %half{number} to i64\n"
                f"{result} = shl i64 %wide{number}, %shift{number}"
            )
    return None


def is_in_row(control: int) -> bool:
    return control in QUAD_PERMUTATIONS or control in ROW_FLIPS


def dpp_source(lane: int, control: int) -> int:
    if control in QUAD_PERMUTATIONS:
        return lane & ~3 | control >> 2 * (lane & 3) & 3
    return lane ^ ROW_FLIPS[control]


def swizzle_source(lane: int, masks: int) -> int:
    return lane & 32 | ((lane & masks | masks >> 5) ^ masks >> 10) & 31


def bpermute_source(lane: int, address: int) -> int:
    return address >> 2 & 63


class HalfWave:
    def __init__(self) -> None:
        self.offered, self.values = [0] * HALF_WAVE, [0] * HALF_WAVE
        self.barrier = threading.Barrier(HALF_WAVE, action=self.publish)

    def publish(self) -> None:
        self.values = self.offered.copy()

    def exchange(self, thread: int, value: int) -> list[int]:
        """Give the value of each lane, once all have offered theirs."""
        self.offered[thread % HALF_WAVE] = value
        with suppress(threading.BrokenBarrierError):
            self.barrier.wait()
        return self.values


class Waves:
    """The waves of the block that is running. Each of `functions` takes a thread, a value and a control."""

    def __init__(self) -> None:
        self.halves: list[HalfWave] = []
        self.functions: dict[str, Callable[[int, int, int], int]] = {
            "host_bpermute": partial(self.permuted, bpermute_source),
            "host_swizzle": partial(self.permuted, swizzle_source),
            "host_dpp": partial(self.permuted, dpp_source),
            "host_ballot": self.ballot,
        }

    def start(self, threads: int) -> None:
        self.halves = [HalfWave() for _ in range(0, threads, HALF_WAVE)]

    def end(self, thread: int) -> None:
        self.halves[thread // HALF_WAVE].barrier.abort()

    def permuted(self, source_of: Callable[[int, int], int], thread: int, value: int, control: int) -> int:
        values = self.halves[thread // HALF_WAVE].exchange(thread, value)
        source = source_of(thread & 63, control)
        return 0 if (source ^ thread) & HALF_WAVE else values[source % HALF_WAVE]

    def ballot(self, thread: int, vote: int, _: int) -> int:
        votes = self.halves[thread // HALF_WAVE].exchange(thread, vote)
        return sum(each << lane for lane, each in enumerate(votes))
