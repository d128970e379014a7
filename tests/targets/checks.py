"""Check and export cases on a real target."""

import subprocess
from dataclasses import replace
from pathlib import Path

from tilefuzz import corpus
from tilefuzz.harness.campaign.titles import title_of
from tilefuzz.harness.checking.checker import check_text, export_texts
from tilefuzz.ir.parser import read_case
from tilefuzz.ir.printer import print_case
from tilefuzz.oracles.expected import expect


def example(name):
    return read_case(next(Path(corpus.__file__).parent.glob(f"*/{name}.tile")))


def check(target, case, skip_refused=False):
    return check_text(target, print_case(case), expect(case), skip_refused)


def exported(target, case, shown=None):
    """The files for the failure of `case`, with the program of `shown` if that is given."""
    outcome = check(target, case)
    told = {"title": title_of(case, outcome)}
    outcome = replace(outcome, differences=()) if shown and shown is not case else outcome
    return export_texts(target, print_case(shown or case), outcome, "bug", told)


def run(python, folder, files, as_test=False):
    """Run the script among an export's files, or its test."""
    for name, text in files.items():
        (folder / name).write_text(text)
    command = ["-c", "import test_bug; test_bug.test_bug()"] if as_test else ["repro_bug.py"]
    return subprocess.run([python, *command], cwd=folder, capture_output=True, text=True, check=False)
