"""Drop or weaken one wait, fence or barrier in PTX that passes, and count the mutants that are reported.

The launches come from folders that `benchmarks.suites --dump` has filled. They are pickles, so give it only
your own. The draw takes the kinds of change in turn, then a kernel, then an instruction that is executed.
A mutant that survives counts as missed, unless `harmless_hazards.toml` says why the ISA allows it.
"""

import argparse
import pickle
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle
from math import prod
from pathlib import Path
from typing import NamedTuple

from benchmarks.running import print_table
from benchmarks.suites.sampling import lot
from tilefuzz.devices.device import Job, Module
from tilefuzz.devices.emulator.device import Emulator

HARMLESS = Path(__file__).with_name("harmless_hazards.toml")
# Larger launches only take longer.
MOST_THREADS, MOST_BYTES = 1 << 13, 1 << 22
BARRIER = r"\bbar(?:rier)?(?:\.cta)?\.sync[^;]*;"
GROUP_WAIT = r"(\b(?:{})\.wait_group[\w.]*\s+)(\w+)\s*;"
COPY_WAIT, BULK_WAIT, PRODUCT_WAIT = map(GROUP_WAIT.format, (r"cp\.async", r"cp\.async\.bulk", "wgmma"))
NOTHING = "nanosleep.u32 0;"


def one_more_pending(wait: re.Match[str]) -> str:
    return f"{wait[1]}{int(wait[2], 0) + 1};"


# For each kind of change, the instruction and what it becomes.
CHANGES: dict[str, tuple[str, str | Callable[[re.Match[str]], str]]] = {
    "barrier dropped": (BARRIER, NOTHING),
    "barrier only for the warp": (BARRIER, "bar.warp.sync -1;"),
    "warp barrier dropped": (r"\bbar\.warp\.sync[^;]*;", NOTHING),
    "cp.async wait dropped": (rf"{COPY_WAIT}|\bcp\.async\.wait_all\s*;", NOTHING),
    "cp.async wait for one group less": (COPY_WAIT, one_more_pending),
    "bulk wait dropped": (BULK_WAIT, NOTHING),
    "bulk wait for one group less": (BULK_WAIT, one_more_pending),
    "wgmma wait dropped": (PRODUCT_WAIT, NOTHING),
    "wgmma wait for one group less": (PRODUCT_WAIT, one_more_pending),
    "mbarrier wait dropped": (r"\bmbarrier\.(?:try|test)_wait\S*\s+([^,]+),[^;]*;", r"mov.pred \1, 1;"),
    "wgmma fence dropped": (r"\bwgmma\.fence[^;]*;", NOTHING),
    "proxy fence dropped": (r"\bfence\.proxy[^;]*;", NOTHING),
    "other fence dropped": (r"\b(?:fence\.(?!proxy)|membar\.)[^;]*;", NOTHING),
}


class Mutant(NamedTuple):
    name: str
    kind: str
    launch: Path
    ptx: str


@cache
def ptx_of(launch: Path) -> str:
    return launch.with_suffix(".ptx").read_text(encoding="utf-8")


def name_of(launch: Path) -> str:
    return "/".join(launch.with_suffix("").parts[-3:])


def line_of(place: re.Match[str]) -> int:
    return place.string.count("\n", 0, place.start()) + 1


def job_of(launch: Path) -> Job:
    return pickle.loads(launch.read_bytes())


def verdict_of(ptx: str, launch: Path) -> str:
    ((seen,),) = Emulator().run(Module(ptx), [job_of(launch)])
    return seen.fault.verdict if seen.fault else "pass"


@cache
def original_verdict(launch: Path) -> str:
    (step,) = job_of(launch).launches
    return "large" if prod(step.grid + step.block) > MOST_THREADS else verdict_of(ptx_of(launch), launch)


def mutants_of(kind: str, launches: list[Path], seed: int) -> Iterator[Mutant]:
    """Give at most one mutant of this kind for each kernel. A further kernel leaves the others' alone."""
    pattern, change = CHANGES[kind]
    for launch in sorted(launches, key=lambda launch: lot(seed, kind, name_of(launch))):
        ptx = ptx_of(launch)
        places = [m for m in re.finditer(pattern, ptx) if "//" not in ptx[: m.start()].rpartition("\n")[2]]
        if not places or original_verdict(launch) != "pass":
            continue
        for place in sorted(places, key=lambda place: lot(seed, kind, f"{name_of(launch)} {line_of(place)}")):
            before, after = ptx[: place.start()], ptx[place.end() :]
            if verdict_of(f"{before}trap;{after}", launch) == "crash":
                new = place.expand(change) if isinstance(change, str) else change(place)
                yield Mutant(
                    f"{name_of(launch)}:{line_of(place)}: {kind}", kind, launch, before + new + after
                )
                break


def draw(launches: list[Path], count: int, seed: int) -> Iterator[Mutant]:
    sources = {kind: mutants_of(kind, launches, seed) for kind in CHANGES}
    for kind in cycle(CHANGES):
        if not count or not sources:
            return
        if kind in sources and (mutant := next(sources[kind], None)):
            count -= 1
            yield mutant
        else:
            sources.pop(kind, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    found = [ptx.with_suffix(".job") for folder in args.dumps for ptx in sorted(folder.rglob("*.ptx"))]
    found = [path for path in found if path.stat().st_size <= MOST_BYTES]
    launches = list({ptx_of(path): path for path in reversed(found)}.values())
    harmless, fates = tomllib.loads(HARMLESS.read_text(encoding="utf-8")), Counter[tuple[str, str]]()
    for mutant in draw(launches, args.count, args.seed):
        verdict = verdict_of(mutant.ptx, mutant.launch)
        if verdict in ("pass", "unsupported"):
            verdict = "harmless" if mutant.name in harmless else "missed"
        if verdict == "missed":
            print(f"Missed: {mutant.name}", flush=True)
        fates[mutant.kind, verdict] += 1
        fates["All", verdict] += 1
    columns = sorted(
        {verdict for _, verdict in fates}, key=lambda name: (name in ("harmless", "missed"), name)
    )
    print_table(
        ["Change", *columns], ([kind, *(fates[kind, c] for c in columns)] for kind in [*CHANGES, "All"])
    )


if __name__ == "__main__":
    main()
