import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tilefuzz.harness.checking.worker import Worker
from tilefuzz.harness.commands.cli import main
from tilefuzz.targets.builtin import BuiltinTarget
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
def in_process(tmp_path, monkeypatch, capsys):
    """Like `tilefuzz`, but the command and its one job run in this process, which saves starting any."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*args, status=0):
        targets = {}

        def submit(worker, _, task, args, kwargs):
            if worker not in targets:
                targets[worker] = opened.enter_context(closing(worker.target_class(worker.settings)))
            return task(targets[worker], *args, **kwargs)

        jobs = ["--jobs", "1"] * (args[0] == "fuzz")
        monkeypatch.setattr(sys, "argv", ["tilefuzz", *map(str, args), *jobs])
        with (
            ExitStack() as opened,
            patch.object(Worker, "_submit", submit),
            pytest.raises(SystemExit) as ending,
        ):
            main()
        stdout, stderr = capsys.readouterr()
        assert ending.value.code == status, stdout + stderr
        assert "Traceback" not in stderr
        lines = [json.loads(line) for line in stdout.splitlines()] if "--json" in args else None
        return SimpleNamespace(stdout=stdout, stderr=stderr, json=lines)

    return run


@pytest.fixture
def build(monkeypatch):
    """Change the built-in compiler for `in_process`: give it a version, and a fault for chosen cases."""
    sound = BuiltinTarget.run

    def change(version, fault=lambda case: None):
        def run(target, cases, **how):
            results = zip(sound(target, cases, **how), map(fault, cases), strict=True)
            return [
                Result(fault=own, device="emulator", failed_in="codegen") if own else r for r, own in results
            ]

        monkeypatch.setattr(BuiltinTarget, "version", version)
        monkeypatch.setattr(BuiltinTarget, "run", run)

    return change


@pytest.fixture
def install_target(tmp_path, monkeypatch):
    """Make a module's class a target, as pip would from a package's entry point."""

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

    return install


@pytest.fixture
def faulty(install_target, tmp_path, monkeypatch):
    """The arguments that choose the built-in compiler with a defect."""
    install_target("faulty", "faulty:FaultyTarget", (Path(__file__).parent / "site/faulty.py").read_text())
    monkeypatch.setenv("FAULTY_MARKER", str(tmp_path / "failed-once"))
    return lambda defect: ("--target", "faulty", "--option", f"defect={defect}")


@pytest.fixture
def write_case(tmp_path):
    def write(text, name="case.tile"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write
