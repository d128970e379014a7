"""What the fuzzer misses: make small mechanical mistakes in a compiler, and fuzz each.

The mutations are split in two halves by their names. Tune on one, and report on the other. Any further
arguments go to `tilefuzz fuzz`.
"""

import argparse
import json
import math
import random
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.mutations import subjects
from benchmarks.mutations.mistakes import Mutation
from benchmarks.mutations.subjects import Subject
from benchmarks.running import TILEFUZZ, Saved, print_table

HALVES = ("tune", "report")
SURVIVED, HARMLESS = "survived", "harmless"


def sample(subject: Subject, half: str, seed: int) -> Iterator[Mutation]:
    def shuffled(part: Sequence[Mutation]) -> list[Mutation]:
        own = [each for each in part if random.Random(each.name).choice(HALVES) == half]
        return sorted(own, key=lambda each: random.Random(f"{seed} {each.name}").random())

    return filter(None, chain.from_iterable(zip_longest(*map(shuffled, subject.parts.values()))))


def fuzzed(mutation: Mutation, subject: Subject, options: Sequence[str]) -> dict[str, Any]:
    """Give the first confirmed finding of a campaign on the changed copy, or else why there is none."""
    file = subject.tree / mutation.path
    old = file.read_bytes()
    file.write_bytes(mutation.text(old))
    # After the warm cases, each mutation meets others, so that no lucky seed counts many times.
    seed = random.Random(mutation.name).randrange(10**6)
    own = [f"--seed={seed}", f"--cpu-time={subject.cpu_seconds}", "--jobs=1", "--first", "--json"]
    began = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as summary:
            command = [*TILEFUZZ, "fuzz", f"--out={out}", *own, *subject.options, *options]
            with subprocess.Popen(
                command, cwd=subject.tree, stdout=summary, stderr=subprocess.PIPE
            ) as campaign:
                # There is no need to wait for the reduction.
                while campaign.poll() is None and not has_alarm(Path(out)):
                    time.sleep(0.2)
                campaign.send_signal(signal.SIGTERM)
                errors = campaign.communicate()[1].decode()
            summary.seek(0)
            result = result_of(summary.read(), errors, time.monotonic() - began)
            is_late = result.get("seconds", 0) > subject.cpu_seconds
            return {"verdict": "caught too late", "late": result} if is_late else result
    finally:
        file.write_bytes(old)


def has_alarm(out: Path) -> bool:
    return any(json.loads(file.read_bytes())["fails_run"] for file in out.glob("findings/*/finding.json"))


def result_of(summary: bytes, errors: str, wall_seconds: float) -> dict[str, Any]:
    if not summary:
        is_caught = "baseline cannot" not in errors and (
            "trivial case" in errors or "does not work" in errors
        )
        return (
            {"verdict": "fails at the start", "seconds": wall_seconds}
            if is_caught
            else {"verdict": "broke", "message": errors}
        )
    figures = json.loads(summary)
    facts = {"cases": figures["cases"], "differing": figures["comparison"]["differing"]}
    if alarms := [finding for finding in figures["findings"] if finding["fails_run"]]:
        first = min(alarms, key=lambda finding: finding["found_after_cpu_seconds"])
        return (
            facts
            | {key: first[key] for key in ("verdict", "family", "message")}
            | {"seconds": figures["cpu_seconds"]}
        )
    return facts | {"verdict": SURVIVED}


def print_figures(results: Sequence[dict[str, Any]]) -> None:
    print_table(["Result", "Mutations"], Counter(result["verdict"] for result in results).most_common())
    seconds = [result.get("seconds", math.inf) for result in results if result["verdict"] != HARMLESS]
    if caught := list(filter(math.isfinite, seconds)):
        print(f"{len(caught)} of {len(seconds)} harmful ones are caught, in at most {max(caught):.0f} CPU-s.")
        print(f"The median is {median(caught):.0f} over those, and {median(seconds):.0f} over all.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("target", metavar="builtin | tilelang=PYTHON")
    parser.add_argument("--half", choices=HALVES, default="tune")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1, help="chooses the mutations")
    parser.add_argument("--save", type=Path, help="a file for the results so far; a used one goes on")
    parser.add_argument("--harmless-too", action="store_true", help="also fuzz those listed as harmless")
    parser.add_argument("--list", action="store_true", help="only name the mutations")
    parser.add_argument("--caught-in", type=Path, help="only those that this file of results has as caught")
    parser.add_argument("--cpu-seconds", type=int, help="for each mutation")
    args, options = parser.parse_known_args()
    name, _, python = args.target.partition("=")
    harmless = tomllib.loads(Path(__file__).with_name(f"harmless_{name}.toml").read_text(encoding="utf-8"))
    saved, results = Saved(args.save, [args.cpu_seconds, *options]), []
    with tempfile.TemporaryDirectory() as tree:
        subject = subjects.tilelang(Path(tree), python) if python else subjects.builtin(Path(tree))
        subject = replace(subject, cpu_seconds=args.cpu_seconds or subject.cpu_seconds)
        chosen = list(islice(sample(subject, args.half, args.seed), args.count))
        if args.caught_in:
            earlier = json.loads(args.caught_in.read_bytes())
            chosen = [each for each in chosen if "seconds" in earlier.get(each.name, {})]
        print(f"{len(chosen)} of { ({part: len(own) for part, own in subject.parts.items()}) } mutations.")
        if not args.list:
            control = saved.get(
                "control", fuzzed, replace(chosen[0], stop=chosen[0].start, new=""), subject, options
            )
            if control["verdict"] != SURVIVED:
                sys.exit(f"The campaign fails with no mutation at all: {control}")
        for mutation in chosen:
            result = {"verdict": HARMLESS if mutation.name in harmless else "not run"}
            if not args.list and (args.harmless_too or mutation.name not in harmless):
                found = saved.get(mutation.name, fuzzed, mutation, subject, options)
                result = result if mutation.name in harmless and found["verdict"] == SURVIVED else found
            results.append(result)
            line = mutation.line((subject.tree / mutation.path).read_bytes())
            print(f"{result['verdict']}: {mutation.name} (line {line})", flush=True)
    print_figures(results)


if __name__ == "__main__":
    main()
