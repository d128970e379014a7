"""`export`: write a script, a test and an issue text for an outside compiler's project."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilefuzz.harness.campaign.precedents import precedent
from tilefuzz.harness.campaign.titles import full_title
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.corpus import known_failures, matches
from tilefuzz.harness.checking.describe import QUOTED_FAILURE
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.harness.commands.check import failing_file
from tilefuzz.harness.commands.output import Exit, say, say_json
from tilefuzz.harness.reduce.sizes import drop_runs
from tilefuzz.ir.case import Case, KnownFailure
from tilefuzz.targets.target import Settings, UsageError


def export(file: Path, settings: Settings, out: Path, as_json: bool) -> Exit:
    with Checker(settings) as checker:
        texts = files_for(checker, *failing_file(checker, file, "export"), file.stem)
    files = {out / name: text for name, text in texts.items()}
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise UsageError(f"{path} exists with other contents; remove it, or choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_bytes(text.encode())
    if as_json:
        say_json({"case": str(file), "files": list(map(str, files))})
    else:
        say("\n".join(map(str, files)))
    return Exit.NOTHING_NEW


def files_for(checker: Checker, case: Case, outcome: Outcome, stem: str) -> Mapping[str, str]:
    case, outcome = _with_one_run(checker, case, outcome)
    stem = re.sub(r"\W", "_", stem, flags=re.ASCII)
    return checker.export(case, outcome, stem, **_told(case, outcome, checker.identity))


def _with_one_run(checker: Checker, case: Case, outcome: Outcome) -> tuple[Case, Outcome]:
    """A script has one launch, so keep the first run that fails alike."""
    for alone in drop_runs(case) if len(case.inputs) > 1 else ():
        if (own := checker.check(alone)).verdict is outcome.verdict:
            return alone, own
    return case, outcome


def _told(case: Case, outcome: Outcome, identity: Identity) -> dict[str, Any]:
    """Give the title, the mechanism and the link. What someone has written of the failure comes first."""
    own = (known for known in known_failures(case, identity) if matches(known, case, outcome))
    known, like = next(own, KnownFailure(identity.target, ())), precedent(case, outcome, identity)
    if intended := known.intended or (like and like.intended):
        raise UsageError(f"there is nothing to report, since upstream regards this as intended: {intended}")
    doc = case.doc_line if known.title and not QUOTED_FAILURE.search(case.doc) else ""
    return {
        "title": known.title or full_title(case, outcome, identity.target),
        "mechanism": known.cause or doc,
        "is_reported": bool(known.link),
        "link": known.link or (like.link if like and not known.title else ""),
    }
