"""`fuzz`: run a campaign with live progress, and sum it up."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from tilefuzz.harness.campaign.campaign import Campaign
from tilefuzz.harness.campaign.draw import chosen_families
from tilefuzz.harness.campaign.folder import kept_cases
from tilefuzz.harness.campaign.ledger import Ledger
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.harness.campaign.state import State
from tilefuzz.harness.campaign.store import DATABASE, Store
from tilefuzz.harness.campaign.warm import warm_cases
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.cluster import Cluster, RemoteWorker
from tilefuzz.harness.checking.corpus import BUILT_IN, case_files, held_case
from tilefuzz.harness.checking.worker import Worker
from tilefuzz.harness.commands.output import Exit, say, say_json, warn
from tilefuzz.harness.report.files import REPORTS, write_reports
from tilefuzz.harness.report.night import Night
from tilefuzz.harness.report.terminal import summary_text
from tilefuzz.ir.case import Case, naming
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.ir.printer import print_case
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.registry import target_class
from tilefuzz.targets.target import Settings, UsageError

# Where standard error is a log, a line of progress this often.
LOG_SECONDS = 60.0


def fuzz(plan: Plan, jobs: int | None, scheduler: str | None, as_json: bool) -> Exit:
    # The shipped cases are of all families.
    if plan.has_feedback and not plan.families:
        plan = replace(plan, warm_start=tuple(warm_cases(plan.settings.target)))
    plan = replace(plan, families=chosen_families(plan.families, target_class(plan.settings.target)))
    corpus = read_corpus(plan.corpus, plan.settings)
    parents = parents_of(plan, corpus) if plan.mutates else []
    with ExitStack() as opened:
        store = opened.enter_context(closing(open_store(plan.out)))
        state = State.load(store, plan.settings.target)
        require_one_use(plan, state)
        opened.enter_context(reporting_errors(plan.out))
        checkers = opened.enter_context(open_checkers(plan.settings, jobs, scheduler))
        campaign = Campaign(plan, store, state, checkers, corpus, parents)
        ledger = campaign.ledger
        warn(f"Fuzzing {ledger.run.identity} with --seed {ledger.run.seed} and {len(checkers)} job(s).")
        run_with_progress(campaign)
        night = Night(plan.out, list(ledger.runs.values()), ledger.groups, ledger.unconfirmed)
        write_reports(night)
        if as_json:
            say_json(night.summary)
        else:
            say(summary_text(night))
        # Only now has the news been told. If the process dies before this, the next run tells it.
        ledger.commit()
    for problem in (found := night.problems):
        warn(problem)
    if found:
        return Exit.BROKEN
    return Exit.FINDING if night.fails else Exit.NOTHING_NEW


def open_store(out: Path) -> Store:
    if out.is_file():
        raise UsageError(f"{out} is a file, and --out needs a folder")
    out.mkdir(parents=True, exist_ok=True)
    for name in () if (out / DATABASE).exists() else REPORTS:
        if (out / name).exists():
            raise UsageError(f"a campaign would overwrite {out / name}; choose another --out")
    return Store(out, writes=True)


def require_one_use(plan: Plan, state: State) -> None:
    """A finding means one thing with a baseline and another without, so a folder holds only one kind."""
    for run in state.runs.values():
        if run.is_gate != (plan.settings.baseline is not None):
            kind = "with" if run.is_gate else "without"
            raise UsageError(f"{plan.out} holds runs {kind} --baseline; choose another --out")


@contextmanager
def reporting_errors(out: Path) -> Iterator[None]:
    """Last night's reports must never pass for those of a run that broke down."""
    for name in REPORTS:
        (out / name).unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        with suppress(OSError, UsageError, BrokenEnvironmentError):
            write_reports(replace(Night.stored(out, None), breakdown=str(error)))
        raise


@contextmanager
def open_checkers(settings: Settings, jobs: int | None, scheduler: str | None) -> Iterator[list[Checker]]:
    with ExitStack() as opened:
        if scheduler:
            warn(f"Looking for workers at {scheduler}.")
        cluster = opened.enter_context(Cluster(scheduler)) if scheduler else None
        count = cluster.jobs if cluster else jobs or len(os.sched_getaffinity(0))
        new_worker = partial(RemoteWorker, cluster) if cluster else Worker
        each = (replace(settings, gpu_index=job) for job in range(count))
        yield [opened.enter_context(Checker(own, new_worker=new_worker)) for own in each]


def read_corpus(paths: tuple[Path, ...], settings: Settings) -> dict[Path, Case]:
    corpus = {}
    for path in paths:
        if not (files := case_files([BUILT_IN if str(path) == "builtin" and not path.exists() else path])):
            raise UsageError(f"the corpus {path} has no .tile file")
        for file in files:
            with naming(file):
                corpus[file] = held_case(file, settings)
                expect(corpus[file])
    return corpus


def parents_of(plan: Plan, corpus: dict[Path, Case]) -> list[str]:
    profile = target_class(plan.settings.target).profile
    texts = [print_case(case) for case in corpus.values() if profile.admits(case)]
    for file in kept_cases(plan.out):
        with naming(file):
            texts += [print_case(case)] if profile.admits(case := read_case(file)) else []
    if not texts:
        raise UsageError(
            f"{plan.settings.target} has no case to mutate; give a --corpus, or run --guided first"
        )
    return texts


def progress_text(ledger: Ledger) -> str:
    checked, backlog = ledger.tally.checked, ledger.backlog
    text = f"{checked} checked, {checked - ledger.tally.verdicts[Verdict.PASS]} failed, {ledger.news} new"
    old = ledger.tally.verdicts[Verdict.FAILED_BEFORE]
    text += f", {old} failed before" * bool(old)
    text += f", {ledger.tally.rechecked} run again" * bool(ledger.tally.rechecked)
    return f"{text}, {backlog} to confirm or reduce" if backlog else text


def run_with_progress(campaign: Campaign) -> None:
    console = Console(stderr=True)
    columns = TimeElapsedColumn(), BarColumn(), TextColumn("{task.description}")
    began = logged = time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=1)

        def show() -> None:
            nonlocal logged
            ledger, plan = campaign.ledger, campaign.plan
            text, drawn = progress_text(ledger), ledger.checked_before + ledger.tally.verdicts.total()
            done = max(campaign.elapsed / plan.seconds, drawn / plan.cases)
            progress.update(bar, completed=min(done, 0.999), description=text)
            if not console.is_terminal and time.monotonic() - logged >= LOG_SECONDS:
                logged = time.monotonic()
                warn(f"{logged - began:.0f} s: {text}")

        campaign.run(show, on_end=ignore_interrupts)


def ignore_interrupts() -> None:
    """The run is ending anyway, and a signal now would cost it its summary and reports."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
