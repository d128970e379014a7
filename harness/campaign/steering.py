"""Shift effort away from the constructs that keep hitting known bugs, so that rarer bugs surface."""

from collections import Counter
from collections.abc import Iterable, Mapping

from tilefuzz.harness.campaign.failures import Finding

# A construct is drawn less if more than this share of its cases hit known bugs, and the more, the less.
TOLERATED = 0.05
LEAST_HITS = 5
# Nothing is ever turned off, since a second bug may hide behind a known one.
LEAST_KEPT = 0.2


def steering(findings: Iterable[Finding], cases_with: Mapping[str, int]) -> dict[str, float]:
    """Give each construct to avoid the share of its cases to keep."""
    hits = Counter[str]()
    for finding in findings:
        drawn = sorted(finding.constructs & cases_with.keys())
        if finding.is_open and finding.reduced and drawn:
            # Avoiding the rarest of its constructs is enough, and costs the least.
            hits[min(drawn, key=cases_with.__getitem__)] += finding.count
    shares = {name: TOLERATED * cases_with[name] / n for name, n in hits.items() if n >= LEAST_HITS}
    return {name: round(max(share, LEAST_KEPT), 2) for name, share in sorted(shares.items()) if share < 1}


def spelling_steering(failures_with: Mapping[str, int], cases_with: Mapping[str, int]) -> dict[str, float]:
    """For each value of an option that fails far more often than another does, give the share to keep."""
    rates = {name: failures_with.get(name, 0) / cases for name, cases in cases_with.items() if "=" in name}
    shares = {}
    for name, rate in sorted(rates.items()):
        least = min(
            other for other_name, other in rates.items() if other_name.split("=")[0] == name.split("=")[0]
        )
        if failures_with.get(name, 0) >= LEAST_HITS and rate > max(TOLERATED, 2 * least):
            shares[name] = round(max(max(TOLERATED, least) / rate, LEAST_KEPT), 2)
    return shares
