"""Decide whether a loop's pipeline annotations are valid. TVM checks a part of that, and trusts its user.

The rules are those of `InjectSoftwarePipeline`, in include/tvm/s_tir/transform.h and in its source.
"""

from collections import defaultdict
from typing import Any

import tvm
import tvm_ffi

from ...tir.runner.reader.nodes import Node, buffer_of, identity, kind, variable_of

# The annotations speak of the loop as this pass leaves it.
BEFORE_PIPELINING = "AnnotateIrregularLoop"
_STAGES = "software_pipeline_stage"
_SERIAL = 0
_LOADS = ("BufferLoad", "TensorLoad")


def pipeline_problem(function: Node) -> str | None:
    """Say why some annotated loop may not be pipelined, if one may not."""
    return next(filter(None, map(_loop_problem, _annotated(function.body))), None)


def _nodes(root: Node) -> list[Node]:
    found: list[Node] = []
    if hasattr(tvm.tirx, "stmt_functor"):
        tvm.tirx.stmt_functor.post_order_visit(root, found.append)
    else:
        tvm_ffi.structural_walk(root, found.append)
    return found


def _annotated(root: Node) -> list[Node]:
    return [node for node in _nodes(root) if kind(node) == "For" and _STAGES in node.annotations]


def _loop_problem(loop: Node) -> str | None:
    stages = list(map(int, loop.annotations[_STAGES]))
    parts, private = _parts(loop.body)
    if loop.kind != _SERIAL:
        return "the loop is not serial"
    if len(parts) != len(stages):
        return f"the loop has {len(parts)} statements for {len(stages)} stages"
    if _annotated(loop.body):
        return "the loop holds another pipeline"
    if any(kind(part) in ("Bind", "AllocBuffer", "DeclBuffer") for part in parts):
        return "a statement declares a name for the others"
    if any(kind(node) == "Evaluate" and kind(node.value) == "Call" for node in _nodes(loop.body)):
        return "the loop holds a barrier, a jump or a call"
    return _order_problem(loop, parts, stages, {identity(variable_of(buffer)) for buffer in private})


def _parts(body: Node) -> tuple[list[Node], list[Node]]:
    """Give the statements of a pipeline, and the buffers that each iteration allocates for them."""
    private = []
    if kind(body) == "SBlockRealize":
        body, private = body.block.body, list(body.block.alloc_buffers)
    if kind(body) != "SeqStmt":
        return [body], private
    parts: list[Node] = []
    for part in body.seq:
        is_plain = kind(part) == "SBlockRealize" and getattr(part.predicate, "value", None) == 1
        if is_plain and kind(part.block.body) == "SeqStmt":
            parts.extend(part.block.body.seq)
            private.extend(part.block.alloc_buffers)
        else:
            parts.append(part)
    return parts, private


def _order_problem(loop: Node, parts: list[Node], stages: list[int], private: set[int]) -> str | None:
    """Say why the stages could change what is read.

    Only a buffer of the iteration's own gets a version for each iteration in flight, so only such a one can
    pass data on to a later stage.
    """
    reading: dict[int, set[int]] = defaultdict(set)
    writing: dict[int, set[int]] = defaultdict(set)
    for part, stage in zip(parts, stages, strict=True):
        for node in _nodes(part):
            if kind(node) in _LOADS:
                reading[_memory(node)].add(stage)
            elif kind(node) == "BufferStore":
                writing[_memory(node)].add(stage)
    if any(kind(node) in _LOADS and _memory(node) in writing for node in _nodes(loop.extent)):
        return "the loop overwrites its bound"
    for memory, writers in writing.items():
        users = writers | reading[memory]
        if len(users) > 1 and not (memory in private and writers == {min(users)}):
            return "several stages use a buffer that is not the iteration's own, or that a later one writes"
    return None


def _memory(access: Any) -> int:
    return identity(variable_of(buffer_of(access)))
