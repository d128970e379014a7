"""How many of 40 bug fixes of TileLang can be written as a case. `fixes.toml` has the sampling rule.

A case counts if it is valid, and the source that is written for it has the trigger of the bug. The writer
asks TileLang which names it has, so it needs a Python with 0.1.15 or later. The exit status is 1 if a case
does not count.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence

from benchmarks.fixes.sample import Fix, read_fixes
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


def report(python: str, checked_on: Sequence[str]) -> bool:
    """Print the counts, the cases and the misses, and tell whether every case counts."""
    fixes = read_fixes()
    print_table(["Kind", "Fixes"], Counter(fix.kind for fix in fixes).most_common())
    valid = [fix for fix in fixes if fix.is_on_valid_program]
    with checker_for(python) as checker:
        reasons = {fix.pull: why_missed(fix, checker) for fix in valid}
    written, missed = [fix for fix in valid if not reasons[fix.pull]], [f for f in valid if reasons[f.pull]]
    columns = [["Pull request", *(fix.pull for fix in written)], ["Case", *(fix.case for fix in written)]]
    header, *rows = zip(*columns, *(verdicts(written, each) for each in checked_on), strict=True)
    print_table(list(map(str, header)), rows)
    print_table(["Missed", "Bug", "Because"], ([fix.pull, fix.about, reasons[fix.pull]] for fix in missed))
    share = len(written) / len(valid)
    print(
        f"{len(valid)} of {len(fixes)} fixes are on valid programs. {len(written)} have a case: {share:.0%}."
    )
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
    args = parser.parse_args()
    sys.exit(not report(args.python, args.check))
