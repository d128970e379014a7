"""Campaigns that get a signal, fill their disk, or lose their workers."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tilefuzz import read_case

pytestmark = pytest.mark.signals

CAMPAIGN = ["fuzz", "--json", "--family=copy-layouts", "--plant=predicate-by-rank", "--jobs=1"]
# A family whose first cases include some with `min`, which is what the test defects wait for.
WITH_MIN = ("fuzz", "--json", "--family=index-arithmetic", "--seed=1", "--jobs=1")


def start(folder, *args, **how):
    command = [sys.executable, "-m", "tilefuzz", *CAMPAIGN, *args]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **how
    )


def reported(folder):
    return sorted(path.parent.name for path in folder.glob("tilefuzz-out/findings/*/finding.json"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_a_campaign_that_is_stopped_loses_nothing_and_resumes(tilefuzz, tmp_path, monkeypatch, number):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with start(tmp_path, "--seed=7", "--time=1h") as process:
        while process.poll() is None and not reported(tmp_path):
            time.sleep(0.1)
        assert "another campaign is running" in tilefuzz(*CAMPAIGN, status=2).stderr
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        # The pipes close only once every process that holds them has gone.
        output, errors = process.communicate(timeout=120)
    assert children
    assert not list(scratch.iterdir())
    before, was_told = reported(tmp_path), number == signal.SIGTERM
    if was_told:
        assert (process.returncode, json.loads(output)["interrupted"]) == (1, True)
    (summary,) = tilefuzz(*CAMPAIGN, "--time=1s", status=0 if was_told else 1).json
    assert f"--seed {summary['seed']} " in errors
    assert summary["checked_before"] >= 32
    assert set(before) <= {finding["name"] for finding in summary["findings"]}
    assert all(read_case(tmp_path / finding["path"]).kernel.body for finding in summary["findings"])


def test_signals_while_a_campaign_ends_do_not_cost_it_its_summary(tmp_path):
    with start(tmp_path, "--seed=7", "--time=1h") as process:
        while process.poll() is None and not reported(tmp_path):
            time.sleep(0.1)
        while process.poll() is None:
            process.terminate()
            time.sleep(0.1)
        assert json.loads(process.communicate()[0])["findings"]
    assert process.returncode == 1
    assert (tmp_path / "tilefuzz-out/report.html").exists()


def test_killing_every_process_as_a_worker_starts_leaves_no_temporary_folder(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with start(tmp_path, "--seed=7", "--time=1h", start_new_session=True) as process:
        while process.poll() is None and not any(scratch.glob("tilefuzz-*")):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate(timeout=120)
    assert process.returncode == -signal.SIGKILL
    assert not list(scratch.iterdir())


def test_a_state_that_cannot_grow_ends_the_run_and_stays_whole(tilefuzz, tmp_path):
    tilefuzz(*CAMPAIGN, "--seed=2", "--cases=2", status=1)
    database, before = tmp_path / "tilefuzz-out/campaign.sqlite", reported(tmp_path)
    with start(tmp_path, "--seed=7", "--time=1h") as process:
        process.stderr.readline()
        # Only once the worker has started, since NVRTC's own files are larger.
        resource.prlimit(
            process.pid, resource.RLIMIT_FSIZE, [database.stat().st_size, resource.RLIM_INFINITY]
        )
        _, errors = process.communicate(timeout=300)
    assert (process.returncode, "Traceback" in errors) == (3, False)
    assert "campaign.sqlite" in errors
    assert [
        finding["name"] for finding in tilefuzz("report", "tilefuzz-out", "--json").json[0]["findings"]
    ] == before


def test_a_segfault_costs_only_its_own_case(tilefuzz, faulty):
    (summary,) = tilefuzz(*WITH_MIN, "--cases", 4, "--time", "2s", *faulty("segfault"), status=1).json
    assert summary["verdicts"].keys() == {"crash", "pass"}
    assert summary["checked"] == 4


def test_a_compiler_that_eats_memory_is_stopped(tilefuzz, faulty):
    args = ("--cases", 4, "--time", "1s", "--memory", 1024, *faulty("greed"))
    (finding,) = tilefuzz(*WITH_MIN, *args, status=1).json[0]["findings"]
    assert (finding["verdict"], finding["message"]) == ("crash", "it needed more than 1024 MB of memory")
