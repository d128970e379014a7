"""Look a failure up in the shipped corpus, without running anything."""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from tilefuzz.harness.campaign.constructs import casts_in, constructs, conversions, key_constructs
from tilefuzz.harness.checking.blame import RANGE
from tilefuzz.harness.checking.corpus import BUILT_IN, WORDED, case_files, known_failures, matches
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.ir.case import Case, KnownFailure
from tilefuzz.ir.expressions import Binary, Math
from tilefuzz.ir.parser import parse
from tilefuzz.ir.statements import Store
from tilefuzz.ir.walk import buffers_read, find


@dataclass(frozen=True)
class Precedent:
    """A shipped case that is known to fail as another does. That is a likeness, and no proof of one cause."""

    name: str
    mechanism: str
    link: str
    # Where upstream says that it is intended. Only a case that does just what the shipped one does gets it.
    intended: str

    def __str__(self) -> str:
        if self.intended:
            return f"Upstream regards this as intended, as in the shipped case {self.name}: {self.intended}"
        return f"It looks like the shipped case {self.name}. {self.mechanism} {self.link}".rstrip()


def precedent(case: Case, outcome: Outcome, identity: Identity) -> Precedent | None:
    """An error is told by its words. Any other failure has to have the shipped case's constructs too."""
    if not outcome.verdict.is_finding:
        return None
    own, fits = _traits(case), []
    for path, other in _shipped(identity.target, outcome.blame.rpartition(RANGE)[2]):
        for known in known_failures(other, identity):
            theirs = _traits(other)
            # The words leave out quoted names, such as that of a function which a back end lacks.
            is_worded = outcome.verdict in WORDED and known.message and _functions(other) <= _functions(case)
            if matches(known, case, outcome) and (is_worded or theirs == own or (theirs and theirs < own)):
                # Of several with the same words, one that has a report says the most.
                distance = bool(is_worded and not known.link), len(theirs ^ own)
                fits.append((distance, path, other, known))
    return _told(case, *min(fits, key=lambda fit: fit[:2])[1:]) if fits else None


def _told(case: Case, path: Path, other: Case, known: KnownFailure) -> Precedent:
    link = known.link or known.intended or other.origin
    intended = known.intended if _workings(case) == _workings(other) else ""
    return Precedent(path.stem, known.cause or other.doc_line, link, intended)


def _traits(case: Case) -> frozenset[str]:
    return key_constructs(constructs(case)) | conversions(case)


def _functions(case: Case) -> set[str]:
    return {call.function for call in find(case.kernel, Math)}


def _workings(case: Case) -> object:
    """Give all that a case does, short of its names, sizes and constants."""
    kernel = case.kernel
    is_in_place = any(store.buffer in buffers_read(store.value) for store in find(kernel, Store))
    return constructs(case), casts_in(case), {each.op for each in find(kernel, Binary)}, is_in_place


@cache
def _texts() -> dict[Path, str]:
    return {path: path.read_text(encoding="utf-8") for path in case_files([BUILT_IN])}


@lru_cache(maxsize=256)
def _shipped(target: str, blame: str) -> list[tuple[Path, Case]]:
    """Give the cases that may fail there. Parsing all would take longer than a check does."""
    words = (f'"target": "{target}"', blame)
    return [(path, parse(text)) for path, text in _texts().items() if all(each in text for each in words)]
