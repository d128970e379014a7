"""Write down in a case what it has earned, so that a later replay expects it."""

import ast
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tilefuzz.harness.checking.corpus import WORDED, Status, is_due, known_failures, matches, status_of
from tilefuzz.harness.checking.files import write_whole
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.ir.case import Case, KnownFailure
from tilefuzz.ir.outcomes import PTXAS, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case


def recorded(
    case: Case, identity: Identity, outcome: Outcome, versions: str | None = None, link: str = ""
) -> Case:
    """Make the case expect this outcome from this version on, or in `versions`."""
    version, current = Version(identity.version).public, known_failures(case, identity)
    onward = range_from(version, case, identity.target)
    seen = entry_for(identity.target, outcome, onward if versions is None else versions, link)
    entries = []
    for known in case.known:
        if known in current and matches(known, case, outcome):
            # A live bug has no last version.
            is_pinned = versions is not None or known.versions == f"=={version}"
            span = seen.versions if is_pinned else known.versions
            message = known.message or seen.message
            entries.append(replace(known, versions=span, message=message, link=link or known.link))
        elif (
            known in current
            and is_due(known, identity, outcome)
            and all(map(outcome.verdict.mends, known.verdicts))
        ):
            entries += ended(known, version)
        else:
            entries.append(known)
    # The report stays with the case, even where no entry is left to hold it.
    origin = case.origin or link or next((known.link for known in current if known.link), "")
    case = replace(case, known=tuple(entries), origin=origin)
    status = status_of(case, identity, outcome)
    if outcome.verdict is Verdict.PASS:
        return replace(case, targets=tuple(sorted({*case.targets, identity.target})))
    # Only a case that the target's profile admits has a device. An earlier build may have checked it.
    is_newly_unsupported = outcome.verdict is Verdict.UNSUPPORTED and outcome.device and not current
    is_unknown = outcome.verdict.is_finding and status is not Status.KNOWN
    if status is Status.REGRESSION or is_unknown or is_newly_unsupported:
        earlier = (
            known.link for known in entries if known.target == seen.target and matches(known, case, outcome)
        )
        return replace(case, known=(*entries, replace(seen, link=link or next(earlier, ""))))
    return case


def range_from(version: str, case: Case, target: str) -> str:
    """Give the range from this version on. It ends where an entry says what a later version does."""
    bounds = (
        bound for known in case.known if known.target == target for bound in SpecifierSet(known.versions)
    )
    starts = (Version(bound.version) for bound in bounds if bound.operator == ">=")
    end = min((start for start in starts if start > Version(version)), default=None)
    return f">={version},<{end}" if end else f">={version}"


def entry_for(target: str, outcome: Outcome, versions: str, link: str) -> KnownFailure:
    # Only the emulator is sure to see a race or a stray read, and only a GPU runs what `ptxas` makes.
    is_hidden_elsewhere = outcome.blame == PTXAS or (
        outcome.seen_by == ("emulator",) and outcome.verdict not in (Verdict.WRONG_VALUE, Verdict.STRAY_WRITE)
    )
    return KnownFailure(
        target,
        (outcome.verdict,),
        versions,
        blame=outcome.blame if outcome.verdict.is_finding else "",
        link=link,
        message=outcome.message.strip().partition("\n")[0] if outcome.verdict in WORDED else "",
        device=outcome.device if is_hidden_elsewhere else "",
    )


def ended(known: KnownFailure, version: str) -> list[KnownFailure]:
    """Give the entry for the versions before this one, or none if it began here."""
    bounds = sorted(str(bound) for bound in SpecifierSet(known.versions) if bound.operator not in ("<", "<="))
    if {f">={version}", f"=={version}"} & set(bounds):
        return []
    return [replace(known, versions=",".join([*bounds, f"<{version}"]))]


def save(source: Path, destination: Path, case: Case) -> None:
    """Write the text of `source`, with what `case` expects. A link stays a link."""
    text = with_metadata(source.read_text(encoding="utf-8-sig"), case)
    destination.parent.mkdir(parents=True, exist_ok=True)
    write_whole(destination.resolve(), text)


def with_metadata(text: str, case: Case) -> str:
    """Give the text the origin, options and expectations of `case`. Its comments and layout stay."""
    old = parse(text)
    printed = print_case(case)
    for name in ("origin", "options", "targets", "known"):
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
