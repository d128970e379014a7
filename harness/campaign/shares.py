"""Notice that a run checks a much smaller share of its cases than the runs before it did."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from tilefuzz.harness.campaign.runs import Run

# A fall is sharp if it is at least this much of all cases, and too many standard errors for chance.
LEAST_FALL = 0.1
STANDARD_ERRORS = 4.5
CASES_COMPARED = 2000


def falls(run: Run, earlier: Sequence[Run], families: Iterable[str]) -> list[str]:
    """Give a sentence for the fall over all families, or else one for each family that has fallen."""
    # A baseline tells of each case that is no longer checked, and feedback changes the mix of cases.
    if run.is_gate or run.has_feedback:
        return []
    before, now = _counts(_yardstick(run, [old for old in earlier if not old.has_feedback])), _counts([run])
    common = [name for name in families if before[name, "cases"] and now[name, "cases"]]

    def fall(what: str, names: Sequence[str]) -> list[str]:
        (was, of), (has, cases) = (
            [sum(c[n, key] for n in names) for key in ("checked", "cases")] for c in (before, now)
        )
        sentence = f"Only {has} of {cases} {what} could be checked, against {was} of {of} before."
        return [sentence] if names and is_sharp(was, of, has, cases) else []

    return fall("cases", common) or [said for name in common for said in fall(f"{name} cases", [name])]


def is_sharp(checked_before: int, cases_before: int, checked: int, cases: int) -> bool:
    fall, pooled = (
        checked_before / cases_before - checked / cases,
        (checked_before + checked) / (cases_before + cases),
    )
    error = math.sqrt(pooled * (1 - pooled) * (1 / cases_before + 1 / cases))
    return fall >= max(LEAST_FALL, STANDARD_ERRORS * error)


def _yardstick(run: Run, earlier: Sequence[Run]) -> list[Run]:
    """Give the latest runs with the same settings, back to one that told of a fall. A killed run did not."""
    chosen: list[Run] = []
    for old in reversed(earlier):
        if old.state != "running" and old.conditions == run.conditions:
            chosen.append(old)
            if old.figures["checked_less"] or sum(each.figures["cases"] for each in chosen) >= CASES_COMPARED:
                break
    return chosen


def _counts(runs: Iterable[Run]) -> Counter[tuple[str, str]]:
    counts = Counter[tuple[str, str]]()
    for run in runs:
        for name, family in run.figures["families"].items():
            counts.update({(name, key): family[key] for key in ("cases", "checked")})
    return counts
