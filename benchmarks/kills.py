"""Kill campaigns at random moments, and fill their disk. Count what is lost, and what is left running."""

import argparse
import json
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.running import TILEFUZZ
from tilefuzz import read_case

PLANTS = ("wrap-once", "cast-keeps-one-guard", "predicate-by-rank", "cache-intersects-siblings")
# So that many kills meet a folder whose findings are still appearing.
KILLS_PER_FOLDER = 5
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
LONGEST_WAIT = 6.0


def start(out: Path, seconds: int) -> "subprocess.Popen[str]":
    options = [f"--out={out}", f"--time={seconds}", "--jobs=2", "--json", *(f"--plant={p}" for p in PLANTS)]
    pipe = subprocess.PIPE
    return subprocess.Popen([*TILEFUZZ, "fuzz", *options], stdout=pipe, stderr=pipe, text=True)


def reported(out: Path) -> set[str]:
    """It raises if a finding's files are not whole."""
    entries = [json.loads(path.read_text(encoding="utf-8")) for path in out.glob("findings/*/finding.json")]
    return {entry["name"] for entry in entries if read_case(entry["path"])}


def lost_on_resume(out: Path, seen: set[str]) -> int:
    output, errors = (campaign := start(out, 1)).communicate()
    assert campaign.returncode in (0, 1), errors
    return len(seen - ({finding["name"] for finding in json.loads(output)["findings"]} & reported(out)))


def kill_often(out: Path, chance: random.Random) -> tuple[int, int, int]:
    """How many findings were reported, how many of those were lost, and how many processes stayed."""
    seen: set[str] = set()
    stayed = 0
    for _ in range(KILLS_PER_FOLDER):
        with start(out, 3600) as campaign:
            assert campaign.stderr
            if chance.random() < 0.9:
                assert (line := campaign.stderr.readline()).startswith("Fuzzing"), line
            time.sleep(chance.uniform(0, LONGEST_WAIT))
            assert campaign.poll() is None, campaign.stderr.read()
            children = psutil.Process(campaign.pid).children(recursive=True)
            campaign.send_signal(chance.choice(SIGNALS))
            campaign.communicate(timeout=120)
        _, alive = psutil.wait_procs(children, timeout=10)
        stayed += sum(process.status() != psutil.STATUS_ZOMBIE for process in alive)
        seen |= reported(out)
    return len(seen), lost_on_resume(out, seen), stayed


def fill(small_disk: Path) -> None:
    out, filler = Path(tempfile.mkdtemp(dir=small_disk)), small_disk / "filler"
    with start(out, 3600) as campaign:
        while campaign.poll() is None and not reported(out):
            time.sleep(0.1)
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - 8192))
        _, errors = campaign.communicate()
    seen = reported(out)
    filler.unlink()
    print(f"Full disk: exit status {campaign.returncode}, with `{errors.splitlines()[-1]}`.")
    print(f"{lost_on_resume(out, seen)} of {len(seen)} findings were lost.")
    shutil.rmtree(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--small-disk", type=Path, help="an empty file system of a few MB, which gets filled")
    args = parser.parse_args()
    # A shell starts a background job with Ctrl-C ignored, and campaigns would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if args.small_disk:
        fill(args.small_disk)
    results, chance = [(0, 0, 0)], random.Random(1)
    for _ in range(args.kills // KILLS_PER_FOLDER):
        with tempfile.TemporaryDirectory() as folder:
            results.append(kill_often(Path(folder), chance))
    seen, lost, stayed = map(sum, zip(*results, strict=True))
    print(f"{args.kills} kills: {lost} of {seen} reported findings were lost, and {stayed} processes stayed.")
