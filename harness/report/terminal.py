"""The summary that `fuzz` prints. Only news gets more than a count."""

from tilefuzz.harness.campaign.store import Json
from tilefuzz.harness.report.files import PAGE
from tilefuzz.harness.report.night import Night, notes, title, unexamined_notes


def summary_text(night: Night) -> str:
    rows = night.verdict_rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    news = [
        item(entry["status"], entry, notes(entry)) for entry in night.findings.values() if entry["is_news"]
    ]
    alarms = [group for group in night.unexamined_groups if group[0]["fails_run"]]
    news += [item("unexamined", group[0], unexamined_notes(group)) for group in alarms]
    for fix in night.summary["comparison"]["fixed"]:
        cases = f"{fix['count']} case{'s' * (fix['count'] != 1)}"
        news.append(f"\nfixed since the baseline ({cases})\n  {fix['message']}\n  {fix['path']}")
    return "\n".join([*table, "", *night.sentences, f"{night.headline}. See {night.root / PAGE}", *news])


def item(status: str, entry: Json, remarks: list[str]) -> str:
    message = entry["message"].partition("\n")[0]
    like = [entry["precedent"]["sentence"]] if entry.get("precedent") else []
    return "\n  ".join([f"\n{status}: {title(entry)}", "; ".join(remarks), message, *like, entry["path"]])
