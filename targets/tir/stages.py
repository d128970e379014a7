"""Our side of the TIR reader: what it needs to know of a case, and what to make of its text."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.expressions import Buffer, Shape
from tilefuzz.ir.parser import parse
from tilefuzz.ir.statements import Kernel
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.targets.outside.process import Reply
from tilefuzz.targets.target import Report, Result, Stage


def signature(kernel: Kernel, strides: Mapping[str, Shape] | None = None) -> list[tuple[Any, ...]]:
    """Give the fields of the reader's `Parameter` for each. `strides` has those of the buffers with gaps."""
    return [
        (p.name, p.dtype.name, p.shape if isinstance(p, Buffer) else None, (strides or {}).get(p.name))
        for p in kernel.params
    ]


def stage_kernel(text: str | None) -> Kernel | None:
    """Parse the text of a stage, if it can be read.

    TIR is laxer about types and scopes than our IR, so text that does not parse is an unreadable stage.
    """
    try:
        return parse(text).kernel if text else None
    except CaseError:
        return None


def stage_of(sent: Mapping[str, Any]) -> Stage:
    """Parse a stage that a runner sent. Its `kernel` is in our language, and its `text` in TVMScript."""
    return Stage(sent["name"], stage_kernel(sent["kernel"]), sent.get("text", ""))


def with_changes(result: Result, reply: Reply) -> Result:
    """Add which passes ran and which changed the program, if the runner watched that."""
    watched, changed_by = (tuple(reply.last(key) or ()) for key in ("watched", "changed_by"))
    return replace(result, watched=watched, changed_by=changed_by)


def is_wrong(report: Report, stage: Stage | None) -> bool:
    fault = judge_stage(report.expected, stage.kernel) if stage and stage.kernel else None
    return fault is not None and fault.verdict.is_finding
