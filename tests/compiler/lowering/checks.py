"""Ways to hold the lowering to the interpreter."""

import re
from functools import cache
from textwrap import dedent

from tilefuzz.compiler.pipeline import passes
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_kernel
from tilefuzz.oracles.compare import judge_runs, judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.target import Settings


def case_of(text):
    return parse(dedent(text))


def assert_lowers(names, before, after, **options):
    """A pass, or a tuple of passes, turns one text into the other."""
    kernel = kernel_of(before)
    for name in names if isinstance(names, tuple) else [names]:
        kernel = passes(**options)[name](kernel)
    assert print_kernel(kernel) == print_kernel(kernel_of(after)), print_kernel(kernel)


def assert_keeps(name, text):
    assert_lowers(name, text, text)


def kernel_of(text):
    """A stage. Its scalars need no values."""
    text = dedent(text).partition("inputs =")[0]
    scalars = dict.fromkeys(re.findall(r"(\w+): i\d+[,)]", text), 0)
    level = "" if "level =" in text else 'level = "lowered"'
    return parse(f"{level}\n{text}\ninputs = {scalars}").kernel


@cache
def emulated(*plants, arch=None):
    return BuiltinTarget(Settings(device="emulator", arch=arch, plants=plants))


def assert_right(case, arch=None):
    """Every stage and the PTX compute what the source does."""
    target, expected = emulated(arch=arch), expect(case)
    (result,) = target.run([case])
    assert result.fault is None, (result.failed_in, result.fault)
    for stage in target.stages(case):
        assert (fault := judge_stage(expected, stage.kernel)) is None, (stage.name, fault)
    assert (fault := judge_runs(expected, result.observations)) is None, fault
