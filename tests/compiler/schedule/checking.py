"""Apply schedules with the interpreter watching."""

from dataclasses import replace
from textwrap import dedent

from tilefuzz.compiler.schedule.apply import apply_step, start
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_kernel
from tilefuzz.ir.statements import ORDERED_LOOPS, For
from tilefuzz.ir.typecheck import verify
from tilefuzz.ir.walk import find, rewrite
from tilefuzz.oracles.allocation import Cache, judge_cache
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect


def case_of(kernel, steps="", inputs="{}"):
    """`steps` are separated by semicolons."""
    schedule = f"def schedule():\n    {steps}\n" if steps else ""
    return parse(f"{dedent(kernel)}\n{schedule}inputs = {inputs}\n")


def with_races_visible(kernel):
    """The interpreter looks for races only among threads and CUDA blocks, and only in memory they share."""

    def exposed(node):
        if isinstance(node, For) and node.kind == "vectorized":
            return replace(node, kind="grid")
        return replace(node, scope="global") if isinstance(node, Buffer) and node.scope != "param" else node

    if all(loop.kind in ORDERED_LOOPS for loop in find(kernel, For)):
        return kernel
    return replace(rewrite(kernel, exposed), level="synchronized")


def fault_of_step(expected, before, step, after):
    verify(after.kernel)
    fault = judge_stage(expected, with_races_visible(after.kernel))
    if not fault and (cache := after.cache):
        return judge_cache(Cache(step.op, before.kernel, cache.block, cache.buffer, cache.elements))
    return fault


def outcome(case):
    """The state after the schedule, or after the first step that goes wrong, and that step's fault."""
    expected, state = expect(case), start(case.kernel)
    for step in case.schedule:
        before, state = state, apply_step(state, step)
        if fault := fault_of_step(expected, before, step, state):
            return state, fault
    return state, None


def scheduled(kernel, steps, inputs="{}"):
    state, fault = outcome(case_of(kernel, steps, inputs))
    assert fault is None, print_kernel(state.kernel)
    return state


def assert_becomes(kernel, steps, body, inputs="{}"):
    _, _, *lines = print_kernel(scheduled(kernel, steps, inputs).kernel).splitlines()
    assert dedent("\n".join(lines)).strip() == dedent(body).strip()
