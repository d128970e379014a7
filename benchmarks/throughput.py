"""What a passing case costs on each target, beside what the compiler needs for itself, and beside Csmith.

Name each target, with its Python if that is another: `builtin tvm=build/venv/bin/python`.
"""

import argparse
import resource
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import psutil

from benchmarks.running import TILEFUZZ, Saved, print_table
from tilefuzz import Settings, Verdict, expect
from tilefuzz.compiler.cuda.program import prelude
from tilefuzz.devices import gpu, gpu_driver
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.campaign.explore import explore
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.harness.checking.judge import judge, with_options
from tilefuzz.harness.checking.worker import Worker
from tilefuzz.targets.builtin import BuiltinTarget, compilation_of
from tilefuzz.targets.registry import target_class
from tilefuzz.targets.target import Target

SEED = 1
BATCH_SECONDS = 1800
# About half a minute's worth of each.
CASES = {"builtin": 640, "tvm": 192, "tilelang": 64, "triton": 256, "triton-linalg": 96, "flydsl": 192}
STAGES = ("Generate", "Interpret the case", "Compiler", "Adapter and device", "Interpret the last stage")
CSMITH_PROGRAMS = 20
# Some of Csmith's programs never end.
CSMITH_RUN_SECONDS = 1
SOURCE_MODULES = 32


def timed(target: Target, draw: Draw, indices: Sequence[int]) -> dict[str, float]:
    """The CPU time of each stage of one batch. It runs in a worker."""

    def clocks() -> tuple[float, float, float]:
        # The built-in compiler is our own code, so NVRTC is what it cannot do without.
        floor = target.nvrtc.cpu_seconds if isinstance(target, BuiltinTarget) else target.compiler_cpu_seconds
        return time.process_time() + target.child_cpu_seconds, target.compiler_cpu_seconds, floor

    began, compiler, floor = clocks()
    cases = [with_options(draw.case(index, type(target))[1], target.settings) for index in indices]
    drawn = clocks()[0]
    answers = list(map(expect, cases))
    interpreted = clocks()[0]
    results = target.run(cases, skip_refused=True)
    ran = clocks()[0]
    passed = sum(outcome.verdict is Verdict.PASS for outcome in map(judge, answers, results))
    ended, compiler_after, floor_after = clocks()
    compiling = compiler_after - compiler
    seconds = (drawn - began, interpreted - drawn, compiling, ran - interpreted - compiling, ended - ran)
    return dict(zip(STAGES, seconds, strict=True)) | {"floor": floor_after - floor, "passed": passed}


def load_lazy_modules(_: Target) -> None:
    """It runs in a worker, which so also loads this module."""
    import_module("ml_dtypes")


def batches(indices: Sequence[int], size: int) -> list[Sequence[int]]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


@contextmanager
def started(settings: Settings, jobs: int) -> Iterator[list[Worker]]:
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(settings))) for _ in range(jobs)]
        for worker in workers:
            worker.call(BATCH_SECONDS, load_lazy_modules)
        yield workers


def run_all(settings: Settings, draw: Draw, work: Sequence[Sequence[int]], jobs: int) -> dict[str, float]:
    """In fresh processes, so that no cache knows the cases. Starting them is not counted."""
    idle, megabytes = SimpleQueue[Worker](), [0.0]

    def run(indices: Sequence[int]) -> dict[str, float]:
        worker = idle.get()
        seconds = worker.call(BATCH_SECONDS, timed, draw, indices)
        idle.put(worker)
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                megabytes.append(process.memory_info().rss / 2**20)
        return seconds

    with started(settings, jobs) as workers, ThreadPoolExecutor(jobs) as threads:
        for worker in workers:
            idle.put(worker)
        began = time.monotonic()
        totals = sum(map(Counter, threads.map(run, work)), Counter[str]())
        return dict(totals) | {"wall": time.monotonic() - began, "megabytes": max(megabytes)}


def passing_indices(settings: Settings, draw: Draw, cases: int) -> list[int]:
    with started(settings, 1) as (worker,):
        drawn = batches(range(cases), worker.target_class.batch_size)
        records = [record for batch in drawn for record in worker.call(BATCH_SECONDS, explore, draw, batch)]
    return [record.index for record in records if record.outcome.verdict is Verdict.PASS]


def measure(settings: Settings, families: Sequence[str]) -> dict[str, Any]:
    target = target_class(settings.target)
    draw = Draw(SEED, chosen_families(families, target))
    with started(settings, 1) as (worker,):
        identity = str(worker.start())
    passing = passing_indices(settings, draw, CASES.get(target.name, 128))
    one, two = (run_all(settings, draw, batches(passing, target.batch_size), jobs) for jobs in (1, 2))
    return one | {"identity": identity, "scaling": one["wall"] / two["wall"]}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def csmith_rate() -> float:
    """Programs per CPU-second on which gcc at -O0 is compared with -O2."""
    began, compared = children_seconds(), 0
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        for seed in range(1, CSMITH_PROGRAMS + 1):
            run(["csmith", "--seed", str(seed), "--output", "program.c"])
            with suppress(subprocess.TimeoutExpired):
                for level in ("-O0", "-O2"):
                    run(["gcc", level, "-w", "-I/usr/include/csmith", "program.c", "-o", "program"])
                    run(["./program"], timeout=CSMITH_RUN_SECONDS)
                compared += 1
    return compared / (children_seconds() - began)


def load_one_by_one(sources: Sequence[str]) -> float:
    """Kernels per second. It runs in a GPU worker, and needs nvcc."""
    from pycuda.compiler import SourceModule

    gpu_driver.connect(0)
    began = time.monotonic()
    for source in sources:
        SourceModule(source, options=["-w"], no_extern_c=True, cache_dir=False)
    return len(sources) / (time.monotonic() - began)


def source_module_rate() -> float:
    """The most that a fuzzer with one `SourceModule` per kernel could check, since none is even launched."""
    draw, worker = Draw(SEED, chosen_families((), BuiltinTarget)), gpu.Worker()
    cases = (draw.case(index, BuiltinTarget)[1] for index in range(SOURCE_MODULES))
    sources = [
        f"{prelude()}\n{compilation_of(case, skip_refused=True).finish('kernel').text}" for case in cases
    ]
    try:
        return worker.call(load_one_by_one, sources, seconds=BATCH_SECONDS)
    finally:
        worker.stop()


def quickest(*args: object) -> float:
    def seconds() -> float:
        began = time.monotonic()
        subprocess.run([*TILEFUZZ, *map(str, args)], check=True, capture_output=True)
        return time.monotonic() - began

    return min(seconds() for _ in range(3))


def row(found: dict[str, Any]) -> list[object]:
    total = sum(found[stage] for stage in STAGES)
    return [
        found["identity"],
        found["passed"],
        f"{found['passed'] / total:.1f}",
        f"{total / found['floor']:.2f}",
        *(f"{found[stage] / total:.0%}" for stage in STAGES),
        f"{found['megabytes']:.0f}",
        f"{found['scaling']:.2f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["builtin"], metavar="TARGET[=PYTHON]")
    parser.add_argument("--device", default="emulator", choices=["emulator", "gpu"])
    parser.add_argument("--family", action="append", default=[], help="by default, all")
    parser.add_argument("--tool", help="for triton-linalg")
    parser.add_argument("--save", type=Path, help="a file for the results so far; a used one goes on")
    args = parser.parse_args()
    saved, rows = Saved(args.save), []
    for name, _, python in (word.partition("=") for word in args.targets):
        options = {"tool": args.tool} if args.tool and name == "triton-linalg" else {}
        settings = Settings(name, python or None, args.device, options=options)
        rows.append(row(saved.get(f"{name} {args.device}", measure, settings, args.family)))
    print_table(["Target", "Cases", "Per CPU-s", "Over the compiler's", *STAGES, "MB", "Two jobs"], rows)
    if builtin := saved.results.get("builtin gpu"):
        alone = saved.get("source modules", source_module_rate)
        print(f"Cases per second: {builtin['passed'] / builtin['wall']:.1f} on one job.")
        print(f"With one SourceModule per kernel: at most {alone:.1f}.")
    if shutil.which("csmith"):
        print(f"Csmith with gcc: {saved.get('csmith', csmith_rate):.2f} programs per CPU-second.")
    example = BUILT_IN / "wraparound" / "repeated-wrap.tile"
    print(f"`--help` takes {quickest('--help'):.2f} s, and one `check` {quickest('check', example):.1f} s.")
