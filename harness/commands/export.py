"""`export`: write a script, a test and an issue text for an outside compiler's project."""

import re
from pathlib import Path

from tilefuzz.harness.campaign.precedents import precedent
from tilefuzz.harness.campaign.titles import title_of
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.commands.check import failing_file
from tilefuzz.harness.commands.output import Exit, say, say_json
from tilefuzz.targets.target import Settings, UsageError


def export(file: Path, settings: Settings, out: Path, as_json: bool) -> Exit:
    with Checker(settings) as checker:
        case, outcome = failing_file(checker, file, "export")
        like, stem = precedent(case, outcome, checker.identity), re.sub(r"\W", "_", file.stem, flags=re.ASCII)
        texts = checker.export(case, outcome, stem, title_of(case, outcome), like.link if like else "")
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
