"""How many findings one planted fault makes, and whether four at once each keep one of their own."""

import argparse
from collections.abc import Iterator
from typing import Any

from benchmarks.running import fuzz, print_table
from tilefuzz import Checker, Settings, parse
from tilefuzz.compiler.faults.catalog import FAULTS
from tilefuzz.harness.checking.corpus import BUILT_IN

NAMES = list(FAULTS)
# Neighbours share a pass, and so are the hardest to tell apart. The last set is spread out.
SETS_OF_FOUR = [NAMES[:4], NAMES[6:10], NAMES[4:6] + NAMES[10:], NAMES[::3]]


def campaign(faults: list[str], cases: int) -> list[dict[str, Any]]:
    """On the faults' own families, where each fails often."""
    families = {next(BUILT_IN.rglob(f"{fault}.tile")).parent.name for fault in faults}
    plants = [*(f"--plant={fault}" for fault in faults), *(f"--family={family}" for family in families)]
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
    parser.add_argument("--cases", type=int, default=200, help="for one fault; four get four times as many")
    cases = parser.parse_args().cases
    print_table(
        ["Planted together, each with the findings that it causes", "Findings"], joint_rows(4 * cases)
    )
    print_table(["Fault", "Failing cases", "Findings"], single_rows(cases))
