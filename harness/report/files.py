"""Write the page, the Markdown summary and the JUnit XML. A compiler's words stay text in each."""

import re
import string
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from tilefuzz.harness.campaign.folder import save_finding, save_unexamined
from tilefuzz.harness.checking.files import write_whole
from tilefuzz.harness.report.maps import maps
from tilefuzz.harness.report.night import Night, notes, title, unexamined_notes
from tilefuzz.harness.report.pictures import CHART, strips, timeline

PAGE = "report.html"
REPORTS = (PAGE, "summary.md", "junit.xml")
# What XML cannot hold, even escaped.
_UNPRINTABLE = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# Inside a line, full stops, commas, semicolons and hyphens are no markup. Only `www.` starts a link.
_PUNCTUATION = re.compile(rf"(?![.,;-])[{re.escape(string.punctuation)}]|(?<=www)\.", re.IGNORECASE)


def write_reports(night: Night) -> list[Path]:
    """The cases that the reports name are written first, where they are missing."""
    runs = {run.number: run for run in night.runs}
    for finding, entry in night.findings.items():
        save_finding(night.root, finding, entry, runs[finding.failed_in].identity, only_missing=True)
    save_unexamined(night.root, night.run.identity.target, night.unexamined)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=jinja2.select_autoescape(["html.jinja", "xml.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        markdown=markdown, date=date, title=title, notes=notes, unexamined_notes=unexamined_notes
    )
    environment.globals.update(maps=maps, strips=strips, timeline=timeline, chart=CHART)
    for name in REPORTS:
        text = environment.get_template(f"{name}.jinja").render(night=night)
        write_whole(night.root / name, _UNPRINTABLE.sub("\ufffd", text))
    return [night.root / name for name in REPORTS]


def markdown(text: object) -> str:
    """One line, in which nothing is markup."""
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(str(text).split()))


def date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")
