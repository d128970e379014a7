"""Jumps out of a body of statements on tiles, on which a whole block agrees."""

from collections.abc import Sequence
from dataclasses import replace

from tilefuzz.generators import control_config
from tilefuzz.generators.grammar.tiles.conditions import condition
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.ir.expressions import Expr, Reduce
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import Body, Break, Continue, If, Jump
from tilefuzz.ir.tile_names import REDUCTIONS


def with_jumps(frame: Frame, outer: Frame, body: Body, kinds: Sequence[type[Jump]]) -> Body:
    """Put jumps anywhere in the body of `frame`. They may depend on what `outer` has declared."""
    choices = frame.choices
    for _ in range(choices.pick(control_config.TILE_JUMP_COUNTS)):
        jump = Break() if Break in kinds and choices.boolean(control_config.BREAKS) else kinds[-1]()
        arms = [at for at, stmt in enumerate(body) if isinstance(stmt, If) and not _is_jump(stmt.then[-1:])]
        if arms and frame.maybe(control_config.ARM_JUMPS):
            branch = body[at := choices.pick(arms)]
            assert isinstance(branch, If)
            body = (*body[:at], replace(branch, then=(*branch.then, jump)), *body[at + 1 :])
        else:
            # At the very end, `continue` would skip nothing.
            at = choices.pick((0, choices.integer(0, max(0, len(body) - isinstance(jump, Continue)))))
            body = (*body[:at], If(_condition(frame, outer), (jump,)), *body[at:])
    return body


def _is_jump(body: Body) -> bool:
    return any(isinstance(stmt, Jump) for stmt in body)


def _condition(frame: Frame, outer: Frame) -> Expr:
    """Draw a condition that fails more often than it holds."""
    readable = [
        carried
        for carried in outer.carried
        if carried.level + carried.added and frame.has(REDUCTIONS["max"], carried.element.dtype)
    ]
    if not (readable and frame.maybe(control_config.CARRIED_CONDITIONS)):
        return ~condition(frame)
    carried = frame.choices.pick(readable)
    largest = Reduce("max", carried.element, None) if shape_of(carried.element) else carried.element
    # Terms of both signs cancel, so a sum stays far below its bound.
    return largest > frame.choices.integer(0, carried.level + carried.added // 8)
