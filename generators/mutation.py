"""Change a case in one small way. The result may be ill-typed or invalid, and the caller has to check."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, assert_never, get_args

from tilefuzz.generators import config, tile_config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.schedules import draw_schedule
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.generators.tile_mutation import has_tile_mutations, mutated_tile
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    CompareOp,
    Const,
    Expr,
    ExprBase,
    Extract,
    Load,
    Math,
    Pack,
    Ramp,
    Scope,
    Select,
    Slice,
    TileOp,
    Unary,
    Var,
    const,
)
from tilefuzz.ir.features import Feature
from tilefuzz.ir.functions import SIGNATURES, Signature
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Let,
    Stmt,
    StmtBase,
    Store,
    TiledCopy,
    Transfer,
    WarpFunction,
    WarpOp,
    While,
)
from tilefuzz.ir.walk import Node, find, rewrite, substitute, walk
from tilefuzz.ir.warps import SHUFFLES, WIDTHS, result_type, takes

Replacement = Node | Sequence[Stmt]


def mutate(case: Case, choices: Choices, profile: Profile) -> Case:
    """Change the case without adding anything that the profile lacks. It may come back as it was."""
    try:
        changed = _mutated(case, Draft(choices, profile))
        return case if profile.lacks(changed.kernel) or profile.exclusion_in(changed.kernel) else changed
    except CaseError:
        # The change has left a tile with no shape.
        return case


def _mutated(case: Case, draft: Draft) -> Case:
    choices, profile = draft.choices, draft.profile
    if any(map(has_tile_mutations, walk(case.kernel))) and choices.boolean(tile_config.TILE_MUTATIONS):
        return _with_one(case, choices, has_tile_mutations, lambda node: mutated_tile(choices, node))
    kind = choices.weighted(config.MUTATIONS)
    if kind == "schedule" and profile.allows(Construct.SCHEDULES):
        return replace(case, schedule=draw_schedule(draft, case.kernel))
    if kind == "scalar" and (scalars := [s for s in case.kernel.scalars if s.dtype.is_integer]):
        scalar = choices.pick(scalars)
        runs = ({**run, scalar.name: _nudged(choices, run[scalar.name])} for run in case.inputs)
        return replace(case, inputs=tuple(runs))
    if kind == "scope" and (allocs := find(case.kernel, Alloc)):
        old = choices.pick(allocs).buffer
        new = replace(old, scope=draft.allowed(_scopes_for(old, case, profile)))
        return replace(case, kernel=substitute(case.kernel, {old: new}))
    if kind == "expression":
        return _with_one(case, choices, _has_expression_mutations, lambda e: _expression(choices, e))
    return _with_one(case, choices, _has_statement_mutations, lambda stmt: _statement(draft, stmt))


def _scopes_for(buffer: Buffer, case: Case, profile: Profile) -> dict[Scope, int]:
    """Give the scopes that a buffer may move to. One that is read in slices stays a CUDA block's own."""
    loads = [load for load in find(case.kernel, Load) if load.buffer == buffer]
    if not any(isinstance(index, Slice) for load in loads for index in load.indices):
        return config.CACHE_SCOPES
    fits = profile.tiles is not None and profile.tiles.holds(buffer.shape)
    return dict.fromkeys(tile_config.STAGING_SCOPES, 1) if fits else config.CACHE_SCOPES


def _has_expression_mutations(node: Node) -> bool:
    if not isinstance(node, ExprBase):
        return False
    match node:
        case Const() | Binary() | Compare() | Select() | Math():
            return True
        case Var() | Load() | Unary() | Cast() | Bitcast() | Ramp() | Pack() | Extract() | TileOp():
            return False
    assert_never(node)


def _has_statement_mutations(node: Node) -> bool:
    if not isinstance(node, StmtBase):
        return False
    match node:
        case Store() | For() | If() | Block() | ClippedStore() | Atomic():
            return True
        case While() | Break() | Continue() | Call() | WarpOp():
            return True
        case Let() | Alloc() | Barrier() | Copy() | TiledCopy() | Alias() | Transfer():
            return False
    assert_never(node)


def _with_one(
    case: Case, choices: Choices, is_wanted: Callable[[Node], bool], edit: Callable[[Any], Replacement]
) -> Case:
    total = sum(map(is_wanted, walk(case.kernel)))
    chosen, positions = choices.below(total) if total else -1, count()
    kernel = rewrite(case.kernel, lambda n: edit(n) if is_wanted(n) and next(positions) == chosen else n)
    return replace(case, kernel=kernel)


def _nudged(choices: Choices, value: Any) -> int:
    return int(choices.pick((value + 1, value - 1, value * 2, value // 2, -value, 0, 1)))


def _expression(choices: Choices, expr: Expr) -> Expr:
    match expr:
        case Const(value, dtype) if dtype.is_integer:
            return const(min(max(_nudged(choices, value), dtype.min), dtype.max), dtype)
        case Binary("and" | "or" as op):
            return replace(expr, op="or" if op == "and" else "and")
        case Binary(_, left, right) if choices.boolean():
            return choices.pick((replace(expr, left=right, right=left), left, right))
        case Binary():
            operators = config.INTEGER_OPERATORS + config.DIVISIONS
            return replace(
                expr, op=choices.pick(operators if expr.dtype.is_integer else config.FLOAT_OPERATORS)
            )
        case Compare():
            return choices.pick((~expr, *(replace(expr, op=op) for op in get_args(CompareOp))))
        case Select(_, then, otherwise, lazy):
            return choices.pick((replace(expr, lazy=not lazy), replace(expr, then=otherwise, otherwise=then)))
        case Math(function, operands):
            alike = [Math(other, operands) for other, each in SIGNATURES.items() if _is_alike(each, expr)]
            return choices.pick(
                [each for each in alike if each.dtype is expr.dtype and each.function != function] or [expr]
            )
    return expr


def _is_alike(signature: Signature, call: Math) -> bool:
    return signature.operands == len(call.operands) and signature.takes(call.operands[0].dtype)


def _warp_edits(stmt: WarpOp) -> list[Replacement]:
    """Give the other warp operations with such operands and such a result, and a shuffle's other widths."""
    dtype, is_shuffle = stmt.value.dtype, stmt.op in SHUFFLES
    ops = [op for op in get_args(WarpFunction) if (op in SHUFFLES) == is_shuffle and takes(op, dtype)]
    edits: list[Replacement] = [
        replace(stmt, op=op) for op in ops if result_type(op, dtype) is stmt.result.dtype
    ]
    if stmt.lane is not None:
        edits += [replace(stmt, lane=stmt.lane % width, width=width) for width in WIDTHS]
    return edits


def _statement(draft: Draft, stmt: Stmt) -> Replacement:
    choices = draft.choices
    edits: list[Replacement] = [(), (stmt, stmt)]
    match stmt:
        case For(body=body):
            edits += [
                replace(stmt, kind=draft.allowed(config.OUTER_KINDS | config.INNER_KINDS), stages=None)
            ] * 3
            edits.append(replace(stmt, body=tuple(choices.shuffled(body))))
            if len(body) == 1 and isinstance(inner := body[0], For):
                edits.append(replace(inner, body=(replace(stmt, body=inner.body),)))
            if len(body) > 1:
                edits.append((replace(stmt, body=body[:1]), replace(stmt, body=body[1:])))
        case If(condition, then, otherwise):
            edits += [then, If(condition, then, then), If(~condition, otherwise or then, then)]
        case While(condition, body):
            edits += [replace(stmt, body=tuple(choices.shuffled(body))), If(condition, body)]
        case Break() | Continue():
            edits.append(Continue() if isinstance(stmt, Break) else Break())
        case Call(body):
            edits += [body, replace(stmt, body=tuple(choices.shuffled(body)))]
        case WarpOp():
            edits = _warp_edits(stmt)
        case Block(where=where, axes=axes) if axes:
            edits.append(replace(stmt, where=where & _guard(choices, choices.pick(axes).value)))
        case Store(buffer, indices, value):
            edits.append(replace(stmt, value=Load(buffer, indices) + value))
            if variables := [var for var in find(stmt, Var) if var.dtype.is_integer and not var.shape]:
                edits += [If(_guard(choices, choices.pick(variables)), (stmt,))] * 2
                if draft.profile.has(Feature.JUMPS):
                    jump = If(_guard(choices, choices.pick(variables)), (choices.pick((Continue, Break))(),))
                    edits.append(choices.shuffled((jump, stmt)))
            if draft.profile.has(Feature.CALLS):
                edits.append(Call((stmt,)))
    return choices.pick(edits)


def _guard(choices: Choices, value: Expr) -> Expr:
    return Compare(choices.pick(config.COMPARISONS), value, value.like(choices.pick(config.CONSTANTS)))
