"""Write a case in Gluon: Triton's writer says what to compute, and `statements.py` then adds the layouts."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from tilefuzz.ir.case import Case
from tilefuzz.targets.gluon.functions import SIGMOID
from tilefuzz.targets.gluon.pipelines import PipelineWriter
from tilefuzz.targets.gluon.statements import add_layouts
from tilefuzz.targets.gluon.style import GluonStyle
from tilefuzz.targets.gluon.workspaces import SharedWorkspaces
from tilefuzz.targets.triton.helpers import jit_function
from tilefuzz.targets.triton.writer import Script, script_of

_LANGUAGE = "triton.experimental.gluon.language"
IMPORTS = ("import triton", "from triton.experimental import gluon", f"import {_LANGUAGE} as gl")
# The modules that a script imports if it uses them, each with its package.
_MODULES = {"libdevice": "extra", **dict.fromkeys(("ampere", "hopper", "blackwell"), "nvidia")}
_DECORATORS = {True: "@gluon.jit", False: "@gluon.constexpr_function"}
# The innermost layout that is worth a name.
_LAYOUT = re.compile(r"gl\.(?:amd\.)?(?!Slice|Auto|Coalesced)(\w+)Layout(\.\w+)?\([^()]*\)")


def write(case: Case, style: GluonStyle) -> Script:
    """Write a case in Gluon, or raise `UnsupportedError`."""
    writer = PipelineWriter(case, style)
    script = script_of(case, writer)
    defined = {
        each.name: each for each in ast.parse(script.function).body if isinstance(each, ast.FunctionDef)
    }
    workspaces = SharedWorkspaces(writer.in_shared, style, writer.functions)
    workspaces.rewrite(defined)
    add_layouts(defined, style, writer.functions.by_name, writer.owners)
    renamed = {
        "debug_barrier": "gl.barrier" if style.machine.ctas == 1 else "hopper.cluster.barrier",
        "PropagateNan": "triton.language.PropagateNan",
    }
    if "tl.sigmoid(" in script.function:
        renamed["sigmoid"] = writer.functions.name("sigmoid", SIGMOID)
    texts = [
        _definition(f"{name}({', '.join(each.parameters)})", each.lines, _DECORATORS[each.is_jit])
        for name, each in writer.functions.by_name.items()
    ]
    for name, each in defined.items():
        lines = [*(workspaces.declarations() if name == "kernel" else ()), *map(ast.unparse, each.body)]
        decorator = "@" + ast.unparse(each.decorator_list[0]).replace("triton.", "gluon.")
        texts.append(_definition(f"{name}({ast.unparse(each.args)})", lines, decorator))
    text = re.sub(r"\btl\.(\w+)", lambda found: renamed.get(found[1], f"gl.{found[1]}"), "\n\n\n".join(texts))
    used = [name for name in _MODULES if re.search(rf"\b{name}\.", text)]
    imports = (*IMPORTS, *(f"from {_LANGUAGE}.{_MODULES[name]} import {name}" for name in used))
    scratch = tuple(each for each in script.scratch if each not in writer.in_shared)
    return replace(script, function=text, imports=imports, scratch=scratch)


def _definition(signature: str, lines: Iterable[str], decorator: str) -> str:
    """Write a function, which begins by naming its layouts."""
    counts, named, body = Counter[str](), [], "\n".join(lines)
    while found := _LAYOUT.search(body):
        words = re.findall(r"[A-Z][a-z]+|[A-Z]+(?![a-z])", found[1])
        kind = "_".join(word.lower() for word in words if word != "Distributed")
        counts[kind] += 1
        named.append(f"{kind}_layout{counts[kind]}: gl.constexpr = {found[0]}")
        body = body.replace(found[0], f"{kind}_layout{counts[kind]}")
    return jit_function(signature, [*named, *body.splitlines()], decorator)
