from dataclasses import replace

import pytest

from tests.compiler.lowering.checks import case_of, emulated
from tilefuzz.compiler import pipeline
from tilefuzz.ir.expressions import Var
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.statements import Let
from tilefuzz.targets import builtin
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.target import Settings, UsageError

DOUBLE = case_of("""
    def kernel(A: i32[40]):
        for i in parallel(40):
            A[i] = i * 2
""")
# The prefix sums depend on each other, so no step may make their loop independent.
REFUSED_IN_PART = case_of("""
    def kernel(A: i32[8], B: i32[9]):
        for i in range(8):
            with block("sums"):
                B[i + 1] = B[i] + A[i]

    def schedule():
        outer, inner = split(i, 4)
        vectorize(inner)
        gone = fuse(inner, outer)
        unroll(gone)
        cache_read("sums", A, "local")
""")


def test_batch_gives_each_case_its_own_result():
    first, refused, last = emulated().run([DOUBLE, REFUSED_IN_PART, DOUBLE])
    assert (refused.fault.verdict, refused.failed_in) == (Verdict.REFUSED, "vectorize")
    for result in (first, last):
        assert result.observations[0].buffers["A"].tolist() == list(range(0, 80, 2))
        assert (result.device, result.last_stage.kernel.level) == ("emulator", "synchronized")


def test_refused_steps_and_their_users_can_be_skipped():
    (result,) = emulated().run([REFUSED_IN_PART], skip_refused=True)
    assert (result.fault, result.skipped_steps) == (None, (1, 2, 3))
    assert result.changed_by[:3] == ("split", "cache_read", "lower-blocks")
    assert [(cache.step, cache.block, cache.buffer, cache.elements) for cache in result.caches] == [
        ("cache_read", "sums", "A", 8)
    ]


def test_stages_end_at_the_step_that_fails():
    assert [stage.name for stage in emulated().stages(REFUSED_IN_PART)] == ["split"]
    assert "No CUDA" in emulated().source(REFUSED_IN_PART)


def test_failed_verifier_is_an_internal_error_of_the_pass(monkeypatch):
    monkeypatch.setattr(pipeline, "simplify", lambda kernel: replace(kernel, body=(Let(Var("x"), Var("y")),)))
    (result,) = emulated().run([DOUBLE])
    assert (result.fault.verdict, result.failed_in) == (Verdict.INTERNAL_ERROR, "simplify")
    assert "y is not defined" in result.fault.message


def test_cuda_that_does_not_compile_spoils_only_its_own_case(monkeypatch):
    write_program = pipeline.write_program

    def spoil_the_first(kernel, name):
        program = write_program(kernel, name)
        return replace(program, text="not C++") if name == "kernel0" else program

    monkeypatch.setattr(pipeline, "write_program", spoil_the_first)
    spoilt, sound = emulated().run([DOUBLE, DOUBLE])
    assert (spoilt.fault.verdict, spoilt.failed_in) == (Verdict.INTERNAL_ERROR, "codegen")
    assert sound.fault is None


def test_stages_and_source_need_neither_nvrtc_nor_a_device(monkeypatch):
    monkeypatch.delattr(builtin, "Nvrtc")
    monkeypatch.delattr(builtin, "open_device")
    target = BuiltinTarget(Settings())
    assert list(target.stages(DOUBLE))[-1].name == "place-barriers"
    assert "<<<1, 33>>>" in target.source(replace(DOUBLE, options={"builtin": {"threads": 33}}))


def test_unknown_fault_is_a_usage_error_that_lists_the_known():
    with pytest.raises(UsageError, match=r"no fault 'wrap-twice'.*wrap-once"):
        BuiltinTarget(Settings(plants=("wrap-twice",)))


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 1025}, {"threads": True}, {"warps": 1}])
def test_bad_options_are_usage_errors(options):
    with pytest.raises(UsageError, match="threads"):
        emulated().check_options(options)
