from dataclasses import replace
from textwrap import dedent

import pytest

from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import families_for, generate
from tilefuzz.ir.build import loop
from tilefuzz.ir.expressions import Var
from tilefuzz.ir.parser import parse
from tilefuzz.ir.statements import Alloc
from tilefuzz.ir.walk import find, rewrite, substitute
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.flydsl.mapping import BLOCK, THREAD, launch_of
from tilefuzz.targets.flydsl.target import FlyDslTarget
from tilefuzz.targets.outside.errors import UnsupportedError


def fault_on_a_gpu(case, count_up=False):
    """The interpreter runs every thread of the launch, and sees races."""
    launch, block, thread = launch_of(case.kernel, count_up), Var("the_block"), Var("the_thread")
    shared = [alloc for alloc in find(launch.kernel, Alloc) if alloc.buffer.scope != "local"]
    body = rewrite(
        launch.kernel.body, lambda node: () if isinstance(node, Alloc) and node in shared else node
    )
    body = rewrite(body, lambda node: replace(node, kind="range") if hasattr(node, "step") else node)
    threads = loop(thread, launch.threads, substitute(body, {BLOCK: block, THREAD: thread}), "threads")
    grid = loop(block, launch.blocks, (*shared, threads), "grid")
    return judge_stage(expect(case), replace(launch.kernel, body=(grid,), level="synchronized"))


@pytest.mark.parametrize("family", families_for(FlyDslTarget.profile))
def test_a_launch_computes_what_the_case_does_and_has_no_race(family):
    for seed in range(6):
        case = generate(family, RandomChoices(seed), FlyDslTarget.profile)
        assert fault_on_a_gpu(replace(case, inputs=case.inputs[:1]), count_up=seed % 2 == 0) is None, seed


@pytest.mark.parametrize(
    ("header", "blocks", "threads"),
    [
        ("range(3) parallel(100)", 1, 64),
        ("grid(3) threads(100)", 3, 100),
        ("threads(3) threads(100)", 1, 300),
        ("parallel(2,-1,-1) range(i64(99),-1,-1)", 1, 3),
        ("range(3) grid(100)", 1, 1),
    ],
)
def test_loops_become_blocks_and_threads(header, blocks, threads):
    outer, inner = header.split()
    case = parse(f"def kernel(A: i32[3, 100]):\n for i in {outer}:\n  for j in {inner}:\n   A[i, j] += i")
    launch = launch_of(case.kernel)
    assert (launch.blocks, launch.threads) == (blocks, threads)
    assert fault_on_a_gpu(case) is None


def test_all_threads_read_a_condition_before_one_overwrites_it():
    text = """
    def kernel(A: i32[4]):
        if A[0] == 1:
            for t in threads(4):
                A[t] = 7
    """
    assert fault_on_a_gpu(parse(dedent(text))) is None


def test_barriers_among_different_numbers_of_threads_are_unsupported():
    phases = "".join(f"\n for t in threads({n}):\n  barrier()" for n in (2, 3))
    with pytest.raises(UnsupportedError, match="same number of threads"):
        launch_of(parse(f"def kernel(A: i32[4]):{phases}").kernel)
