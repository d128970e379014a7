"""Hold cases to their recorded expectations, and add cases to a corpus."""

import ast
from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from packaging.specifiers import SpecifierSet

import tilefuzz.corpus
from tilefuzz.harness.checker import Checker
from tilefuzz.harness.judge import Outcome
from tilefuzz.harness.worker import Identity
from tilefuzz.ir.case import Case, KnownFailure
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case

BUILT_IN = Path(tilefuzz.corpus.__file__).resolve().parent


class Status(StrEnum):
    OK = "ok"
    KNOWN = "known"
    FIXED = "fixed"
    SKIPPED = "skipped"
    REGRESSION = "regression"
    ERROR = "error"


def case_files(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (sorted(path.rglob("*.tile")) if path.is_dir() else [path])]


def fails_run(target: str, outcome: Outcome) -> bool:
    """No outside compiler promises a tight cache, so there a loose one is shown and no more."""
    is_only_shown = outcome.verdict is Verdict.OVER_ALLOCATION and target != "builtin"
    return outcome.verdict.is_finding and not is_only_shown


def known_failures(case: Case, identity: Identity) -> list[KnownFailure]:
    return [
        known
        for known in case.known
        if known.target == identity.target
        and (not known.versions or SpecifierSet(known.versions).contains(identity.version, prereleases=True))
    ]


def replayed(checker: Checker, case: Case) -> Outcome:
    outcome = checker.check(case)
    if any(Verdict.CRASH in known.verdicts for known in known_failures(case, checker.identity)):
        return checker.provoke_crash(case, outcome)
    return outcome


def status_of(case: Case, identity: Identity, outcome: Outcome) -> Status:
    expected = known_failures(case, identity)
    if any(outcome.verdict in known.verdicts and known.blame in ("", outcome.blame) for known in expected):
        return Status.KNOWN
    if fails_run(identity.target, outcome):
        return Status.REGRESSION
    if outcome.verdict is Verdict.HARNESS_ERROR:
        return Status.ERROR
    # Refusing a step that it used to get wrong is how a compiler often fixes it.
    if expected and outcome.verdict is not Verdict.UNSUPPORTED:
        return Status.FIXED
    return Status.OK if outcome.verdict.is_checked else Status.SKIPPED


def expectation(case: Case, identity: Identity) -> str:
    ways = [
        " or ".join(known.verdicts)
        + (f" in {known.blame}" if known.blame else "")
        + f" {known.link}".rstrip()
        for known in known_failures(case, identity)
    ]
    return "; ".join(ways) or "pass"


def with_known(case: Case, new: KnownFailure) -> Case:
    """An entry for the same target and versions is replaced, and hands on its link."""
    same = [old for old in case.known if (old.target, old.versions) == (new.target, new.versions)]
    new = replace(new, link=new.link or next((old.link for old in same), ""))
    return replace(case, known=(*(old for old in case.known if old not in same), new))


def with_metadata(text: str, case: Case) -> str:
    """The text with the origin, options and known failures of `case`. Its comments and layout stay."""
    old = parse(text)
    printed = print_case(case)
    for name in ("origin", "options", "known"):
        if getattr(old, name) != getattr(case, name):
            text = with_assignment(text, name, printed)
    return text


def with_assignment(text: str, name: str, source: str) -> str:
    def span(within: str) -> slice | None:
        starts = [0]
        for line in within.encode().splitlines(keepends=True):
            starts.append(starts[-1] + len(line))
        for node in ast.parse(within).body:
            match node:
                case ast.Assign([ast.Name(found)], end_lineno=int(last), end_col_offset=int(end)) if (
                    found == name
                ):
                    return slice(starts[node.lineno - 1] + node.col_offset, starts[last - 1] + end)
        return None

    new_span, old_span, encoded = span(source), span(text), bytearray(text.encode())
    assignment = source.encode()[new_span] if new_span else b""
    if old_span:
        encoded[old_span] = assignment
        return encoded.decode()
    return f"{text.rstrip()}\n{assignment.decode()}\n"
