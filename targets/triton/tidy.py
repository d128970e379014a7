"""Rewrite a kernel as a person would have written it, for an export.

The writer gives each access its own ranges and each value its own name, which does not suit a reader.
"""

import ast
import keyword
import re
from collections import Counter
from collections.abc import Mapping

from tilefuzz.ir.build import Names

_RANGE = re.compile(r"tl\.arange\(0, (\d+)\)")


def tidied(text: str) -> str:
    """Tidy the last function of a text, which is the kernel."""
    others, _, kernel = _parts(text)
    _share_ranges(kernel)
    while _drop_a_needless_name(kernel):
        pass
    _name_loads(kernel)
    _number_anew(kernel)
    # No string of a kernel holds a quote.
    return "\n\n\n".join([*others, ast.unparse(kernel).replace("'", '"')])


def without_unused(text: str) -> tuple[str, list[int]]:
    """Drop the kernel's parameters that it never names, and give the positions of the rest."""
    others, last, kernel = _parts(text)
    used, parameters = {name.id for name in _names(kernel)}, kernel.args.args
    kept = [position for position, each in enumerate(parameters) if each.arg in used]
    signature = ", ".join(ast.unparse(parameters[position]) for position in kept)
    last = re.sub(r"(?m)^def kernel\(.*", f"def kernel({signature}):", last)
    return "\n\n\n".join([*others, last]), kept


def _parts(text: str) -> tuple[list[str], str, ast.FunctionDef]:
    """Give the texts of the other functions, and the kernel as text and parsed."""
    *others, last = text.split("\n\n\n")
    (kernel,) = ast.parse(last).body
    assert isinstance(kernel, ast.FunctionDef)
    return others, last, kernel


def _names(kernel: ast.FunctionDef) -> list[ast.Name]:
    names = (node for node in ast.walk(kernel) if isinstance(node, ast.Name))
    return sorted(names, key=lambda name: (name.lineno, name.col_offset))


def _stores(kernel: ast.FunctionDef) -> Counter[str]:
    assigned = (name.id for name in _names(kernel) if isinstance(name.ctx, ast.Store))
    return Counter([*(each.arg for each in kernel.args.args), *assigned])


def _definitions(kernel: ast.FunctionDef) -> list[tuple[list[ast.stmt], ast.Assign, str]]:
    """List the assignments to a name that has no other, each with the body that holds it."""
    stores = _stores(kernel)
    bodies = (getattr(node, field, None) for node in ast.walk(kernel) for field in ("body", "orelse"))
    return [
        (body, stmt, stmt.targets[0].id)
        for body in bodies
        if isinstance(body, list)
        for stmt in body
        if isinstance(stmt, ast.Assign)
        and isinstance(stmt.targets[0], ast.Name)
        and stores[stmt.targets[0].id] == 1
    ]


def _remove(body: list[ast.stmt], stmt: ast.stmt) -> None:
    body[:] = [each for each in body if each is not stmt] or [ast.Pass()]


def _rename(kernel: ast.FunctionDef, new: Mapping[str, str]) -> None:
    for name in _names(kernel):
        name.id = new.get(name.id, name.id)


def _share_ranges(kernel: ast.FunctionDef) -> None:
    """Make each range of offsets once, ahead of all else."""
    names, shared = Names(_stores(kernel)), dict[int, str]()
    for body, stmt, name in _definitions(kernel):
        if name.startswith("offsets") and (whole := _RANGE.fullmatch(ast.unparse(stmt.value))):
            if (extent := int(whole[1])) not in shared:
                shared[extent] = names.fresh(f"r{extent}")
            _remove(body, stmt)
            _rename(kernel, {name: shared[extent]})
    for total in (node for node in ast.walk(kernel) if isinstance(node, ast.BinOp)):
        if (whole := _RANGE.fullmatch(ast.unparse(total.right))) and int(whole[1]) in shared:
            total.right = ast.copy_location(ast.Name(shared[int(whole[1])], ast.Load()), total.right)
    lines = (f"{name} = tl.arange(0, {extent})" for extent, name in sorted(shared.items()))
    kernel.body[:0] = ast.parse("\n".join(lines)).body


def _drop_a_needless_name(kernel: ast.FunctionDef) -> bool:
    """Drop one `b = a`, if nothing reads `b`, or if `a` has just been assigned and only this reads it."""
    definitions = _definitions(kernel)
    reads = Counter(name.id for name in _names(kernel) if isinstance(name.ctx, ast.Load))
    homes = {name: body for body, _, name in definitions}
    for body, stmt, name in definitions:
        if not isinstance(old := stmt.value, ast.Name):
            continue
        if not reads[name] or (homes.get(old.id) is body and reads[old.id] == 1):
            _remove(body, stmt)
            _rename(kernel, {old.id: name} if reads[name] else {})
            return True
    return False


def _name_loads(kernel: ast.FunctionDef) -> None:
    """Call `a` what is loaded from `A`."""
    names = Names([*_stores(kernel), *(name.id for name in _names(kernel))])
    for _, stmt, name in _definitions(kernel):
        source = re.match(r"(?:\w+\.load\()?([A-Z])(?:_desc)?\b", ast.unparse(stmt.value))
        if name.startswith("loaded") and source:
            _rename(kernel, {name: names.fresh(source[1].lower())})


def _number_anew(kernel: ast.FunctionDef) -> None:
    """Close the gaps in numbered names."""
    parameters = {each.arg for each in kernel.args.args}
    own = [name for name in _stores(kernel) if name not in parameters and re.search(r"_\d+$", name)]
    names = Names({*keyword.kwlist, *parameters, *(name.id for name in _names(kernel))} - set(own))
    _rename(kernel, {name: names.fresh(name.rpartition("_")[0]) for name in own})
