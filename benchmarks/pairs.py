"""Whether a second planted fault is news to a folder that knows another fault in the same pass."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import permutations
from pathlib import Path

from benchmarks.running import Saved, fuzz_in, print_table
from tilefuzz import Checker, Settings, Verdict, print_case, read_case
from tilefuzz.compiler.faults.catalog import FAULTS
from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.campaign.explore import explore
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.harness.checking.worker import WorkerLostError
from tilefuzz.ir.case import KnownFailure

PAIRS = [(a, b) for a, b in permutations(FAULTS, 2) if set(FAULTS[a].stages) & set(FAULTS[b].stages)]
FINDINGS = tuple(verdict for verdict in Verdict if verdict.is_finding)


def case_of(fault: str) -> Path:
    return next(BUILT_IN.rglob(f"{fault}.tile"))


@cache
def failing(faults: tuple[str, ...], family: str, seed: int, steering: str, cases: int) -> set[int]:
    """Give the numbers of the failing cases, with no campaign around them. `steering` is JSON."""
    draw, found = Draw(seed, (family,), json.loads(steering)), set()
    with Checker(Settings(plants=faults)) as checker:
        for index in range(cases):
            try:
                outcome = checker.worker.call(checker.timeout, explore, draw, [index])[0].outcome
            except WorkerLostError as lost:
                outcome = lost.outcome
            found.update([index] * outcome.verdict.is_finding)
    return found


def second_night(
    scratch: Path, first: str, second: str, with_corpus: bool, seed: int, cases: int
) -> dict[str, int]:
    """The first night has seed 1, and is run once for all the second nights."""
    family, root = case_of(first).parent.name, scratch / f"{first}-{with_corpus}"
    args = ["--family", family, "--cases", cases, "--jobs", 1, "--plant", first]
    args += ["--corpus", root / "known.tile"] * with_corpus
    if not root.exists():
        root.mkdir()
        known = replace(read_case(case_of(first)), known=(KnownFailure("builtin", FINDINGS),))
        (root / "known.tile").write_text(print_case(known), encoding="utf-8")
        fuzz_in(root / "first", *args, "--seed", 1)
    shutil.rmtree(root / "second", ignore_errors=True)
    summary = fuzz_in(
        shutil.copytree(root / "first", root / "second"), *args, "--seed", seed, "--plant", second
    )
    stream = family, seed, json.dumps(summary["steering"]), cases
    further = failing(tuple(sorted([first, second])), *stream) - failing((first,), *stream)
    return {"further": len(further), "news": summary["fails_run"]}


def rows(scratch: Path, saved: Saved, seeds: list[int], cases: int) -> Iterator[list[object]]:
    for seed in seeds:
        for with_corpus in (False, True):
            nights = {
                pair: saved.get(
                    f"{pair} {with_corpus} {seed} {cases}",
                    second_night,
                    scratch,
                    *pair,
                    with_corpus,
                    seed,
                    cases,
                )
                for pair in PAIRS
            }
            due = {pair: night["news"] for pair, night in nights.items() if night["further"]}
            missed = [f"`{second}` after `{first}`" for (first, second), news in due.items() if not news]
            yield [seed, with_corpus, len(PAIRS), len(due), sum(due.values()), ", ".join(missed)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=128, help="for each night")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2], help="of the second night")
    parser.add_argument("--save", type=Path, help="a file for the results so far; a used one goes on")
    args = parser.parse_args()
    header = ["Seed", "With --corpus", "Pairs", "Make a further case fail", "Of those, news", "Missed"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, rows(Path(scratch), Saved(args.save), args.seeds, args.cases))
