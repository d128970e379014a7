"""Finding tools and choosing passes. None of this needs a compiler."""

import pytest

from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.targets.target import UsageError
from tilefuzz.targets.triton_linalg.tools import Tools, pass_words


def program(path, script="cat"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_three_dots_stand_for_the_tools_usual_passes():
    tools = Tools("/bin/triton-shared-opt", "", "")
    assert tools.passes("--cse ... '--a-b=x=1 y=2'") == [
        "--cse",
        "--triton-to-linalg-experimental",
        "--a-b=x=1 y=2",
    ]


def test_an_unknown_tool_needs_its_passes_named():
    with pytest.raises(UsageError, match="name the passes of /bin/my-opt"):
        Tools("/bin/my-opt", "", "").passes("...")


@pytest.mark.parametrize(
    "text", ["", "'--cse", "cse", "-o out", "--o=out", "--load-pass-plugin=x", "--a-b=c=d/e"]
)
def test_passes_are_nothing_but_passes(text):
    with pytest.raises(UsageError, match="passes"):
        pass_words(text)


def test_a_missing_tool_says_which_option_names_it(tmp_path):
    with pytest.raises(BrokenEnvironmentError, match="--option tool=PATH"):
        Tools.find({"tool": str(tmp_path / "nothing")})


def test_a_program_that_is_no_such_tool_is_found_out_at_once(tmp_path):
    good, bad = program(tmp_path / "good"), program(tmp_path / "bad", "echo what >&2; exit 2")
    Tools(good, good, good).require_working([])
    with pytest.raises(BrokenEnvironmentError, match=r"bad does not take an empty MLIR module\. what"):
        Tools(good, bad, good).require_working([])


def test_a_tool_has_the_version_of_its_package_or_else_its_hash(tmp_path):
    owned, loose = program(tmp_path / "triton/bin/opt"), program(tmp_path / "triton/bin/other")
    (info := tmp_path / "triton_x-1.2.dist-info").mkdir()
    (info / "METADATA").write_text("Name: triton-x\nVersion: 1.2\n")
    (info / "RECORD").write_text("triton/bin/opt,,\n")
    assert Tools(owned, "", "").version() == "1.2+triton.x"
    before = Tools(loose, "", "").version()
    program(tmp_path / "triton/bin/other", "cat -")
    assert before.startswith("0+sha")
    assert Tools(loose, "", "").version() != before
