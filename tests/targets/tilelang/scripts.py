"""Write small cases in TileLang, as text to compare."""

import ast
from textwrap import dedent

from tilefuzz.ir.parser import parse
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.writer import write


def written(body, signature="A: i32[8], B: i32[8]", **style):
    """The lines from `with T.Kernel` on."""
    indented = "".join(f"    {line}\n" for line in dedent(body).strip().splitlines())
    source = write(parse(f"def kernel({signature}):\n{indented}"), Style(**style)).text
    ast.parse(source)
    return dedent(source[source.index("    with T.Kernel") :]).strip()


def text(lines):
    return dedent(lines).strip()
