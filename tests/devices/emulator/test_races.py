"""The search for races, against their definition applied to every pair of accesses."""

import random
from collections import Counter
from typing import NamedTuple

import numpy as np

from tests.devices.kernels import job
from tilefuzz.devices.device import Module
from tilefuzz.devices.emulator.device import Emulator


class Event(NamedTuple):
    """One thread's access to one element of a buffer of zeros. A read has no value."""

    time: int
    block: int
    thread: int
    element: int
    value: int | None
    barriers: int
    warp_barriers: int


def random_program(choices):
    lines, events, barriers, warp_barriers = [], [], 0, 0
    for time in range(choices.randint(2, 9)):
        kind = choices.choice(["ld", "ld", "st", "st", "st", "bar.sync 0;", "bar.warp.sync -1;"])
        if kind.startswith("bar"):
            lines.append(kind)
            barriers += kind == "bar.sync 0;"
            warp_barriers += 1
            continue
        block, thread = choices.choice([0, 0, 0, 1]), choices.choice([0, 1, 32])
        element, value = choices.randrange(2), choices.choice([0, 1, 1]) if kind == "st" else None
        events.append(Event(time, block, thread, element, value, barriers, warp_barriers))
        address = f"[a+{4 * element}]"
        lines.append(f"setp.eq.u32 p, t, {thread}; setp.eq.and.u32 p, b, {block}, p;")
        lines.append(
            f"@p ld.global.u32 r, {address};" if value is None else f"@p st.global.u32 {address}, {value};"
        )
    ptx = f""".visible .entry k(.param .u64 A) {{
        .reg .b64 a; .reg .b32 t, b, r; .reg .pred p;
        ld.param.u64 a, [A]; mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; {" ".join(lines)} }}"""
    return Module(ptx), events


def ordered(a, b):
    same_warp = a.thread // 32 == b.thread // 32
    parted = a.warp_barriers != b.warp_barriers if same_warp else a.barriers != b.barriers
    return a.block == b.block and (a.thread == b.thread or parted)


def has_race(events):
    for access in events:
        writes = [event for event in events if event.element == access.element and event.value is not None]
        earlier = [0] + [
            write.value for write in writes if write.time <= access.time and ordered(write, access)
        ]
        if any(write.value != earlier[-1] for write in writes if not ordered(write, access)):
            return True
    return False


def test_random_programs_race_exactly_when_the_definition_says():
    choices, seen = random.Random(0), Counter()
    for _ in range(400):
        module, events = random_program(choices)
        ((observation,),) = Emulator().run(module, [job({"A": np.zeros(2, np.int32)}, threads=33, blocks=2)])
        verdict = observation.fault.verdict if observation.fault else "pass"
        assert verdict == ("race" if has_race(events) else "pass"), events
        seen[verdict] += 1
    assert min(seen["race"], seen["pass"]) > 100
