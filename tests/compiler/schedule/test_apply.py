"""Whatever step is accepted, the kernel still means what it did."""

import random

import pytest

from tests.compiler.schedule.checking import case_of, fault_of_step
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.compiler.schedule.apply import apply_step, start
from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import generate
from tilefuzz.ir.case import Ref, Step
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.printer import print_kernel
from tilefuzz.ir.schedules import BASIC_SIGNATURES, ROOT, WORDS
from tilefuzz.ir.statements import Block, For
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import expect

# Names that the steps would like to use, odd loops, loaded indices and predicates, updates in place.
AWKWARD = """
def kernel(A: i32[5, 4], X: i32[5], O: i32[5, 4], n: i32):
    A_local = alloc(i32[5, 4], "global")
    for ax in range(i64(4), i64(-1), i64(-1)):
        for größe in range(2, 6):
            with block('a "b"'):
                v = spatial(5, ax)
                v_1 = spatial(4, größe - 2)
                A_local[v, 3 - v_1] = A[v, v_1] + X[v]
    T = alloc(i32[5, 4], "shared")
    for i in range(5):
        for j in range(4):
            with block("A_local_in"):
                v = spatial(5, i)
                T[v, j] = A_local[v, j] * 2 + v
    first = X[0]
    for k in range(n):
        if X[k] > 0:
            for m in range(4):
                with block("out", where=m >= 1):
                    v = spatial(5, k)
                    O[v, m] += T[X[v], m - 1] + first
                    with block("edge", where=v < 2):
                        A[v, m] = T[v, m]
"""
AWKWARD_INPUTS = '[{"n": 5, "X": [3, 0, 4, 4, 1]}, {"n": 3, "X": [1, 2, 0, 9, 9]}]'


def accepted_steps(case, count, choose_step):
    """Holds each accepted step to the interpreter. `choose_step` gets a position and the kernel so far."""
    expected, state, accepted = expect(case), start(case.kernel), set()
    for position in range(count):
        step = choose_step(position, state.kernel)
        try:
            before, state = state, apply_step(state, step)
        except RefusedError:
            continue
        assert fault_of_step(expected, before, step, state) is None, f"{step}\n{print_kernel(before.kernel)}"
        accepted.add(step.op)
    return accepted


def accepted_of_its_schedule(case):
    return accepted_steps(case, len(case.schedule), lambda position, _: case.schedule[position])


def arbitrary_step(rng, kernel):
    block = rng.choice(find(kernel, Block))
    options = {
        "loop": [Ref(loop.var.name) for loop in find(kernel, For)],
        "block": [block.name] * 5 + [ROOT],
        "buffer": [Ref(buffer.name) for buffer in find(block, Buffer)],
        "factor": [1, 2, 3, 8],
        **WORDS,
    }
    op, signature = rng.choice(list(BASIC_SIGNATURES.items()))
    kinds = signature.takes * (2 if signature.variadic else 1)
    return Step(op, tuple(rng.choice(options[kind]) for kind in kinds))


@pytest.mark.parametrize(("family", "count"), [("nested-predicates", 100), ("reductions", 30)])
def test_generated_schedules_keep_the_meaning(family, count):
    cases = (generate(family, RandomChoices(seed)) for seed in range(count))
    accepted = map(accepted_of_its_schedule, cases)
    assert len(set().union(*accepted)) >= 9


def test_arbitrary_steps_on_an_awkward_kernel_are_right_or_refused():
    case, rng = case_of(AWKWARD, inputs=AWKWARD_INPUTS), random.Random(0)
    accepted = [accepted_steps(case, 20, lambda _, kernel: arbitrary_step(rng, kernel)) for _ in range(60)]
    assert set().union(*accepted) == set(BASIC_SIGNATURES)
