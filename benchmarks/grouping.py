"""How many findings one planted fault makes, and whether four at once each keep one of their own."""

import argparse
from collections.abc import Iterator
from typing import Any

from benchmarks.running import fuzz, print_table
from tilefuzz import Checker, Settings, parse
from tilefuzz.compiler.faults.catalog import FAULTS

NAMES = list(FAULTS)
# Every third fault, so that some in each set share a pass.
SETS_OF_FOUR = [NAMES[start::3] for start in range(3)]


def campaign(faults: list[str], cases: int) -> list[dict[str, Any]]:
    plants = [f"--plant={fault}" for fault in faults]
    findings: list[dict[str, Any]] = fuzz(*plants, "--seed", 1, "--cases", cases, "--jobs", 1)["findings"]
    return findings


def single_rows(cases: int) -> Iterator[list[object]]:
    for fault in FAULTS:
        findings = campaign([fault], cases)
        yield [f"`{fault}`", sum(finding["count"] for finding in findings), len(findings)]


def joint_rows(cases: int) -> Iterator[list[object]]:
    for faults in SETS_OF_FOUR:
        findings = campaign(faults, cases)
        yield [", ".join(f"`{fault}` {caused_by(fault, findings)}" for fault in faults), len(findings)]


def caused_by(fault: str, findings: list[dict[str, Any]]) -> int:
    """How many of the reduced cases fail with this fault alone."""
    with Checker(Settings(plants=(fault,))) as checker:
        return sum(checker.check(parse(finding["text"])).verdict.is_finding for finding in findings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=500)
    cases = parser.parse_args().cases
    print_table(["Fault", "Failing cases", "Findings"], single_rows(cases))
    print_table(["Planted together, each with the findings that it causes", "Findings"], joint_rows(cases))
