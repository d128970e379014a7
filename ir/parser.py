"""Read a `.tile` file into a well-typed case."""

import ast
import threading
import warnings
from pathlib import Path
from typing import cast, get_args

from tilefuzz.ir import limits
from tilefuzz.ir.case import FORMAT, Case, CaseError
from tilefuzz.ir.schedules import check_schedule
from tilefuzz.ir.statements import Level
from tilefuzz.ir.syntax import data, statements
from tilefuzz.ir.syntax.literals import error, excerpt, integer, items, string
from tilefuzz.ir.typecheck import verify

FUNCTIONS = ("kernel", "schedule")
VALUES = ("format", "level", "inputs", "options", "origin", "known", "targets")
TOO_DEEP = f"nested too deeply: the limit is {limits.STATEMENT_DEPTH} statements, {limits.TREE_DEPTH} in all"
# Neither `catch_warnings` nor, in some releases of Python, `ast.parse` is safe in two threads at once.
_PARSING = threading.Lock()


def read_case(path: Path | str) -> Case:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limits.TEXT_CHARACTERS + 1)
    except OSError as problem:
        raise CaseError(f"cannot be read: {problem.strerror}") from None
    except UnicodeDecodeError:
        raise CaseError("is not UTF-8 text; save it as UTF-8") from None
    # Only here, since a case within the limit can print as a longer text.
    if len(text) > limits.TEXT_CHARACTERS:
        raise CaseError(f"the text is longer than the limit of {limits.TEXT_CHARACTERS} characters")
    return parse(text)


def parse(text: str) -> Case:
    """Read a case, or raise `CaseError`.

    Whether it has exactly one right answer is for the interpreter to say.
    """
    tree = syntax_tree(text)
    functions, values = sections(tree)
    if "kernel" not in functions:
        raise CaseError("there is no def kernel(...)", 1)
    level = string(values["level"], "level") if "level" in values else "source"
    if level not in get_args(Level):
        raise error(values["level"], f"level must be one of {', '.join(get_args(Level))}")
    others = [node for name, node in functions.items() if name not in FUNCTIONS]
    kernel = statements.kernel(functions["kernel"], others, cast(Level, level))
    try:
        verify(kernel)
    except CaseError as problem:
        raise CaseError(problem.message, problem.line or functions["kernel"].lineno) from None
    schedule = data.schedule(functions["schedule"]) if "schedule" in functions else ()
    check_schedule(kernel, schedule)
    if level == "source":
        values.setdefault("inputs", ast.copy_location(ast.Dict([], []), functions["kernel"]))
    return Case(
        kernel,
        schedule,
        data.inputs(values["inputs"], kernel) if "inputs" in values else ({},),
        data.options(values["options"]) if "options" in values else {},
        ast.get_docstring(tree, clean=False) or "",
        string(values["origin"], "origin") if "origin" in values else "",
        tuple(map(data.known_failure, items(values["known"], "known"))) if "known" in values else (),
        tuple(string(name, "a target") for name in items(values["targets"], "targets"))
        if "targets" in values
        else (),
    )


def syntax_tree(text: str) -> ast.Module:
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError as problem:
        message = TOO_DEEP if problem.msg.startswith("too many") else f"syntax error: {problem.msg}"
        raise CaseError(message, problem.lineno or 1) from None
    except (RecursionError, MemoryError):
        raise CaseError(TOO_DEEP) from None
    except ValueError as problem:
        raise CaseError(f"syntax error: {problem}") from None
    check_size(tree)
    return tree


def check_size(tree: ast.Module) -> None:
    """Refuse a tree that is too deep, or too large once chained comparisons are written out."""
    kernel_nodes = 0
    stack: list[tuple[ast.AST, int, int, int]] = [
        (node, 0, 0, isinstance(node, ast.FunctionDef)) for node in tree.body
    ]
    while stack:
        node, depth, indent, copies = stack.pop()
        kernel_nodes += copies
        if depth > limits.TREE_DEPTH or indent > limits.STATEMENT_DEPTH + 1:
            raise error(node, TOO_DEEP)
        if kernel_nodes > limits.KERNEL_NODES:
            raise error(node, f"the kernel is larger than the limit of {limits.KERNEL_NODES} nodes")
        chain = node.values if isinstance(node, ast.BoolOp) else getattr(node, "comparators", [node])
        shared = chain[:-1] if isinstance(node, ast.Compare) else []
        for child in ast.iter_child_nodes(node):
            if hasattr(child, "lineno") or isinstance(child, ast.withitem | ast.arguments):
                # An `elif` starts in its `if`'s column.
                indents = isinstance(child, ast.stmt) and child.col_offset > getattr(node, "col_offset", 0)
                twice = len(shared) <= limits.TREE_DEPTH and child in shared
                stack.append((child, depth + len(chain), indent + indents, copies * (1 + twice)))


def sections(tree: ast.Module) -> tuple[dict[str, ast.FunctionDef], dict[str, ast.expr]]:
    functions: dict[str, ast.FunctionDef] = {}
    values: dict[str, ast.expr] = {}
    for node in tree.body:
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) if name in functions or name in values:
                raise error(node, f"{name} is defined twice")
            case ast.FunctionDef(name) if name in FUNCTIONS or name not in statements.RESERVED:
                functions[name] = node
            case ast.Assign([ast.Name(name)], value) if name in VALUES:
                values[name] = value
                if name == "format" and not 1 <= integer(value, "format") <= FORMAT:
                    raise error(
                        node, f"this tilefuzz reads formats 1 to {FORMAT}, not {excerpt(value)}; upgrade it"
                    )
            case _ if not statements.is_filler(node):
                raise error(node, f"{excerpt(node)} is not one of: {', '.join(FUNCTIONS + VALUES)}")
    return functions, values
