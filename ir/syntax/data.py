"""Read what stands beside the kernel: inputs, options, known failures and the schedule."""

import ast
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tilefuzz.ir import limits
from tilefuzz.ir.case import Cycle, KnownFailure, Options, OptionValue, Ref, Run, Step
from tilefuzz.ir.dtypes import Number
from tilefuzz.ir.expressions import Buffer, Var
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.statements import Kernel
from tilefuzz.ir.syntax.literals import (
    SPECIAL_FLOATS,
    arguments,
    error,
    excerpt,
    integer,
    items,
    nearest,
    number,
    string,
)
from tilefuzz.ir.syntax.statements import is_filler

KNOWN_VERDICTS = [
    verdict.value
    for verdict in Verdict
    if (verdict.is_finding or verdict.is_declined) and verdict is not Verdict.NEWLY_DECLINED
]
KNOWN_DETAILS = ("versions", "blame", "message", "device", "link", "intended", "title", "cause")


def entries(node: ast.expr, what: str) -> dict[str, ast.expr]:
    if not isinstance(node, ast.Dict):
        raise error(node, f"{what} must be a dict, not {excerpt(node)}")
    found: dict[str, ast.expr] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        # Python normalises identifiers, so a key must be normalised to match one.
        name = unicodedata.normalize("NFKC", string(key or value, f"a key of {what}"))
        if name in found:
            raise error(value, f"{name!r} is given twice")
        found[name] = value
    return found


def inputs(node: ast.expr, kernel: Kernel) -> tuple[Run, ...]:
    runs = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    if not 1 <= len(runs) <= limits.RUNS:
        raise error(node, f"inputs has {len(runs)} runs; a case has from 1 to {limits.RUNS}")
    if len(runs) * sum(buffer.size for buffer in kernel.buffers) > limits.TOTAL_ELEMENTS:
        raise error(node, f"all runs together have more than the limit of {limits.TOTAL_ELEMENTS} elements")
    return tuple(run(one, kernel) for one in runs)


def run(node: ast.expr, kernel: Kernel) -> Run:
    given = entries(node, "a run of inputs")
    params = {param.name: param for param in kernel.params}
    for name, value in given.items():
        if name not in params:
            raise error(value, f"the kernel has no parameter {name!r}")
    for scalar in kernel.scalars:
        if scalar.name not in given:
            raise error(node, f"inputs must give the scalar {scalar.name} a value")
    return {name: argument(given[name], param) for name, param in params.items() if name in given}


def argument(node: ast.expr, param: Buffer | Var) -> Number | tuple[Number, ...]:
    if isinstance(param, Var):
        return held(node, single(node), param)
    match node:
        case ast.Call(ast.Name("cycle")):
            pattern = items(arguments(node, "cycle([1, 2, 3])", 1)[0], "what cycle repeats")
            if not pattern:
                raise error(node, "cycle needs at least one value to repeat")
            return Cycle([held(item, single(item), param) for item in pattern], param.size)
    is_flat = not any(is_sequence(item) for item in getattr(node, "elts", ()))
    shape = (param.size,) if is_flat else param.shape
    return tuple(held(where, value, param) for where, value in elements(node, shape, param))


def is_sequence(node: ast.expr) -> bool:
    return isinstance(node, ast.List | ast.Tuple | ast.Call)


def elements(node: ast.expr, shape: Sequence[int], buffer: Buffer) -> Iterator[tuple[ast.expr, Number]]:
    if not shape:
        yield node, single(node)
        return
    values = counted(node) if isinstance(node, ast.Call) and len(shape) == 1 else items(node, buffer.name)
    # The slice keeps len() from overflowing on an absurd range.
    count = len(values[: 2**62])
    if count != shape[0]:
        raise error(
            node,
            f"{buffer.name} is {buffer.dtype}{list(buffer.shape)}: expected {shape[0]} values, got {count}",
        )
    for value in values:
        yield from [(node, value)] if isinstance(value, int) else elements(value, shape[1:], buffer)


def counted(node: ast.Call) -> range:
    match node:
        case ast.Call(ast.Name("range"), written, []) if 1 <= len(written) <= 3:
            bounds = [integer(bound, "an argument of range") for bound in written]
            if bounds[2:] != [0]:
                return range(*bounds)
    raise error(
        node, f"expected a list or range(start, stop, step) with a step other than 0, not {excerpt(node)}"
    )


def single(node: ast.expr) -> Number:
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in SPECIAL_FLOATS:
        return SPECIAL_FLOATS[node.value]
    value = number(node)
    if value is None:
        raise error(node, f'expected a number, "nan", "inf" or "-inf", not {excerpt(node)}')
    return value


def held(node: ast.expr, value: Number, param: Buffer | Var) -> Number:
    result = nearest(value, param.dtype)
    if result is None:
        raise error(node, f"{param.name} has the type {param.dtype}, which cannot hold {value}")
    return result


def options(node: ast.expr) -> Mapping[str, Options]:
    return {
        target: {key: option(value) for key, value in entries(own, f"the options of {target}").items()}
        for target, own in entries(node, "options").items()
    }


def option(node: ast.expr) -> OptionValue:
    value = number(node)
    return value if isinstance(value, int) else string(node, "an option that is no integer")


def known_failure(node: ast.expr) -> KnownFailure:
    given = entries(node, "a known failure")
    if not {"target", "verdicts"} <= given.keys() <= {"target", "verdicts", *KNOWN_DETAILS}:
        raise error(
            node, f"a known failure has a target and verdicts, and may have {', '.join(KNOWN_DETAILS)}"
        )
    verdicts = [string(verdict, "a verdict") for verdict in items(given.pop("verdicts"), "verdicts")]
    if not verdicts or not set(verdicts) <= set(KNOWN_VERDICTS):
        raise error(node, f"verdicts must list some of {', '.join(KNOWN_VERDICTS)}")
    texts = {key: string(value, key) for key, value in given.items()}
    if texts.get("device", "gpu") not in ("gpu", "emulator", "cpu"):
        raise error(node, "device must be gpu, emulator or cpu")
    try:
        SpecifierSet(texts.get("versions", ""))
    except InvalidSpecifier:
        raise error(node, f'{texts["versions"]!r} is not a version range such as ">=0.1,<0.3"') from None
    return KnownFailure(verdicts=tuple(map(Verdict, verdicts)), **texts)


def schedule(node: ast.FunctionDef) -> tuple[Step, ...]:
    if ast.unparse(node.args) or node.decorator_list:
        raise error(node, "expected def schedule(): with no parameters")
    return tuple(step(statement) for statement in node.body if not is_filler(statement))


def step(node: ast.stmt) -> Step:
    match node:
        case ast.Expr(ast.Call(ast.Name(op), args, [])):
            results: Sequence[ast.expr] = []
        case ast.Assign([target], ast.Call(ast.Name(op), args, [])):
            results = target.elts if isinstance(target, ast.Tuple) else [target]
        case _:
            raise error(node, f"{excerpt(node)} is not a schedule step, such as io, ii = split(i, 4)")
    names = tuple(result.id for result in results if isinstance(result, ast.Name))
    if len(names) != len(results):
        raise error(node, f"the results of {op} need plain names")
    operands = tuple(Ref(arg.id) if isinstance(arg, ast.Name) else step_literal(arg) for arg in args)
    return Step(op, operands, names, line=node.lineno)


def step_literal(node: ast.expr) -> str | int:
    what = "an argument that is no name"
    return string(node, what) if number(node) is None else integer(node, what)
