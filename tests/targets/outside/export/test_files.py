import sys
from dataclasses import replace

import numpy as np

from tests.targets.checks import run
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.compare import Difference
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.export.arrays import Library
from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.outside.export.steps import Passing
from tilefuzz.targets.target import Report

CASE = """
def kernel(A: bf16[2, 2], B: bf16[3]):
    B[0] = A[0, 0] - A[0, 0]
    B[1] = A[0, 1]
    B[2] = A[1, 0]

inputs = {"A": [1, -0.0, "nan", "-inf"], "B": [5, 6, 7]}
"""
# A compiler that is only NumPy: the kernel is the statement `change`.
SCRIPT = '{% extends "base.py.jinja" %}{% block launch %}{{ change }}\n{% endblock %}'
ISSUE = """{% extends "form.md.jinja" %}{% import "behaviour.md.jinja" as behaviour %}
{% block form %}{{ behaviour.actual(report) }}{{ title }}
{%- block reproducer %}SCRIPT{% endblock %}{% endblock %}"""


def files(folder, change, stem="bug", text=CASE, **told):
    (folder / "script.py.jinja").write_text(SCRIPT)
    (folder / "issue.md.jinja").write_text(ISSUE)
    case = parse(text)
    report = Report(case, expect(case), Fault(Verdict.WRONG_VALUE, "wrong"), "Pass", "cpu", "", "")
    names = {each.name: each.name for each in case.kernel.params}
    context = {"compiler": "Toy", "version": "1", "change": change}
    return export_files(folder, replace(report, **told), stem, names, Passing(Library("np")), **context)


def passes(*given, **more):
    namespace = {}
    exec(files(*given, **more)["test_bug.py"], namespace)
    try:
        namespace["test_bug"]()
    except AssertionError:
        return False
    return True


def test_the_script_allows_any_nan_and_either_sign_of_a_computed_zero(tmp_path):
    assert passes(tmp_path, "B[:] = 0.0, -0.0, np.nan")
    assert passes(tmp_path, "B[:] = -0.0, -0.0, -np.nan")
    assert not passes(tmp_path, "B[:] = 1.0, -0.0, np.nan")
    assert not passes(tmp_path, "B[:] = 0.0, -0.0, 1.0")


def test_a_zero_of_the_wrong_sign_fails_the_script(tmp_path):
    wrong = [Difference(1, "B", 1, -0.0, 0.0, False)]
    assert passes(tmp_path, "B[1] = -0.0", wrong=wrong)
    assert not passes(tmp_path, "B[1] = 0.0", wrong=wrong)


def test_a_stray_write_is_asserted_in_the_buffer_that_got_it(tmp_path):
    wrong = [Difference(1, "A", 0, 1.0, 9.0, True)]
    assert passes(tmp_path, "pass", wrong=wrong)
    assert not passes(tmp_path, "A[0, 0] = 9", wrong=wrong)


def test_the_script_holds_an_inexact_element_to_its_interval(tmp_path):
    text = "def kernel(A: f32[2], B: f32[2]):\n    B[0] = A[1] / 3"
    for wrong in ([], [Difference(1, "B", 0, 2 / 3, 0.7, False, (0.6666665, 0.6666668))]):
        assert passes(tmp_path, "B[0] = 2 / 3 + 1e-7", text=text, wrong=wrong)
        assert not passes(tmp_path, "B[0] = 2 / 3 + 2e-6", text=text, wrong=wrong)


def test_a_large_case_gives_a_short_script_and_its_data_apart(tmp_path):
    values = np.random.default_rng(0).integers(-999, 999, 500).tolist()
    text = f"def kernel(A: i32[500], torch: i32[500]):\n    torch[:] = A[:]\ninputs = {{'A': {values}}}"
    wrong = [Difference(1, "torch", 300, values[300], 0, False)]
    for change, status in (("torch_1[:] = A", 0), ("torch_1[:300] = A[:300]", 1)):
        texts = files(tmp_path, change, text=text, wrong=wrong)
        assert len(texts["repro_bug.py"].splitlines()) < 12
        done = run(sys.executable, tmp_path, texts)
        assert (done.returncode, "Mismatched" in done.stderr) == (status, bool(status))


def test_messages_and_file_names_stay_text(tmp_path):
    fault = Fault(Verdict.INTERNAL_ERROR, '```"""\rraise SystemExit\0\\')
    texts = files(tmp_path, "pass", stem="../größe 1", fault=fault)
    assert sorted(texts) == ["issue_gr_e_1.md", "repro_gr_e_1.py", "test_gr_e_1.py"]
    exec(texts["test_gr_e_1.py"], {})
    assert texts["issue_gr_e_1.md"].startswith("````\n")


def test_the_issue_says_what_ran_the_case_and_links_a_report_like_it(tmp_path):
    issue = files(tmp_path, "pass", seen_by="emulator", link="https://example.org/7")["issue_bug.md"]
    assert "tilefuzz, a fuzzer, found this. The kernel's PTX ran on tilefuzz's emulator" in issue
    assert "No GPU has run it." in issue
    assert "This may be the same bug as https://example.org/7." in issue
    plain = files(tmp_path, "pass", seen_by="gpu", had_gpu=True)["issue_bug.md"]
    assert "No GPU" not in plain
    assert "same bug" not in plain


def test_what_is_reported_already_gets_a_comment_with_no_title(tmp_path):
    told = {"link": "https://example.org/7", "is_reported": True, "title": "A title"}
    comment = files(tmp_path, "pass", **told)["issue_bug.md"]
    assert comment.startswith(
        "<!-- This is reported already. Post it as a comment on https://example.org/7 -->"
    )
    assert ("Toy 1" in comment, "SCRIPT" in comment, "A title" in comment) == (True, True, False)
