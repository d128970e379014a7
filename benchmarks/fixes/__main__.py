"""How many bug fixes of TileLang can be written as a case, in two samples of 40. `first.toml` has the rule.

A case counts if it is valid, and the source that is written for it has the trigger of the bug. The writer
asks TileLang which names it has, so it needs a Python with 0.1.15 or later. The exit status is 1 if a case
does not count.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Mapping, Sequence

from benchmarks.fixes.sample import SAMPLES, Fix, read_fixes
from benchmarks.running import print_table
from tilefuzz import CaseError, Checker, Settings, expect


def checker_for(python: str) -> Checker:
    return Checker(Settings("tilelang", python, "emulator"))


def why_missed(fix: Fix, checker: Checker) -> str:
    """Say why a fix has no case that counts, or give the empty string."""
    if not fix.case:
        return fix.miss
    try:
        case = fix.read()
        expect(case)
        lacking = fix.lacking_in(checker.source(case))
    except CaseError as error:
        return f"Its case is invalid: {error}"
    return f"The source of its case lacks `{lacking[0]}`." if lacking else ""


def verdicts(fixes: Sequence[Fix], python: str) -> list[str]:
    """Give TileLang's version, and then the verdict of each fix's case."""
    with checker_for(python) as checker:
        return [checker.identity.version, *(_verdict(fix, checker) for fix in fixes)]


def _verdict(fix: Fix, checker: Checker) -> str:
    case = fix.read()
    # An older version gets the plain spelling of some options, and so its verdict would say nothing.
    if fix.lacking_in(checker.source(case)):
        return "not written for it"
    return checker.check(case).verdict.value


def shares(
    samples: Mapping[str, Sequence[Fix]], written: Sequence[Fix]
) -> list[tuple[str, int, int, int, str]]:
    """Give a row of counts for each sample, and one for all of them if there are several."""
    pooled = {"pooled": [fix for fixes in samples.values() for fix in fixes]} if len(samples) > 1 else {}
    rows = []
    for name, fixes in {**samples, **pooled}.items():
        valid, cases = sum(fix.is_on_valid_program for fix in fixes), sum(fix in written for fix in fixes)
        rows.append((name, len(fixes), valid, cases, f"{cases / valid:.0%}"))
    return rows


def report(samples: Mapping[str, Sequence[Fix]], python: str, checked_on: Sequence[str]) -> bool:
    """Print the kinds, the cases, the misses and the shares, and tell whether every case counts."""
    fixes = [fix for sample in samples.values() for fix in sample]
    sample_of = {fix.pull: name for name, sample in samples.items() for fix in sample}
    counts = [Counter(fix.kind for fix in sample) for sample in samples.values()]
    kinds = (kind for kind, _ in Counter(fix.kind for fix in fixes).most_common())
    print_table(["Kind", *samples], ([kind, *(count[kind] for count in counts)] for kind in kinds))
    valid = [fix for fix in fixes if fix.is_on_valid_program]
    with checker_for(python) as checker:
        reasons = {fix.pull: why_missed(fix, checker) for fix in valid}
    written, missed = [fix for fix in valid if not reasons[fix.pull]], [f for f in valid if reasons[f.pull]]
    named = [("Sample", "Pull request", "Case"), *((sample_of[f.pull], f.pull, f.case) for f in written)]
    columns = (verdicts(written, each) for each in checked_on)
    header, *rows = ([*names, *seen] for names, *seen in zip(named, *columns, strict=True))
    print_table(list(map(str, header)), rows)
    print_table(
        ["Sample", "Missed", "Bug", "Because"],
        ([sample_of[fix.pull], fix.pull, fix.about, reasons[fix.pull]] for fix in missed),
    )
    print_table(["Sample", "Fixes", "On valid programs", "With a case", "Share"], shares(samples, written))
    return not any(fix.case for fix in missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", default=sys.executable, help="the Python that has TileLang")
    parser.add_argument(
        "--check",
        action="append",
        default=[],
        metavar="PYTHON",
        help="check the cases on this one's TileLang",
    )
    parser.add_argument("--sample", choices=SAMPLES, help="take only this one")
    args = parser.parse_args()
    chosen = {name: read_fixes(name) for name in SAMPLES if args.sample in (None, name)}
    sys.exit(not report(chosen, args.python, args.check))
