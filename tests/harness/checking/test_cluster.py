import json
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.cluster

CAMPAIGN = ("fuzz", "--json", "--seed", "3", "--cases", "128", "--plant", "cast-keeps-one-guard")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each in a folder of its own. Gives the address and the workers."""
    processes = []

    def dask(*args):
        (folder := tmp_path / f"dask-{len(processes)}").mkdir()
        command = [sys.executable, "-m", "dask", *args, *LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True))
        return processes[-1].stderr

    try:
        lines = dask("scheduler", "--port", "0")
        address = next(line for line in lines if "Scheduler at:" in line).split()[-1]
        # The first is a daemon under a nanny, as is usual. The second will not come back once it is killed.
        for lines in [dask("worker", address, "--nthreads", "1", how) for how in ("--nanny", "--no-nanny")]:
            next(line for line in lines if "Registered to:" in line)
        yield address, processes[1:]
    finally:
        for process in reversed(processes):
            process.terminate()
            process.communicate()


def findings(summary, folder):
    facts = ("name", "verdict", "blame", "count")
    return [[*map(f.get, facts), (folder / f["path"]).read_text()] for f in summary["findings"]]


def test_a_cluster_that_loses_a_worker_finds_what_one_machine_does(tilefuzz, cluster, tmp_path):
    address, (_, doomed) = cluster
    command = [sys.executable, "-m", "tilefuzz", *CAMPAIGN, "--scheduler", address, "--out", "far"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as campaign:
        while campaign.poll() is None and not list(tmp_path.glob("far/findings/*")):
            time.sleep(0.05)
        assert psutil.Process(doomed.pid).children()
        assert campaign.poll() is None
        doomed.kill()
        far = json.loads(campaign.communicate(timeout=600)[0])
    (near,) = tilefuzz(*CAMPAIGN, "--jobs", 1, "--out", "near", status=1).json
    assert campaign.returncode == 1
    assert far["families"] == near["families"]
    assert findings(far, tmp_path) == findings(near, tmp_path) != []


def test_a_cluster_holds_a_build_to_its_baseline(tilefuzz, builds, cluster):
    words = (
        "fuzz",
        "--family",
        "wraparound",
        "--cases",
        24,
        "--seed",
        1,
        "--json",
        "--scheduler",
        cluster[0],
    )
    (same,) = tilefuzz(*words, *builds("wrap-once", "wrap-once"), "--out", "same").json
    assert same["verdicts"]["failed-before"]
    (broken,) = tilefuzz(*words, *builds("wrap-once", "clean"), "--first", "--out", "broken", status=1).json
    assert broken["findings"][0]["on_baseline"]["first_stage"] == "split-wraps"


def test_an_address_that_is_none_gives_one_message(tilefuzz):
    assert (
        "No Dask scheduler answers"
        in tilefuzz("fuzz", "--scheduler", "pigeon://127.0.0.1:1", status=3).stderr
    )
