"""Fill the template of the page."""

from collections.abc import Iterable
from pathlib import Path

import jinja2
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from benchmarks.findings.causes import LABELS, Cause, causes

PAGE = Path(__file__).parents[2] / "docs" / "findings.md"


def releases(cause: Cause) -> str:
    """Give each compiler that has the cause, with the first release tried and the first one without it."""
    spans = []
    for title in dict.fromkeys(each.title for each in cause.sightings):
        own = [each for each in cause.sightings if each.title == title]
        bounds = [bound for each in own for bound in SpecifierSet(each.known.versions)]
        starts, ends = ([Version(b.version) for b in bounds if b.operator == op] for op in (">=", "<"))
        start = f" from {min(starts)}" if starts and not own[0].is_in_nvidias_tools else ""
        end = "" if any(each.is_live for each in own) else f", not {max(ends)}"
        spans.append(title + start + end)
    return "; ".join(spans)


def quoted(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in dict.fromkeys(words) if word)


def row(cause: Cause) -> str:
    paths = dict.fromkeys(each.path for each in cause.sightings)
    cells = (
        " ".join([cause.mechanism.replace("|", "\\|"), *(f"[Upstream]({link})." for link in cause.links)]),
        quoted(verdict for each in cause.shown for verdict in each.known.verdicts),
        quoted(each.known.blame for each in cause.shown),
        releases(cause),
        ", ".join(f"[{path.stem}](../corpus/{path.as_posix()})" for path in paths),
    )
    return f"| {' | '.join(cells)} |"


def page() -> str:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["row"] = row
    template = environment.from_string(Path(__file__).with_name("page.md.jinja").read_text(encoding="utf-8"))
    found = causes()
    bugs, intended = ([each for each in found if each.is_intended is flag] for flag in (False, True))
    return template.render(
        causes=bugs, intended=intended, code_bases=LABELS["code_bases"], targets=LABELS["targets"]
    )
