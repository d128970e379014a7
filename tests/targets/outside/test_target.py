"""What `OutsideTarget` does for a subclass. The standard library's `json` stands in for a compiler."""

from contextlib import closing
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Compiler
from tilefuzz.targets.outside.target import OutsideTarget
from tilefuzz.targets.target import Result, Settings, Stage

INTEGERS, FLOATS = (parse(f"def kernel(A: {dtype}[1]): A[0] = 1") for dtype in ("i32", "f32"))


class Toy(OutsideTarget):
    name = "toy"
    device = "cpu"

    def script(self, case):
        if case.kernel.params[0].dtype.is_float:
            raise UnsupportedError("it has no floats")
        return SimpleNamespace(text="the script")

    def build(self, case, tag, skip_refused):
        return Result(last_stage=Stage(f"case {tag}", None, self.script(case).text))

    def read_stages(self, case):
        yield Stage("parse", None, self.script(case).text)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    runner = tmp_path / "handlers.py"
    runner.write_text("HANDLERS = {}\n")
    monkeypatch.setattr(Toy, "compiler", Compiler("Toy", "json", "0", "", runner), raising=False)
    with closing(Toy(Settings("toy"))) as target:
        yield target


def test_an_unsupported_case_leaves_the_rest_of_its_batch_alone(toy):
    assert toy.run([FLOATS, INTEGERS]) == [
        Result(fault=Fault(Verdict.UNSUPPORTED, "it has no floats"), device="cpu"),
        Result(last_stage=Stage("case 1", None, "the script"), device="cpu"),
    ]


def test_an_unsupported_case_has_a_comment_for_its_source_and_no_stages(toy):
    assert toy.source(FLOATS) == "# Toy cannot express this case: it has no floats\n"
    assert list(toy.stages(FLOATS)) == []
    assert toy.source(INTEGERS) == "the script"
    assert [stage.name for stage in toy.stages(INTEGERS)] == ["parse"]


def test_a_style_takes_only_the_options_that_are_its_fields(toy):
    @dataclass
    class Style:
        width: int = 1
        staged: bool = False

    case = replace(INTEGERS, options={"toy": {"width": 4, "backend": "x"}, "other": {"staged": True}})
    assert toy.styled(case, Style()) == Style(width=4, staged=False)
