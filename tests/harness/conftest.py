"""Ways to run a command, from the most real to the quickest: `tilefuzz`, `with_workers`, `in_process`."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest

from tilefuzz import expect
from tilefuzz.harness.checking.worker import ClosedError, Worker
from tilefuzz.harness.commands.cli import main
from tilefuzz.harness.reduce.reducer import Reducer
from tilefuzz.ir.outcomes import Observation
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.registry import target_class
from tilefuzz.targets.target import Result


@pytest.fixture
def tilefuzz(tmp_path):
    """Run the command line in an empty folder, and hold it to an exit status."""

    def run(*args, status=0):
        command = [sys.executable, "-m", "tilefuzz", *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert done.returncode in (status if isinstance(status, tuple) else [status]), (
            done.stdout + done.stderr
        )
        assert status == 3 or "Traceback" not in done.stderr
        done.json = [json.loads(line) for line in done.stdout.splitlines()] if "--json" in args else None
        return done

    return run


@pytest.fixture
def with_workers(tmp_path, monkeypatch, capsys):
    """Like `tilefuzz`, but the command runs in this process, with one job unless it asks for more."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*args, status=0):
        jobs = ["--jobs", "1"] * (args[0] == "fuzz" and "--jobs" not in args)
        monkeypatch.setattr(sys, "argv", ["tilefuzz", *map(str, args), *jobs])
        with pytest.raises(SystemExit) as ending:
            main()
        stdout, stderr = capsys.readouterr()
        assert ending.value.code == status, stdout + stderr
        assert "Traceback" not in stderr
        lines = [json.loads(line) for line in stdout.splitlines()] if "--json" in args else None
        return SimpleNamespace(stdout=stdout, stderr=stderr, json=lines)

    return run


@pytest.fixture
def no_workers(monkeypatch):
    """Run the workers' tasks in this process, where nothing survives a crash and nothing ends a hang."""
    targets, busy, close = {}, threading.Lock(), Worker.close

    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def submit(worker, _, task, args, kwargs):
        task, args, kwargs = sent((task, args, kwargs))
        with busy, redirect_stdout(sys.stderr):
            if worker._is_closed:
                raise ClosedError
            if worker not in targets:
                targets[worker] = worker.target_class(worker.settings)
            return sent(task(targets[worker], *args, **kwargs))

    def close_with_target(worker):
        close(worker)
        with busy:
            if target := targets.pop(worker, None):
                target.close()

    monkeypatch.setattr(Worker, "_submit", submit)
    monkeypatch.setattr(Worker, "close", close_with_target)
    yield
    for worker in list(targets):
        worker.close()


@pytest.fixture
def in_process(with_workers, no_workers):
    """Like `tilefuzz`, but it starts no process."""
    return with_workers


@pytest.fixture
def no_reduction(monkeypatch):
    """Let a campaign in this process take each failing case for a minimal one."""
    monkeypatch.setattr(Reducer, "run", lambda reducer, _: setattr(reducer, "is_minimal", True))


@pytest.fixture
def build(monkeypatch):
    """Make the built-in target a quick one for `in_process`: it has a version, and a fault for chosen cases.

    Other cases get the interpreter's answer. Only a planted fault needs the compiler to run.
    """
    compile_and_run = BuiltinTarget.run

    def change(version, fault=lambda case: None):
        def result(target, case, **how):
            if own := fault(case):
                return Result(fault=own, device="emulator", failed_in="codegen")
            if target.settings.plants:
                return compile_and_run(target, [case], **how)[0]
            return Result([Observation(run.buffers) for run in expect(case)], device="emulator")

        def run(target, cases, **how):
            return [result(target, case, **how) for case in cases]

        monkeypatch.setattr(BuiltinTarget, "version", version)
        monkeypatch.setattr(BuiltinTarget, "run", run)

    return change


@pytest.fixture
def install_target(tmp_path, monkeypatch):
    """Make a module's class a target, as pip would from a package's entry point."""
    names = []

    def install(name, entry, module_text):
        site = tmp_path / ".site"
        (site / f"{name}-1.0.dist-info").mkdir(parents=True)
        (site / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (site / f"{name}-1.0.dist-info/entry_points.txt").write_text(
            f"[tilefuzz.targets]\n{name} = {entry}\n"
        )
        (site / f"{name}.py").write_text(module_text)
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        names.append(name)

    yield install
    target_class.cache_clear()
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def faulty(install_target, tmp_path, monkeypatch):
    """The arguments that choose the built-in compiler with a defect."""
    install_target("faulty", "faulty:FaultyTarget", (Path(__file__).parent / "site/faulty.py").read_text())
    monkeypatch.setenv("FAULTY_MARKER", str(tmp_path / "failed-once"))
    return lambda defect: ("--target", "faulty", "--option", f"defect={defect}")


@pytest.fixture
def builds(install_target):
    """The arguments that hold one build of the built-in compiler to another. Each is named by its faults."""
    install_target("builds", "builds:Builds", (Path(__file__).parent / "site/builds.py").read_text())
    return lambda new, old: ("--target", "builds", "--python", new, "--baseline", old)


@pytest.fixture
def write_case(tmp_path):
    def write(text, name="case.tile"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write
