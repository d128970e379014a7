"""`fuzz`: run a campaign with live progress, and sum it up."""

import math
import os
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from tilefuzz.harness.campaign.campaign import Campaign, Plan
from tilefuzz.harness.campaign.explore import Draw, chosen_families
from tilefuzz.harness.commands.output import Exit, say, say_json, warn
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.targets.registry import target_class
from tilefuzz.targets.target import Settings, UsageError

DEFAULT_SECONDS = 60.0
# Where standard error is a log, a line of progress this often.
LOG_SECONDS = 60.0


def fuzz(
    settings: Settings,
    *,
    seconds: float | None,
    cpu_seconds: float | None,
    cases: int | None,
    seed: int | None,
    families: Sequence[str],
    jobs: int | None,
    out: Path,
    stop_at_first: bool,
    as_json: bool,
) -> Exit:
    if seconds and cpu_seconds:
        raise UsageError("give --time or --cpu-time, not both")
    chosen = chosen_families(families, target_class(settings.target))
    draw = Draw(secrets.randbelow(10**6) if seed is None else seed, chosen)
    # Fail now rather than at the first finding.
    out.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out).close()
    jobs = jobs or len(os.sched_getaffinity(0))
    seconds = seconds or cpu_seconds or (math.inf if cases else DEFAULT_SECONDS)
    plan = Plan(settings, draw, out, jobs, seconds, cases or math.inf, bool(cpu_seconds), stop_at_first)
    campaign = Campaign(plan)
    warn(f"Fuzzing {campaign.identity} with --seed {draw.seed} and --jobs {jobs}.")
    run_with_progress(campaign)
    summary = campaign.summary()
    if as_json:
        say_json(summary)
    else:
        say(summary_text(summary))
    for directory in summary["harness_errors"]:
        warn(f"Harness error, which is a bug in tilefuzz: see {directory}")
    if not summary["checked"]:
        warn("Nothing could be checked.")
    if summary["harness_errors"] or not summary["checked"]:
        return Exit.BROKEN
    return Exit.FINDING if any(finding["fails_run"] for finding in summary["findings"]) else Exit.NOTHING_NEW


def run_with_progress(campaign: Campaign) -> None:
    console = Console(stderr=True)
    columns = TimeElapsedColumn(), BarColumn(), TextColumn("{task.description}")
    logged = 0.0
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=1)

        def show() -> None:
            nonlocal logged
            tally, plan = campaign.tally, campaign.plan
            failed = tally.checked - tally.verdicts[Verdict.PASS]
            text = f"{tally.checked} checked, {failed} failed, {len(campaign.folder.entries)} findings"
            done = max(campaign.elapsed / plan.seconds, tally.verdicts.total() / plan.cases)
            progress.update(bar, completed=min(done, 0.999), description=text)
            if not console.is_terminal and campaign.elapsed - logged >= LOG_SECONDS:
                logged = campaign.elapsed
                warn(f"{logged:.0f} s: {text}")

        campaign.run(show)


def summary_text(summary: dict[str, Any]) -> str:
    verdicts = [verdict for verdict in Verdict if verdict in summary["verdicts"]]
    rows = [["family", *verdicts]]
    for name, counts in [*summary["families"].items(), ("all", summary)]:
        rows.append([name, *(str(counts["verdicts"].get(verdict, 0)) for verdict in verdicts)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    devices = " and ".join(f"the {device}" for device in summary["devices"] or [summary["device"]])
    lines += [
        "",
        f"{'Interrupted. ' * summary['interrupted']}Checked {summary['checked']} of {summary['cases']} cases"
        f" with {summary['target']} {summary['version']} on {devices},"
        f" in {summary['cpu_seconds']:.0f} CPU-seconds.",
    ]
    findings = summary["findings"]
    apart = sum(finding["only_simulated"] for finding in findings)
    note = f", of which {apart} only the emulator or an interpreted stage saw" if apart else ""
    lines.append(f"Findings: {len(findings)}{note}.")
    return "\n".join([*lines, *map(finding_text, findings)])


def finding_text(finding: dict[str, Any]) -> str:
    notes = [f"{finding['count']} cases", f"seen by: {', '.join(finding['seen_by'])}"]
    notes += ["flaky" if finding["flaky"] else "not confirmed"] * (not finding["confirmed"])
    notes += ["not reduced"] * (not finding["reductions"])
    notes += ["does not fail the run"] * (not finding["fails_run"])
    blame = f" in {finding['blame']}" if finding["blame"] else ""
    message = finding["message"].partition("\n")[0]
    return f"\n{finding['verdict']}{blame} ({'; '.join(notes)})\n  {message}\n  {finding['path']}"
