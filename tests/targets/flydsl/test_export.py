from dataclasses import replace
from textwrap import dedent

import pytest

from tests.targets.checks import example, exported, run
from tests.targets.flydsl.test_target import RIGHT
from tilefuzz.ir.parser import parse

pytestmark = pytest.mark.flydsl


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("hierarchical-reduced-predicate", "vector.extract_strided_slice"),
        ("flydsl-loop-variable-shifts-unsigned", "Mismatched elements"),
        ("flydsl-unsigned-byte", "Mismatched elements"),
    ],
)
def test_the_script_fails_while_the_bug_exists(flydsl, flydsl_python, tmp_path, name, complaint):
    files = exported(flydsl, example(name))
    assert "tilefuzz" not in files["repro_bug.py"]
    result = run(flydsl_python, tmp_path, files)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_the_test_passes_once_the_kernel_is_right(flydsl, flydsl_python, tmp_path):
    right = parse(dedent(RIGHT["scalars of every type"]))
    files = exported(flydsl, example("flydsl-constant-remainder-floors"), shown=right)
    assert run(flydsl_python, tmp_path, files, as_test=True).returncode == 0


def test_the_script_is_written_with_the_options_of_its_case(flydsl, flydsl_python, tmp_path):
    case = example("flydsl-and-drops-condition")
    cured = replace(case, options={"flydsl": {"bitwise": True}})
    files = exported(flydsl, case, shown=cured)
    assert run(flydsl_python, tmp_path, files).returncode == 0


def test_the_issue_has_the_version_and_the_blame_and_needs_no_cpu_runner_for_a_failed_build(flydsl):
    issue = exported(flydsl, example("hierarchical-reduced-predicate"))["issue_bug.md"]
    assert f"FlyDSL {flydsl.version}" in issue
    assert "fails to compile in `fly-promote-regmem-to-vectorssa`" in issue
    assert "llvmlite" not in issue
