"""Give a case other element types. The result may be ill-typed or invalid, and the caller has to check."""

from dataclasses import replace

from tilefuzz.ir.build import convert
from tilefuzz.ir.case import Case, Cycle, Run
from tilefuzz.ir.dtypes import DType, Number
from tilefuzz.ir.expressions import Bitcast, Buffer, Cast, Const, Load, PaddedLoad, Var, const
from tilefuzz.ir.statements import ClippedStore, Kernel, Store
from tilefuzz.ir.syntax.literals import nearest
from tilefuzz.ir.walk import Node, rewrite


def held(value: Number, dtype: DType) -> Number:
    """Give the nearest value of a type, or 1 for a value that is out of its range."""
    kept = nearest(value, dtype)
    return const(1, dtype).value if kept is None else kept


def converted_inputs(case: Case, kernel: Kernel) -> tuple[Run, ...]:
    def converted(value: Number | tuple[Number, ...], dtype: DType) -> Number | tuple[Number, ...]:
        if isinstance(value, Cycle):
            return Cycle([held(n, dtype) for n in value.pattern], len(value))
        return tuple(held(n, dtype) for n in value) if isinstance(value, tuple) else held(value, dtype)

    return tuple(
        {p.name: converted(run[p.name], p.dtype) for p in kernel.params if p.name in run}
        for run in case.inputs
    )


def retyped(case: Case, old: DType, new: DType) -> Case:
    """Put one type in the place of another, everywhere."""

    def edit(node: Node) -> Node:
        match node:
            case Const(value, dtype) if dtype is old:
                return Const(held(value, new), new)
            case Cast(dtype, value):
                return convert(value, new if dtype is old else dtype)
            case Buffer() | Var() | Bitcast() if node.dtype is old:
                return replace(node, dtype=new)
        return node

    kernel = rewrite(case.kernel, edit)
    return replace(case, kernel=kernel, inputs=converted_inputs(case, kernel))


def with_buffer_type(case: Case, buffer: Buffer, new: DType) -> Case:
    """Change one buffer's type, and cast what is loaded from it and stored to it."""
    changed = replace(buffer, dtype=new)

    def edit(node: Node) -> Node:
        match node:
            case Buffer() if node == buffer:
                return changed
            case Load() if node.buffer == changed:
                return Cast(buffer.dtype, node)
            case PaddedLoad(pad=Const(pad)) if node.buffer == changed:
                return Cast(buffer.dtype, replace(node, pad=Const(held(pad, new), new)))
            case Cast(dtype, Cast(inner, value)) if inner is buffer.dtype:
                return convert(value, dtype)
            case Store(stored, _, value) | ClippedStore(stored, _, value) if stored == changed:
                return replace(node, value=convert(value.value if isinstance(value, Cast) else value, new))
        return node

    kernel = rewrite(case.kernel, edit)
    return replace(case, kernel=kernel, inputs=converted_inputs(case, kernel))
