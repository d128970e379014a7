import pytest

from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.target import Report

CASE = """
def kernel(A: bf16[2, 2], B: bf16[3]):
    B[0] = A[0, 0] - A[0, 0]
    B[1] = A[0, 1]
    B[2] = A[1, 0]

inputs = {"A": [1, -0.0, "nan", "-inf"], "B": [5, 6, 7]}
"""
# A compiler that is only NumPy: the kernel is the statement `change`.
SCRIPT = """{% extends "base.py.jinja" %}
{% block program %}
def build():
    return True
{% endblock %}
{% block launch %}
def run(kernel, arguments):
    A, B = arguments["A"].copy(), arguments["B"].copy()
    {{ change }}
    return {"A": A, "B": B}
{% endblock %}
"""
ISSUE = '{% import "behaviour.md.jinja" as behaviour %}{{ behaviour.actual(report) }}'


def files(folder, change, message="wrong", stem="bug", text=CASE, **told):
    (folder / "script.py.jinja").write_text(SCRIPT)
    (folder / "issue.md.jinja").write_text(ISSUE)
    case = parse(text)
    report = Report(case, expect(case), Fault(Verdict.WRONG_VALUE, message), "Pass", "cpu", "", "", **told)
    return export_files(
        folder, report, stem, {"A": "A", "B": "B"}, compiler="Toy", version="1", change=change
    )


@pytest.mark.parametrize("change", ["B[:] = 0.0, -0.0, nan", "B[:] = -0.0, -0.0, -nan"])
def test_the_script_allows_any_nan_and_either_sign_of_a_computed_zero(tmp_path, capsys, change):
    exec(files(tmp_path, change)["repro_bug.py"], {"__name__": "__main__"})
    assert capsys.readouterr().out == "passed\n"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("B[:] = 0.0, 0.0, nan", r"B differs at \[1\]"),
        ("B[:] = 1.0, -0.0, nan", r"B differs at \[0\]"),
        ("B[:] = 0.0, -0.0, nan; A[1, 1] = inf", r"A differs at \[3\]"),
    ],
)
def test_the_test_fails_on_any_other_difference(tmp_path, change, complaint):
    namespace = {}
    exec(files(tmp_path, change)["test_bug.py"], namespace)
    with pytest.raises(AssertionError, match=complaint):
        namespace["test_bug"]()


def test_the_script_holds_an_inexact_element_to_its_interval(tmp_path):
    text = "def kernel(A: f32[2], B: f32[2]):\n    B[0] = A[1] / 3"
    exec(files(tmp_path, "B[0] = 2 / 3 + 1e-7", text=text)["repro_bug.py"], {"__name__": "__main__"})
    for change, at in (("B[0] = 2 / 3 + 1e-6", 0), ("B[:] = 2 / 3, 19.000002", 1)):
        with pytest.raises(AssertionError, match=rf"B differs at \[{at}\]"):
            exec(files(tmp_path, change, text=text)["repro_bug.py"], {"__name__": "__main__"})


def test_messages_and_file_names_stay_text(tmp_path):
    texts = files(tmp_path, "pass", message='"""\nraise SystemExit\r```\0', stem="../größe 1")
    assert sorted(texts) == ["issue_gr_e_1.md", "repro_gr_e_1.py", "test_gr_e_1.py"]
    exec(texts["test_gr_e_1.py"], {})
    assert texts["issue_gr_e_1.md"].startswith("````\n")


def test_the_issue_says_what_ran_the_case_and_links_a_report_like_it(tmp_path):
    issue = files(tmp_path, "pass", link="https://example.org/7")["issue_bug.md"]
    assert (
        "tilefuzz, a fuzzer, found this. The compiled program ran natively on the CPU. No GPU has run it."
        in issue
    )
    assert "It looks like https://example.org/7," in issue
    plain = files(tmp_path, "pass", had_gpu=True)["issue_bug.md"]
    assert "No GPU" not in plain
    assert "looks like" not in plain
