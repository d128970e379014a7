"""`report`: write a campaign's reports again."""

from pathlib import Path

from tilefuzz.harness.commands.output import Exit, say, say_json
from tilefuzz.harness.report.files import write_reports
from tilefuzz.harness.report.night import Night


def report(folder: Path, target: str | None, as_json: bool) -> Exit:
    night = Night.stored(folder, target)
    paths = list(map(str, write_reports(night)))
    if as_json:
        say_json(night.summary | {"files": paths})
    else:
        say("\n".join(paths))
    return Exit.NOTHING_NEW
