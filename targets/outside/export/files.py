"""Fill a target's templates, which extend the ones in this folder."""

import ast
import platform
import re
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tilefuzz.targets.outside.export.arrays import WIDTH
from tilefuzz.targets.outside.export.steps import Passing, Steps
from tilefuzz.targets.target import Report


def export_files(
    templates: Path,
    report: Report,
    stem: str,
    names: Mapping[str, str],
    passing: Passing | None,
    **context: Any,
) -> dict[str, str]:
    """Render a folder's `script.py.jinja`, as a script and as a test, its `issue.md.jinja`, and any support.

    `names` has the identifier of each parameter. `passing` is None if nothing is launched. The context must
    hold `compiler` and `version`, and may name the `helpers` that `support.py.jinja` defines.
    """
    name, steps = identifier(stem), passing and Steps(report, names, passing)
    context = {"helpers": [], **context, "report": report, "name": name, "steps": steps}
    context["title"] = report.title or report.fault.verdict
    context["imported"] = [*context["helpers"], *(steps.apart if steps else ())]
    context["library"] = passing and passing.library.module
    script, test = (render(templates, "script.py", context | {"as_test": each}) for each in (False, True))
    support = render(templates, "apart.py", context).rstrip() + "\n" if context["imported"] else ""
    issue = render(templates, "issue.md", context | {"script": script, "support": support})
    # A script called `tvm.py` would hide the compiler from itself.
    files = {f"repro_{name}.py": script, f"test_{name}.py": test, f"issue_{name}.md": issue}
    return files | ({f"support_{name}.py": support} if support else {})


def identifier(stem: str) -> str:
    return re.sub(r"\W+", "_", stem, flags=re.ASCII).strip("_") or "case"


def render(templates: Path, file: str, context: Mapping[str, Any]) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([templates, Path(__file__).parent]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(comment=_comment, fenced=_fenced, repr=repr, literal=_literal, plain=_plain)
    return environment.get_template(f"{file}.jinja").render({**context, "system": platform.system()})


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


def _comment(text: str, mark: str = "#") -> str:
    """Wrap text as a comment of two lines at most, which it stays whatever it holds."""
    printable = "".join(each if each.isprintable() and each != "\\" else " " for each in text)
    return textwrap.fill(
        printable, WIDTH, initial_indent=f"{mark} ", subsequent_indent=f"{mark} ", max_lines=2
    )


def _plain(message: str) -> str:
    """Take out what only a campaign needs: the number of the run, and the tags that keep a batch apart."""
    return re.sub(r" \(run 1\)|_case\d+\b|\bcase\d+_", "", message)


def _literal(value: object) -> str:
    """Write a value whose strings hold no quotes."""
    return repr(value).replace("'", '"')


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
