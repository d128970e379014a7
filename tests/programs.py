"""Run programs under `tilefuzz run`, as a user does."""

import subprocess
import sys
import textwrap

RUN = [sys.executable, "-m", "tilefuzz", "run"]


def write_program(folder, *parts, name="program.py"):
    (folder / name).write_text("\n".join(map(textwrap.dedent, parts)), encoding="utf-8")
    return name


def run_in(folder, *words, status=0, **options):
    done = subprocess.run([*RUN, *map(str, words)], cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    done.summary = done.stderr.splitlines()[-1].removeprefix("tilefuzz: ")
    return done


def run_text(python, folder, *parts, status=0, arch="sm_90"):
    return run_in(folder, "--python", python, "--arch", arch, write_program(folder, *parts), status=status)
