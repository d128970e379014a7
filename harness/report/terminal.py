"""The summary that `fuzz` prints. Only news gets more than a count."""

from tilefuzz.harness.campaign.failures import Json
from tilefuzz.harness.report.files import PAGE
from tilefuzz.harness.report.night import Night, notes, title


def summary_text(night: Night) -> str:
    rows = night.verdict_rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    news = [finding_text(entry) for entry in night.findings.values() if entry["is_news"]]
    return "\n".join([*table, "", *night.sentences, f"{night.headline}. See {night.root / PAGE}", *news])


def finding_text(entry: Json) -> str:
    message = entry["message"].partition("\n")[0]
    return f"\n{entry['status']}: {title(entry)} ({'; '.join(notes(entry))})\n  {message}\n  {entry['path']}"
