"""The command line. It reads arguments only, and imports a command when it runs, so `--help` is quick."""

import io
import math
import re
import signal
import sys
import traceback
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tilefuzz.targets import OWN_TARGETS

if TYPE_CHECKING:
    from tilefuzz.targets.target import Settings

app = typer.Typer(
    help="Find miscompiles in tensor and tile compilers.",
    epilog="Exit status: 0 nothing new; 1 a finding; 2 bad usage or a bad case; 3 a broken environment.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class DeviceName(StrEnum):
    AUTO = "auto"
    GPU = "gpu"
    EMULATOR = "emulator"


def duration(text: str) -> float:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([smh]?)", text.strip())
    if not match or not float(match[1]):
        raise typer.BadParameter(f"{text!r} is not a time such as 90s, 20m or 8h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


File = Annotated[Path, typer.Argument(help="A .tile file.")]
Files = Annotated[list[Path], typer.Argument(help=".tile files, or folders of them.")]
Target = Annotated[
    str,
    typer.Option(metavar="NAME", help=f"{', '.join(OWN_TARGETS)}, or your own."),
]
Python = Annotated[str | None, typer.Option(metavar="PATH", help="The Python that has the outside compiler.")]
Baseline = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="The Python of another build. What that fails too is no finding."),
]
Device = Annotated[DeviceName, typer.Option(help="What runs CUDA kernels. auto takes a usable GPU.")]
Arch = Annotated[str | None, typer.Option(metavar="sm_NN", help="The CUDA architecture to compile for.")]
Options = Annotated[
    list[str] | None, typer.Option("--option", metavar="KEY=VALUE", help="A target's setting.")
]
Plants = Annotated[list[str] | None, typer.Option("--plant", metavar="FAULT", help="See `tilefuzz doctor`.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def settings(
    target: str,
    python: str | None,
    device: str,
    arch: str | None,
    options: list[str] | None,
    plants: list[str] | None,
    baseline: str | None = None,
) -> "Settings":
    from tilefuzz.targets.target import Settings

    # An unset variable of a script must not name this Python, and so excuse every failure.
    if baseline == "":
        raise typer.BadParameter("--baseline needs the path of a Python")
    return Settings.from_words(target, python, device, arch, options or (), plants or (), baseline)


def show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib import metadata

        from tilefuzz.harness.commands.output import say

        say(f"tilefuzz {metadata.version('tilefuzz')}")
        raise typer.Exit


@app.callback()
def common(
    _: Annotated[bool, typer.Option("--version", callback=show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def fuzz(
    time: Annotated[
        float | None,
        typer.Option(parser=duration, metavar="60s", help="How long; 60s unless --cases is given."),
    ] = None,
    cpu_time: Annotated[
        float | None,
        typer.Option(parser=duration, metavar="20m", help="How long in CPU time, over all jobs."),
    ] = None,
    cases: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many cases to draw.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Random by default.")] = None,
    family: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="All by default. Repeatable.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, max=1024, metavar="N", help="One per core by default.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder: tilefuzz-out, or with --baseline tilefuzz-gate."),
    ] = None,
    first: Annotated[bool, typer.Option("--first", help="Draw no more once there is news.")] = False,
    corpus: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Its known failures are no news; `builtin` is ours. Repeatable."),
    ] = None,
    guided: Annotated[
        bool, typer.Option("--guided", help="Let coverage of the built-in compiler choose cases.")
    ] = False,
    mutate: Annotated[
        bool, typer.Option("--mutate", help="Also mutate the corpus, and what --guided kept.")
    ] = False,
    feedback: Annotated[
        bool | None,
        typer.Option(help="Let the compiler's passes and code choose cases. On with --baseline or --aim."),
    ] = None,
    aim: Annotated[
        list[str] | None, typer.Option(metavar="PASS", help="Lean towards cases that it changes. Repeatable.")
    ] = None,
    memory: Annotated[int, typer.Option(min=1024, metavar="MB", help="The most for one process.")] = 4096,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    target: Target = "builtin",
    python: Python = None,
    baseline: Baseline = None,
    device: Device = DeviceName.AUTO,
    arch: Arch = None,
    options: Options = None,
    plants: Plants = None,
    as_json: Json = False,
) -> None:
    """Run a campaign."""
    from tilefuzz.harness.campaign.plan import Plan
    from tilefuzz.harness.commands.fuzz import fuzz

    if time and cpu_time:
        raise typer.BadParameter("give --time or --cpu-time, not both")
    if guided and cases:
        raise typer.BadParameter("a --guided run is bounded by time, not by --cases")
    if jobs and scheduler:
        raise typer.BadParameter("a cluster has one job for each of its workers, so it takes no --jobs")
    if aim and feedback is False:
        raise typer.BadParameter("--aim needs feedback")
    chosen = settings(target, python, device, arch, options, plants, baseline)
    plan = Plan(
        replace(chosen, memory=memory, watches_all=bool(aim)),
        tuple(family or ()),
        out or Path("tilefuzz-gate" if baseline else "tilefuzz-out"),
        seed,
        seconds=time or cpu_time or (math.inf if cases else 60),
        cases=cases or math.inf,
        counts_cpu=bool(cpu_time),
        stop_at_first=first,
        corpus=tuple(corpus or ()),
        mutates=mutate,
        is_guided=guided,
        has_feedback=bool(baseline or aim) if feedback is None else feedback,
        aim=tuple(aim or ()),
    )
    sys.exit(fuzz(plan, jobs, scheduler, as_json))


@app.command("report")
def write_report(
    folder: Annotated[Path, typer.Argument(help="A campaign's folder.")],
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, that of the last run.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a campaign's HTML page, Markdown summary and JUnit XML."""
    from tilefuzz.harness.commands.report import report

    sys.exit(report(folder, target, as_json))


@app.command()
def check(
    files: Files,
    stages: Annotated[
        bool, typer.Option("--stages", help="Show the program after each step and pass.")
    ] = False,
    source: Annotated[
        bool, typer.Option("--source", help="Show the CUDA, or the outside compiler's input.")
    ] = False,
    bisect: Annotated[
        bool, typer.Option("--bisect", help="Exit as `git bisect run` wants: 0, 1, or 125 to skip.")
    ] = False,
    verdict: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="With --bisect, skip a failure of another class than this."),
    ] = None,
    target: Target = "builtin",
    python: Python = None,
    baseline: Baseline = None,
    device: Device = DeviceName.AUTO,
    arch: Arch = None,
    options: Options = None,
    plants: Plants = None,
    as_json: Json = False,
) -> None:
    """Give each case its verdict and blame."""
    from tilefuzz.harness.commands.bisect import bisect_step
    from tilefuzz.harness.commands.check import check

    if bisect and baseline is not None:
        raise typer.BadParameter("--bisect judges one build, so it takes no --baseline")
    if bisect:
        sys.exit(bisect_step(files, lambda: settings(target, python, device, arch, options, plants), verdict))
    if verdict:
        raise typer.BadParameter("--verdict goes with --bisect")
    chosen = settings(target, python, device, arch, options, plants, baseline)
    sys.exit(check(files, chosen, stages, source, as_json))


@app.command("eval")
def evaluate(file: File, as_json: Json = False) -> None:
    """Print what the interpreter computes."""
    from tilefuzz.harness.commands.evaluate import evaluate

    sys.exit(evaluate(file, as_json))


@app.command()
def generate(
    family: Annotated[str | None, typer.Option(metavar="NAME", help="By default the seed chooses.")] = None,
    seed: Annotated[int, typer.Option(metavar="N")] = 0,
    target: Target = "builtin",
) -> None:
    """Print a case."""
    from tilefuzz.harness.commands.generate import generate

    sys.exit(generate(family, seed, target))


@app.command()
def reduce(
    file: File,
    time: Annotated[
        float | None, typer.Option(parser=duration, metavar="5m", help="The time budget.")
    ] = None,
    target: Target = "builtin",
    python: Python = None,
    baseline: Baseline = None,
    device: Device = DeviceName.AUTO,
    arch: Arch = None,
    options: Options = None,
    plants: Plants = None,
    as_json: Json = False,
) -> None:
    """Print the smallest case that fails the same way."""
    from tilefuzz.harness.commands.reduce import reduce

    chosen = settings(target, python, device, arch, options, plants, baseline)
    sys.exit(reduce(file, chosen, time or 300, as_json))


@app.command()
def replay(
    paths: Annotated[list[Path] | None, typer.Argument(help="By default, the built-in corpus.")] = None,
    update: Annotated[
        bool, typer.Option("--update", help="End the version ranges of the failures that are fixed.")
    ] = False,
    target: Target = "builtin",
    python: Python = None,
    baseline: Baseline = None,
    device: Device = DeviceName.AUTO,
    arch: Arch = None,
    options: Options = None,
    plants: Plants = None,
    as_json: Json = False,
) -> None:
    """Hold a corpus to its recorded expectations."""
    from tilefuzz.harness.commands.replay import replay

    chosen = settings(target, python, device, arch, options, plants, baseline)
    sys.exit(replay(paths or (), chosen, update, as_json))


@app.command()
def keep(
    files: Files,
    corpus: Annotated[Path, typer.Option(metavar="DIR", help="The corpus.")] = Path("corpus"),
    name: Annotated[
        str | None, typer.Option(metavar="PATH", help="Its name there, such as casts/guard or casts/.")
    ] = None,
    link: Annotated[str, typer.Option(metavar="URL", help="The report that it belongs to.")] = "",
    versions: Annotated[
        str | None, typer.Option(metavar="RANGE", help="Where it is known to fail; by default from now on.")
    ] = None,
    target: Target = "builtin",
    python: Python = None,
    device: Device = DeviceName.AUTO,
    arch: Arch = None,
    options: Options = None,
    plants: Plants = None,
    as_json: Json = False,
) -> None:
    """Add cases to a corpus, and record their failures as known."""
    from tilefuzz.harness.commands.keep import Destination, keep

    chosen = settings(target, python, device, arch, options, plants)
    sys.exit(keep(files, chosen, Destination(corpus, name, link, versions), as_json))


@app.command()
def export(
    file: File,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")] = Path(),
    target: Target = "builtin",
    python: Python = None,
    device: Device = DeviceName.AUTO,
    arch: Arch = None,
    options: Options = None,
    as_json: Json = False,
) -> None:
    """Write a script, a test and an issue text for the target's project."""
    from tilefuzz.harness.commands.export import export

    sys.exit(export(file, settings(target, python, device, arch, options, None), out, as_json))


@app.command(
    context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True},
    epilog="Exit status: 1 after a fault; 3 if a kernel is unsupported; otherwise the program's own.",
)
def run(
    program: Annotated[
        list[str],
        typer.Argument(metavar="(SCRIPT | -m MODULE) [ARGS...]", help="What you would give to python."),
    ],
    python: Python = None,
    arch: Arch = None,
) -> None:
    """Run your own Triton, Gluon or TileLang program on the emulator."""
    from tilefuzz.harness.commands.run import run

    sys.exit(run(program, python, arch))


@app.command()
def doctor(
    target: Target = "builtin",
    python: Python = None,
    device: Device = DeviceName.AUTO,
    arch: Arch = None,
    options: Options = None,
    as_json: Json = False,
) -> None:
    """Say which targets and devices work here, and how to get the rest."""
    from tilefuzz.harness.commands.doctor import doctor

    sys.exit(doctor(settings(target, python, device, arch, options, None), as_json))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tilefuzz")
    except SystemExit as ending:
        # Git would take the status of a usage error for a bad commit. 128 stops it.
        sys.exit(128 if ending.code == 2 and "--bisect" in sys.argv else ending.code)
    except Exception as error:
        sys.exit(complain(error))
    finally:
        # Python drops its handlers as it shuts down, so a late signal would replace the exit status.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)


def complain(error: Exception) -> int:
    from tilefuzz.harness.checking.worker import WorkerLostError
    from tilefuzz.harness.commands.output import Exit, warn
    from tilefuzz.ir.case import BadCaseError
    from tilefuzz.ir.outcomes import BrokenEnvironmentError
    from tilefuzz.targets.target import UsageError

    if isinstance(error, BadCaseError):
        warn(error)
    elif isinstance(error, UsageError | BrokenEnvironmentError | OSError):
        warn(f"tilefuzz: {error}")
    else:
        trace = error.outcome.quote if isinstance(error, WorkerLostError) else traceback.format_exc()
        warn(f"{trace}tilefuzz: harness error, which is a bug in tilefuzz: {error}")
    is_bad_path = isinstance(error, FileExistsError | NotADirectoryError | IsADirectoryError)
    return Exit.BAD_INPUT if isinstance(error, BadCaseError | UsageError) or is_bad_path else Exit.BROKEN
