"""A case, and what `build` needs to make a release of the compiler fail on it."""

from tilefuzz import Verdict, read_case
from tilefuzz.ir.outcomes import Fault

CASE = "def kernel(A: i32[4], B: i32[1]):  # my comment\n    A[0] = {}\n"


def giving(verdict, message="lanes are odd"):
    """The fault for every case but the trivial one with which a target starts."""
    return lambda case: Fault(Verdict(verdict), message) if case.kernel.buffers[1].size == 1 else None


def statuses(done):
    return [line["status"] for line in done.json]


def ranges(path):
    return [(known.versions, *known.verdicts) for known in read_case(path).known]
