"""The right answer of a case, or the reason that it has none."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir import limits
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.dtypes import Number
from tilefuzz.ir.expressions import (
    TRUE,
    Const,
    Expr,
    Var,
)
from tilefuzz.ir.inputs import Arguments, arguments_of
from tilefuzz.ir.layouts import size
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Jump,
    Let,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.walk import buffers_read, find, statements
from tilefuzz.oracles.evaluator import Evaluator
from tilefuzz.oracles.inexact.values import require_narrow
from tilefuzz.oracles.interpreter import Interpreter
from tilefuzz.oracles.machine import Machine, OutOfStepsError
from tilefuzz.oracles.memory import Mask as Mask
from tilefuzz.oracles.tiled_copies import tiled_copy_steps
from tilefuzz.oracles.tiles.values import Array
from tilefuzz.oracles.violations import ViolationError

TOO_LONG = f"its runs take more than the limit of {limits.LOOP_STEPS} loop steps"
# An edited case may take so many times the steps of its original, and so many more.
EDIT_FACTOR = 4
EDIT_STEPS = 5000


@dataclass(frozen=True)
class Expected:
    """One run. All arrays are flat, and there is one for each parameter buffer."""

    arguments: Arguments
    buffers: Mapping[str, NDArray[Any]]
    read: Mapping[str, Mask]
    written: Mapping[str, Mask]
    # The zeros that may have either sign.
    any_zero: Mapping[str, Mask]
    # Whether a cast to an 8-bit float had to saturate.
    saturated: bool
    # Whether flushing the subnormals of f32 to zero, in casts and in arithmetic, could change a value.
    needs_subnormals: bool
    # Whether a loop comes so near the end of its type that counting its trips could overflow.
    counter_may_overflow: bool
    steps: int
    # The lowest and the highest right values of each buffer that has inexact elements. An element is
    # inexact if these differ, and `buffers` then has a value from between them.
    intervals: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)


def expect(case: Case, steps: int = limits.LOOP_STEPS) -> list[Expected]:
    """The answer of each run. Raises `CaseError` for an invalid case, or one that takes more `steps`."""
    if case.kernel.level != "source":
        raise CaseError("this is a lowered stage, and only a source case has one right answer", 1)
    refuse_long_loops(case)
    answers: list[Expected] = []
    interpreter, steps_left = Interpreter(case.kernel), steps
    for number, run in enumerate(case.inputs, start=1):
        arguments = arguments_of(case.kernel, run)
        try:
            machine = interpreter.run(arguments, steps_left)
            answers.append(answer(machine, arguments, steps_left - machine.steps_left))
        except ViolationError as violation:
            cause = TOO_LONG if isinstance(violation, OutOfStepsError) else violation.message
            where = ", ".join([f"run {number}", *violation.counters])
            line = violation.statement.line if violation.statement else 0
            raise CaseError(f"invalid case: {cause} ({where})", line) from None
        steps_left = machine.steps_left
    return answers


def steps_after_edit(case: Case) -> int:
    """Give the steps to allow an edit of a valid case: few, if the edit could leave a loop with no end."""
    if not any(isinstance(stmt, While | Break) for stmt in statements(case.kernel.body)):
        return limits.LOOP_STEPS
    return min(EDIT_FACTOR * sum(run.steps for run in expect(case)) + EDIT_STEPS, limits.LOOP_STEPS)


def answer(machine: Machine, arguments: Arguments, steps: int) -> Expected:
    masks = {name: storage.masks() for name, storage in machine.parameters.items()}
    read, written, any_zero = ({name: own[kind] for name, own in masks.items()} for kind in range(3))
    buffers, intervals = final_buffers(machine, arguments), {}
    for name, storage in machine.parameters.items():
        if found := storage.intervals():
            require_narrow(found, storage.buffer.dtype, storage.describe)
            is_inexact, intervals[name] = found.low < found.high, (found.low, found.high)
            buffers[name][is_inexact] = found.middle[is_inexact].astype(buffers[name].dtype)
    return Expected(
        arguments,
        buffers,
        read,
        written,
        any_zero,
        machine.saturated,
        machine.needs_subnormals,
        machine.counter_may_overflow,
        steps,
        intervals,
    )


def final_buffers(machine: Machine, arguments: Arguments) -> dict[str, NDArray[Any]]:
    parameters = machine.parameters.items()
    return {name: storage.final_values(np.asarray(arguments[name])) for name, storage in parameters}


def refuse_long_loops(case: Case) -> None:
    """Count the steps that are sure to come, so that a case far over the limit is refused at once."""
    total, names = 0, [scalar.name for scalar in case.kernel.scalars]
    for values, runs in Counter(tuple(run[name] for name in names) for run in case.inputs).items():
        scalars = Evaluator(strict=True, meanings={})
        scalars.variables = dict(zip(names, values, strict=True))
        for stmt in case.kernel.body:
            total += runs * minimum_steps((stmt,), scalars)
            if total > limits.LOOP_STEPS:
                raise CaseError(f"invalid case: {TOO_LONG}", stmt.line)


def minimum_steps(body: Body, known: Evaluator) -> int:
    total = 0
    for stmt in body:
        match stmt:
            case For() if any(isinstance(inner, Jump) for inner in statements(stmt.body)):
                pass
            case For(var, start, stop, step):
                known.variables.pop(var.name, None)
                match static_values((start, stop, step), known):
                    case (int(first), int(end), int(stride)) if stride:
                        total += max(0, (end - first) // stride) * (1 + minimum_steps(stmt.body, known))
            case Let(var, value):
                known.variables.pop(var.name, None)
                values = () if var.shape else static_values((value,), known)
                known.variables.update(zip([var.name], values, strict=False))
            case If(condition, then, otherwise):
                for holds in static_values((condition,), known):
                    total += minimum_steps(then if holds else otherwise, known)
            case Block(where=where, axes=axes) if where == TRUE:
                for axis in axes:
                    known.variables.pop(axis.var.name, None)
                total += minimum_steps(stmt.body, known)
            case Copy(src):
                total += size(src.layout.shape)
            case TiledCopy():
                total += tiled_copy_steps(stmt)
            case Call():
                total += minimum_steps(stmt.body, known)
            case While() | Break() | Continue():
                pass
            case Atomic(old=Var(name)) | WarpOp(result=Var(name)):
                known.variables.pop(name, None)
            case Store() | Alloc() | Barrier() | Block() | Alias() | Transfer() | ClippedStore() | Atomic():
                pass
            case _:
                assert_never(stmt)
    return total


def static_values(exprs: tuple[Expr, ...], known: Evaluator) -> tuple[Number, ...]:
    """Evaluate the expressions if constants and known scalars decide them all.

    Otherwise give an empty tuple.
    """
    if len(constants := [expr.value for expr in exprs if isinstance(expr, Const)]) == len(exprs):
        return tuple(constants)
    if any(var.name not in known.variables for var in find(exprs, Var)) or buffers_read(exprs):
        return ()
    try:
        with np.errstate(all="ignore"):
            return tuple(known.number(expr, "a loop bound") for expr in exprs)
    except ViolationError:
        return ()
