"""Fill a target's templates, which extend the ones in this folder."""

import ast
import platform
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.targets.target import Report

WIDTH = 100
# An array of up to so many values is written whole.
LONGEST_PATTERN = 256


@dataclass(frozen=True)
class Values:
    """One run, as Python expressions by identifier.

    `either_sign` has the positions of unsigned zeros, and `intervals` the ends for inexact elements.
    """

    arguments: dict[str, str]
    expected: dict[str, str]
    either_sign: dict[str, list[int]]
    intervals: dict[str, tuple[str, str]]


def export_files(
    templates: Path, report: Report, stem: str, names: Mapping[str, str], **context: Any
) -> dict[str, str]:
    """Render `script.py.jinja`, as a script and as a test, and `issue.md.jinja`, from the folder `templates`.

    `names` has the identifier of each parameter. The context must hold `compiler` and `version`.
    """
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([templates, Path(__file__).parent]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(comment=_comment, fenced=_fenced, repr=repr)
    name = re.sub(r"\W+", "_", stem, flags=re.ASCII).strip("_") or "case"
    context |= {"report": report, "runs": _runs(report, names), "name": name, "system": platform.system()}
    template = environment.get_template("script.py.jinja")
    script, test = (template.render(context, as_test=as_test) for as_test in (False, True))
    issue = environment.get_template("issue.md.jinja").render(context | {"script": script})
    # A script called `tvm.py` would hide the compiler from itself.
    return {f"repro_{name}.py": script, f"test_{name}.py": test, f"issue_{name}.md": issue}


def module_parts(modules: Iterable[Path]) -> tuple[list[str], str]:
    """Split modules into their imports and all that follows those, for a script that holds their text."""
    imports: list[str] = []
    definitions = []
    for module in modules:
        text = module.read_text(encoding="utf-8")
        nodes = [node for node in ast.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports += map(ast.unparse, nodes)
        definitions.append("\n".join(text.splitlines()[nodes[-1].end_lineno :]).strip())
    return list(dict.fromkeys(imports)), "\n\n\n".join(definitions)


def _runs(report: Report, names: Mapping[str, str]) -> list[Values]:
    runs = []
    for run in report.expected:
        values = Values({}, {}, {}, {})
        for parameter in report.case.kernel.params:
            name, given = names[parameter.name], run.arguments[parameter.name]
            if not isinstance(parameter, Buffer):
                values.arguments[name] = repr(given.item())
                continue
            values.arguments[name] = _array(np.asarray(given), parameter)
            if run.written[parameter.name].any() or report.fault.verdict is Verdict.STRAY_WRITE:
                values.expected[name] = _array(run.buffers[parameter.name], parameter)
            if run.any_zero[parameter.name].any():
                values.either_sign[name] = np.flatnonzero(run.any_zero[parameter.name]).tolist()
            if parameter.name in run.intervals:
                low, high = run.intervals[parameter.name]
                values.intervals[name] = _array(low, parameter), _array(high, parameter)
        runs.append(values)
    return runs


def _array(values: NDArray[Any], buffer: Buffer) -> str:
    period = _period(values)
    items = ", ".join(map(repr, values[:period].tolist()))
    if len(items) > WIDTH // 2:
        items = "\n".join(["", *(f"    {line}" for line in textwrap.wrap(items, WIDTH - 20)), ""])
    if period < len(values):
        return f'np.resize(np.array([{items}], "{values.dtype.name}"), {buffer.shape})'
    reshape = f".reshape{buffer.shape}" if len(buffer.shape) > 1 else ""
    return f'np.array([{items}], "{values.dtype.name}"){reshape}'


def _period(values: NDArray[Any]) -> int:
    """Give the length of the pattern that a long array repeats, or its own length if there is none."""
    bits = values.view(f"u{values.itemsize}")
    repeats = np.flatnonzero(bits[1 : len(bits) // 2] == bits[0])[:LONGEST_PATTERN] + 1
    periods = (int(n) for n in repeats if len(bits) > LONGEST_PATTERN and np.array_equal(bits[n:], bits[:-n]))
    return next(periods, len(values))


def _comment(text: str) -> str:
    """Wrap text as a Python comment, which it stays whatever it holds."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, WIDTH, initial_indent="# ", subsequent_indent="# ")


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
