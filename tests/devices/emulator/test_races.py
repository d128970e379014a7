"""The search for races, against their definition applied to every pair of accesses."""

import random
import tracemalloc
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from tests.devices.kernels import compiled, job, results
from tilefuzz.devices.device import Module
from tilefuzz.devices.emulator import history, sieve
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


def random_program(choices, space="global", values=lambda choices, _: choices.choice([0, 1, 1])):
    lines, events, barriers, warp_barriers = [], [], 0, 0
    for time in range(choices.randint(2, 9)):
        kind = choices.choice(["ld", "ld", "st", "st", "st", "bar.sync 0;", "bar.warp.sync -1;"])
        if kind.startswith("bar"):
            lines.append(kind)
            barriers += kind == "bar.sync 0;"
            warp_barriers += 1
            continue
        block, thread = choices.choice([0, 0, 0, space == "global"]) * 1, choices.choice([0, 1, 32])
        element, value = choices.randrange(2), values(choices, time) if kind == "st" else None
        events.append(Event(time, block, thread, element, value, barriers, warp_barriers))
        address = f"[a+{4 * element}]"
        lines.append(f"setp.eq.u32 p, t, {thread}; setp.eq.and.u32 p, b, {block}, p;")
        lines.append(
            f"@p ld.{space}.u32 r, {address}; @p red.global.add.u32 [out], r;"
            if value is None
            else f"@p st.{space}.u32 {address}, {value};"
        )
    start = "ld.param.u64 a, [A];" if space == "global" else "mov.u64 a, S; st.shared.u64 [a], 0; bar.sync 0;"
    ptx = f""".visible .entry k(.param .u64 A, .param .u64 Out) {{
        .reg .b64 a, out; .reg .b32 t, b, r; .reg .pred p; .shared .align 8 .b32 S[2];
        mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; mad.lo.u32 r, b, 64, t;
        ld.param.u64 out, [Out]; mad.wide.u32 out, r, 4, out; {start} {" ".join(lines)} }}"""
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


def require_agreement(programs, threads):
    seen, run = Counter(), {"A": np.zeros(2, np.int32), "Out": np.zeros(128, np.int32)}
    for module, events in programs:
        ((observation,),) = Emulator().run(module, [job(run, threads=threads, blocks=2)])
        verdict = observation.fault.verdict if observation.fault else "pass"
        assert verdict == ("race" if has_race(events) else "pass"), events
        seen[verdict] += 1
    assert min(seen["race"], seen["pass"]) > seen.total() / 5


def test_random_programs_race_exactly_when_the_definition_says():
    choices = random.Random(0)
    require_agreement((random_program(choices) for _ in range(400)), threads=33)


@pytest.mark.parametrize(("space", "sifts"), [("global", False), ("shared", False), ("shared", True)])
@pytest.mark.parametrize("log_bytes", [0, 3000, history.LOG_BYTES])
def test_a_race_is_found_however_often_the_log_is_searched(monkeypatch, space, sifts, log_bytes):
    monkeypatch.setattr(history, "LOG_BYTES", log_bytes)
    monkeypatch.setattr(sieve, "WORTHWHILE", 0 if sifts else 10**9)
    choices = random.Random(log_bytes)
    programs = [random_program(choices, space, lambda _, time: time + 1) for _ in range(100)]
    require_agreement(programs, threads=64)


def test_the_log_does_not_grow_with_the_number_of_accesses(monkeypatch):
    monkeypatch.setattr(history, "LOG_BYTES", 1 << 16)
    module = compiled("""KERNEL k(volatile int* A, int n) {
        __shared__ volatile int S[64];
        int t = threadIdx.x;
        for (int i = 0; i < n; i++) {
            S[t] = A[t] + A[64]; __syncthreads(); A[t] = S[63 - t]; __syncthreads(); } }""")

    def peak(trips):
        run = {"A": np.ones(65, np.int32), "n": np.int32(trips)}
        tracemalloc.start()
        assert results(Emulator(), module, run, threads=64) == [[trips + 1] * 64 + [1]]
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(400) < 1.5 * peak(50)
