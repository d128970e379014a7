"""The pytest plugin that lists a suite's tests, or runs the chosen ones and writes down what each did.

It runs in the compiler's Python, under `tilefuzz run`.
"""

import faulthandler
import importlib
import json
import multiprocessing
import os
import re
import signal
import time
import zlib
from pathlib import Path

import pytest

PLAN = json.loads(Path(os.environ["TILEFUZZ_SUITE_PLAN"]).read_bytes())
LOG = Path(json.loads(os.environ["TILEFUZZ_RUN"])["folder"]) / PLAN["log"]
# Native code takes no signal, so a test that is this late ends the process.
GRACE_SECONDS = 30
MESSAGE_LENGTH = 1500
OUTPUT = os.fdopen(os.dup(2), "w")
results = {}

# A checkout may put its own unbuilt sources first on the path.
compiler = importlib.import_module(PLAN["module"])
if PLAN["module"] == "triton":
    # Some tests start a process each, which would spend most of its time on imports.
    multiprocessing.set_forkserver_preload(["torch", "triton", "pytest"])
    # The tests of Triton's CPU fork import this helper, which no wheel has.
    vars(importlib.import_module("triton._internal_testing")).setdefault("is_cpu", lambda: False)
    # Its Gluon tests import this module, which Triton 3.8 has dropped. Only tests for Blackwell use it.
    vars(importlib.import_module("triton.experimental.gluon.language.nvidia.blackwell")).setdefault(
        "float2", None
    )


class TimeLimitError(BaseException):
    """No test catches this by accident."""


def stop(*_):
    for child in multiprocessing.active_children():
        child.kill()
    raise TimeLimitError(f"the test took over {PLAN['seconds']:g} s")


def events():
    return LOG.read_text().split() if LOG.exists() else []


def write(**line):
    with open(PLAN["out"], "a") as out:
        out.write(json.dumps(line) + "\n")


def pytest_collectreport(report):
    if report.failed and PLAN["tests"] is None:
        write(uncollected=report.nodeid, message=report.longreprtext.strip().splitlines()[-1])


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    by_id = {item.nodeid: item for item in items}
    if PLAN["tests"] is None:
        write(tests=list(by_id), version=compiler.__version__)
    items[:] = [by_id[test] for test in PLAN["tests"] or () if test in by_id]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, PLAN["seconds"])
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    result = results[item.nodeid]
    if result["outcome"] == "passed" and not report.passed:
        message = call.excinfo.exconly() if call.excinfo else str(report.longrepr)
        result.update(outcome=report.outcome, message=message[:MESSAGE_LENGTH])
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    test, earlier, start = item.nodeid, len(events()), time.monotonic()
    result = results[test] = {"test": test, "outcome": "passed", "message": ""}
    if PLAN["dump"]:
        name = re.sub(r"\W+", "-", test.rpartition("::")[2])[:100]
        folder = Path(PLAN["dump"], f"{name}{zlib.crc32(test.encode()):08x}")
        os.environ["TILEFUZZ_RUN_DUMP"] = result["dump"] = str(folder)
    # Unseeded inputs are then the same when a test is run alone.
    for name, function in (("random", "seed"), ("numpy.random", "seed"), ("torch", "manual_seed")):
        getattr(importlib.import_module(name), function)(0)
    write(starting=test)
    faulthandler.dump_traceback_later(PLAN["seconds"] + GRACE_SECONDS, exit=True, file=OUTPUT)
    try:
        return (yield)
    finally:
        faulthandler.cancel_dump_traceback_later()
        seen = events()[earlier:]
        result["launches"] = seen.count(PLAN["started"])
        result["verdicts"] = sorted(set(seen) - {PLAN["started"]})
        result["seconds"] = round(time.monotonic() - start, 2)
        if not result["launches"]:
            result.pop("dump", None)
        write(**result)
        if sum(r["launches"] > 0 and r["outcome"] != "skipped" for r in results.values()) >= PLAN["count"]:
            item.session.shouldstop = "enough tests have launched a kernel"
