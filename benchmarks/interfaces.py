"""How long each command takes on a small and on a large case that a seed draws, start-up included."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.running import TILEFUZZ, print_table
from benchmarks.throughput import BATCH_SECONDS, started
from tilefuzz import Settings, Verdict
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.campaign.explore import Record, explore
from tilefuzz.targets.registry import target_class

SIZES = ("small", "large")
IN_FOLDER = (1, 16)


def seconds(*command: object, cwd: Path) -> float:
    began = time.monotonic()
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    if done.returncode > 1 or "harness-error" in done.stdout or "tilefuzz/harness" in done.stderr:
        sys.exit(done.stdout + done.stderr)
    return round(time.monotonic() - began, 1)


def saved(records: Sequence[Record], folder: Path) -> list[Path]:
    folder.mkdir()
    for record in records:
        (folder / f"case_{record.index}.tile").write_text(record.text, encoding="utf-8")
    return [folder / f"case_{record.index}.tile" for record in records]


def rows(settings: Settings, records: Sequence[Record], root: Path) -> Iterator[list[object]]:
    """The smallest and the largest case are those with the fewest and the most lines."""
    by_size = sorted(records, key=lambda record: record.text.partition("\ninputs = ")[0].count("\n"))
    passing = [record for record in by_size if record.outcome.verdict is Verdict.PASS]
    failing = [record for record in by_size if record.outcome.verdict.is_finding]
    right = saved([passing[0], passing[-1]], root / "right")
    wrong = saved([failing[0], failing[-1]], root / "wrong")
    own = ["--target", settings.target, "--python", settings.python]
    for name, command, files in [
        ("`check` of a pass", ["check"], right),
        ("`check --baseline` of a pass", ["check", "--baseline", settings.python], right),
        ("`check` of a failure", ["check"], wrong),
        ("`reduce`", ["reduce", "--time=60s"], wrong),
        ("`export`", ["export"], wrong),
    ]:
        yield [name, *(seconds(*TILEFUZZ, *command, file, *own, cwd=root) for file in files)]
    scripts = [root / f"repro_{file.stem}.py" for file in wrong]
    run = [*TILEFUZZ, "run", "--python", settings.python]
    yield ["`run` of the export", *(seconds(*run, script, cwd=root) for script in scripts)]
    folders = [saved(passing[:: len(passing) // n][:n], root / f"{n}-cases")[0].parent for n in IN_FOLDER]
    pytest = [sys.executable, "-m", "pytest", f"--tilefuzz-target={settings.target}"]
    pytest.append(f"--tilefuzz-python={settings.python}")
    for name, command in [("`replay`", [*TILEFUZZ, "replay", *own]), ("pytest", pytest)]:
        yield [f"{name} of 1 and of 16 cases", *(seconds(*command, each, cwd=root) for each in folders)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", metavar="TARGET=PYTHON")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=32, help="how many to choose from")
    args = parser.parse_args()
    name, _, python = args.target.partition("=")
    settings = Settings(name, python, "emulator")
    with started(settings, 1) as (worker,):
        draw = Draw(args.seed, chosen_families((), target_class(name)))
        drawn = worker.call(BATCH_SECONDS, explore, draw, range(args.cases))
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Seconds", *SIZES], rows(settings, drawn, Path(folder)))
