"""Write small cases in Triton."""

import ast
from textwrap import dedent, indent

from tilefuzz.ir.parser import parse
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.writer import write


def case_of(body, signature, inputs="{}"):
    return parse(f"def kernel({signature}):\n{indent(dedent(body), '    ')}\ninputs = {inputs}")


def script(body, signature="A: i32[64], B: i32[64]", inputs="{}", **style):
    return write(case_of(body, signature, inputs), Style(**{"other": False} | style))


def written(*arguments, **keywords):
    """Give the body of the kernel."""
    function = script(*arguments, **keywords).function
    ast.parse(function)
    return dedent(function.partition("def kernel")[2].partition("\n")[2])


def text(lines):
    return dedent(lines).strip()
