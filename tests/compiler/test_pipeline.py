from dataclasses import replace
from pathlib import Path

import pytest

from tests.compiler.lowering.checks import assert_right, emulated
from tilefuzz import corpus
from tilefuzz.compiler.pipeline import Compilation
from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import FAMILIES, generate
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Dot
from tilefuzz.ir.parser import parse, read_case
from tilefuzz.ir.printer import print_case
from tilefuzz.ir.schedules import TUNING_SIGNATURES, without_steps
from tilefuzz.ir.walk import find
from tilefuzz.oracles.compare import judge_runs, judge_stage
from tilefuzz.oracles.expected import expect

# These tests build in their own process, so they leave out the cases that NVRTC dies of or gets wrong.
CORPUS = sorted(
    path for path in Path(corpus.__file__).parent.rglob("*.tile") if not path.stem.startswith("nvrtc-")
)
# A tensor core's product takes a second to interpret at each stage. The corpus's replay has the last one.
CORPUS = [path for path in CORPUS if not find(read_case(path).kernel, Dot)]


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_corpus_is_right_at_every_stage(path):
    case = read_case(path)
    (result,) = emulated().run([case], skip_refused=True)
    # It has no tuning steps. Of the others, only one that another compiler gets wrong may be illegal.
    refused = {case.schedule[n].op for n in result.skipped_steps} - TUNING_SIGNATURES.keys()
    assert refused <= {known.blame for known in case.known}
    assert_right(replace(case, schedule=without_steps(case.schedule, result.skipped_steps)))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_stage_of_generated_cases_round_trips_and_is_right(family):
    target = emulated()
    cases = [
        replace(generate(family, RandomChoices(seed)), options={"builtin": {"threads": threads}})
        for seed, threads in enumerate(target.drawn_options["threads"])
    ]
    for case, result in zip(cases, target.run(cases, skip_refused=True), strict=True):
        expected = expect(case)
        assert result.fault is None
        assert judge_runs(expected, result.observations) is None
        for stage in target.stages(
            replace(case, schedule=without_steps(case.schedule, result.skipped_steps))
        ):
            assert parse(print_case(Case(stage.kernel, inputs=case.inputs))).kernel == stage.kernel, (
                stage.name
            )
            assert judge_stage(expected, stage.kernel) is None, stage.name


def test_a_pass_that_adds_no_barrier_has_changed_nothing():
    case = parse("def kernel(A: i32[4]):\n    for i in parallel(4):\n        A[i] = i\n")
    compilation = Compilation(case.kernel)
    compilation.finish("kernel")
    assert (compilation.kernel.level, compilation.made_by) == ("synchronized", "place-barriers")
    assert "map-threads" in compilation.changed_by
    assert "place-barriers" not in compilation.changed_by
