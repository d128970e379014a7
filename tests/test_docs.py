"""Every link of the docs leads somewhere, and every Python example runs as it stands.

An example that imports nothing is a case, or part of one.
"""

import re
import runpy
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.examples import PAGES, examples_of
from tilefuzz import Checker, parse
from tilefuzz.ir.schedules import is_tuned

EXAMPLES = {f"{page.name}-{n}": text for page in PAGES for n, text in enumerate(examples_of(page), start=1)}
# It has the names that the parts of a case refer to.
KERNEL = """
def kernel(A: i32[8], C: i32[8]):
    for i in range(8):
        with block("C"):
            v = spatial(8, i)
            C[v] = A[v] + 1
"""


def kind_of(example):
    if not re.search(r"^(import|from) ", example, re.MULTILINE):
        return "case"
    if "import triton" in example:
        return "program"  # Triton's own tests give it to `tilefuzz run`.
    return "test" if "def test_" in example else "script"


def each_example(kind):
    chosen = {name: text for name, text in EXAMPLES.items() if kind_of(text) == kind}
    assert chosen
    return pytest.mark.parametrize("example", chosen.values(), ids=list(chosen))


@pytest.fixture(scope="module")
def checker():
    with Checker() as opened:
        yield opened


@each_example("case")
def test_a_case_passes(checker, example):
    case = parse(example if "def kernel(" in example else KERNEL + example)
    if is_tuned(case.schedule):
        assert "has no such step" in checker.check(case).message
        case = replace(case, schedule=())
    outcome = checker.check(case)
    assert outcome.verdict == "pass", outcome


@each_example("script")
def test_a_script_prints_what_its_comments_say(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(example, encoding="utf-8")
    runpy.run_path("example.py")
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", example)


@each_example("test")
def test_a_test_passes_in_a_users_project(example, tmp_path):
    (tmp_path / "test_example.py").write_text(example, encoding="utf-8")
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == pytest.ExitCode.OK, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / path if path else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
