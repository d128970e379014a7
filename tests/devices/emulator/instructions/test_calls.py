"""`printf` and `assert`."""

import numpy as np

from tests.devices.emulator.asynchrony import run
from tilefuzz.devices.emulator.device import Emulator

OUT = {"Out": np.zeros(2, np.int32)}


def test_each_thread_prints_once_as_c_would():
    printed = []
    source = r"""KERNEL k(int* Out) { int t = threadIdx.x;
        printf("%d%% %5.2f %s %llx %03u %c\n", -t, t + 0.5f, t ? "one" : "zero", 1LL << 40, t, 'a' + t); }"""
    assert run(Emulator(output=printed.append), source, OUT, threads=2).fault is None
    assert "".join(printed) == "0%  0.50 zero 10000000000 000 a\n-1%  1.50 one 10000000000 001 b\n"


def test_a_failed_assertion_is_a_crash_with_its_condition_and_line():
    source = '#line 7 "sum.cu"\nKERNEL k(int* Out) { assert(threadIdx.x < 3); }'
    assert run(Emulator(), source, OUT, threads=3).fault is None
    found = run(Emulator(), source, OUT, threads=4).fault
    assert found.verdict == "crash"
    assert (
        found.message == "thread 3 of block 0 fails the device-side assertion `threadIdx.x < 3` at sum.cu:7"
    )
