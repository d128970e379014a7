"""Time six Triton kernels under `tilefuzz run` and under `TRITON_INTERPRET=1`, and check their results.

Times are CPU seconds of all processes. A kernel's first launch includes what each side does once for it, such
as decoding its PTX, but not Triton's compiling. The memory is that of a product in processes of its own.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean, median

import psutil

from benchmarks.running import TILEFUZZ, print_table
from tilefuzz.targets.outside.process import ONE_THREAD

KERNELS = Path(__file__).with_name("runner") / "kernels.py"
# A small and a large size of each.
SIZES = {
    "vector_sum": ((1 << 14,), (1 << 22,)),
    "softmax": ((64, 256), (4096, 1024)),
    "layer_norm": ((64, 256), (4096, 1024)),
    "scan": ((64, 256), (4096, 1024)),
    "matrix_product": ((128, 128, 128), (1024, 1024, 1024)),
    "attention": ((2, 128, 64), (8, 1024, 64)),
}


class Program:
    def __init__(self, process: psutil.Popen) -> None:
        self._process = process

    def _processes(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def _cpu_seconds(self) -> float:
        """Linux numbers the clock of a process so, and it is far finer than the ticks that psutil reads."""
        return sum(
            time.clock_gettime(~each.pid << 3 | 2) + sum(each.cpu_times()[2:4]) for each in self._processes()
        )

    def step(self, *words: object) -> float:
        start = self._cpu_seconds()
        print(*words, file=self._process.stdin, flush=True)
        if self._process.stdout.readline() != "done\n":
            sys.exit(f"the step {words} failed")
        return self._cpu_seconds() - start

    def launches(self, count: int) -> list[float]:
        seconds = []
        for _ in range(count):
            seconds.append(self.step("launch"))
            self.step("check")
        return seconds

    def peak_megabytes(self) -> list[int]:
        statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in self._processes())
        return [int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024 for status in statuses]


@contextmanager
def started(command: list[str], **variables: str) -> Iterator[Program]:
    with tempfile.TemporaryDirectory() as cache:
        variables |= ONE_THREAD | {"TRITON_CACHE_DIR": cache, "TRITON_DEFAULT_FP_FUSION": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with psutil.Popen([*command, KERNELS], env=os.environ | variables, **pipes) as process:
            program = Program(process)
            # What is done once for a process is no kernel's cost.
            program.step("prepare", "vector_sum", 7)
            program.launches(1)
            yield program


def compare(run: list[str], args: argparse.Namespace) -> None:
    firsts, laters = [], []

    def row(name: str, size: tuple[int, ...], ours: Program, theirs: Program) -> list[str]:
        for program in (ours, theirs):
            program.step("prepare", name, *size)
        compiling = ours.step("compile")
        (first, *later), (their_first, *their_later) = (
            each.launches(1 + args.repeats) for each in (ours, theirs)
        )
        firsts.append(their_first / first)
        laters.append(median(their_later) / median(later))
        times = (compiling, first, their_first, firsts[-1], median(later), median(their_later), laters[-1])
        return [name.replace("_", " "), " x ".join(map(str, size)), *(f"{each:.3g}" for each in times)]

    with started(run) as ours, started([args.python], TRITON_INTERPRET="1") as theirs:
        header = ["Kernel", "Size", "Compiling", "First launch", "Interpreter", "Speed-up"]
        rows = (row(name, size, ours, theirs) for name in args.kernel or SIZES for size in SIZES[name])
        print_table([*header, "Later launches", "Interpreter", "Speed-up"], rows)
    print(f"Geometric mean speed-up: {geometric_mean(firsts):.2f} first, {geometric_mean(laters):.2f} later")


def measure_memory(run: list[str]) -> None:
    with started(run) as program:
        program.step("prepare", "matrix_product", 1024, 1024, 1024)
        program.launches(1)
        peaks = program.peak_megabytes()
    print(f"Peak memory of a 1024 x 1024 x 1024 product: {sum(peaks)} MiB, by process {peaks}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="with Triton and torch")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--repeats", type=int, default=3, help="launches after the first")
    parser.add_argument("--kernel", action="append", choices=SIZES, help="all by default; repeatable")
    args = parser.parse_args()
    run = [*TILEFUZZ, "run", "--python", args.python, "--arch", args.arch]
    compare(run, args)
    if "matrix_product" in (args.kernel or SIZES):
        measure_memory(run)
