"""Recording kernels, and replaying them on the stand-in for the driver."""

import lzma
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from benchmarks.hardware.record import from_launches, from_target, record
from benchmarks.hardware.recording import Recorded, compressed, read
from benchmarks.hardware.replay import Agreement, compare
from tests.devices.kernels import compiled, job
from tilefuzz.devices.device import Job, Launch, Module, TensorMap
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.devices.gpu import Gpu
from tilefuzz.harness.running.dumps import dump
from tilefuzz.ir.outcomes import Fault, Observation, Verdict

SOURCE = """
KERNEL k(float* A, int n) { A[n] = A[0] * 512; }
KERNEL reads(float* A, int n) { A[0] = A[n]; }
KERNEL races(float* A, int n) { A[0] = threadIdx.x; }
"""


def hardware(*args):
    command = [sys.executable, "-m", "benchmarks.hardware", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def recorded(entry="k", n=1, case="a case"):
    one = job(
        {"A": np.array([2, 0, 7], np.float32), "n": np.int32(n)}, entry=entry, threads=1 + (entry == "races")
    )
    (answers,) = Emulator().run(compiled(SOURCE), [one])
    return Recorded("test", entry, compiled(SOURCE), one, answers, case)


def with_answer(kernel, *values):
    return replace(kernel, answers=[Observation({"A": np.array(values, np.float32)})])


@pytest.fixture
def gpu(stand_in_driver):
    with closing(Gpu()) as device:
        yield device


def test_a_targets_kernels_agree_until_an_answer_is_changed(stand_in_driver, tmp_path):
    file = tmp_path / "kernels.xz"
    assert hardware("record", file, "builtin", "--cases", 3).returncode == 0
    first, *others = read(file)
    agreeing = hardware("replay", file)
    assert agreeing.returncode == 0
    assert [each.name for each in (first, *others)][:3] == ["case 0", "case 1", "case 2"]
    assert f"| {1 + len(others)} | 0 | 0 | 0 |" in agreeing.stdout

    name, buffer = next(iter(first.answers[0].buffers.items()))
    changed = buffer.copy()
    changed[0] = not changed[0]
    wrong = replace(first, answers=[Observation(first.answers[0].buffers | {name: changed})])
    file.write_bytes(b"".join(map(compressed, [wrong, *others, recorded("races")])))
    finished = hardware("replay", file)
    hidden, _, disagreements = finished.stdout.partition("Disagree:\n")
    assert finished.returncode == 1
    assert hidden.startswith("Hidden by the GPU:\n- test, races: only the emulator has race")
    assert disagreements.startswith(f"- {first.origin}, case 0: {name}[0] is ")
    assert "    def kernel(" in disagreements


def test_faults_that_a_gpu_cannot_see_are_told_from_those_that_it_should(gpu):
    right, overrun = recorded(), recorded(n=3)
    kernels = [
        overrun,
        recorded("reads", n=3),
        replace(right, answers=overrun.answers),
        replace(overrun, answers=right.answers),
        replace(right, module=Module(right.module.ptx.replace("sm_90", "sm_100a"))),
    ]
    expected = [Agreement.SAME, Agreement.HIDDEN, Agreement.DIFFERENT, Agreement.DIFFERENT, Agreement.NOT_RUN]
    assert [compare(gpu, kernel)[0] for kernel in kernels] == expected


def test_only_a_programs_launch_has_a_tolerance(gpu):
    launch = recorded(case="")
    assert compare(gpu, with_answer(launch, 2, 1024.5, 7))[0] is Agreement.SAME
    assert compare(gpu, with_answer(launch, 2, 1026, 7))[0] is Agreement.DIFFERENT
    assert compare(gpu, with_answer(launch, 2, np.nan, 7))[0] is Agreement.DIFFERENT
    assert compare(gpu, with_answer(recorded(), 2, 1024.5, 7)) == (
        Agreement.DIFFERENT,
        "A[1] is 1024.0 on the GPU and 1024.5 on the emulator; 1 of 3 differ (run 1)",
    )


def test_a_dumped_launch_passes_its_buffers_by_name(gpu, tmp_path):
    for offset in (0, 4):
        run = {"A": np.array([2, 0, 7], np.float32), "pointer": np.uint64(2**50 + offset), "n": np.uint32(1)}
        dump(tmp_path, compiled(SOURCE), Job((Launch("k", ("pointer", "n")),), [run], addresses={"A": 2**50}))
    kernel, reason = sorted(from_launches(tmp_path), key=lambda each: isinstance(each, str))
    assert kernel.answers[0].buffers["A"].tolist() == [2, 1024, 7]
    assert compare(gpu, kernel)[0] is Agreement.SAME
    assert "middle of a buffer" in reason


def test_a_file_keeps_cubins_maps_narrow_types_and_faults(tmp_path):
    run = {"A": np.array([1.5], ml_dtypes.float8_e5m2), "b": ml_dtypes.bfloat16(3), "c": np.True_}
    maps = {"map": TensorMap("A", 0, 7, (4, 2), (16,), (4, 1), (1, 1), swizzle=1)}
    one = Job((Launch("k", ("A", "map"), (2, 1, 1)),), (run,), {"S": 8}, None, maps)
    kernel = Recorded(
        "a", "b", Module("ptx", b"\x7fELF\xff"), one, (Observation(fault=Fault(Verdict.RACE, "r")),)
    )
    record(tmp_path / "file", {"a": iter([kernel])})
    assert repr(list(read(tmp_path / "file"))) == repr([kernel])


def test_sources_share_the_size_limit(tmp_path):
    kernel, file = recorded(), tmp_path / "file"
    limit = 6 * len(compressed(kernel)) + 100
    assert record(file, {name: iter([replace(kernel, origin=name)] * 9) for name in ("left", "rest")}, limit)
    assert [each.origin for each in read(file)] == ["left"] * 3 + ["rest"] * 3
    assert file.stat().st_size <= limit
    assert not record(file, {"empty": iter(["no CUDA kernel"])})


@pytest.mark.parametrize("contents", [b"text", lzma.compress(b'{"Popen": {"mapping": []}}\n')])
def test_another_kind_of_file_is_refused(stand_in_driver, tmp_path, contents):
    (tmp_path / "file").write_bytes(contents)
    finished = hardware("replay", tmp_path / "file")
    assert (finished.returncode, finished.stderr.count("\n")) == (2, 1)
    assert "is no whole recording" in finished.stderr


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("tvm", "tilelang", "triton")]
)
def test_an_outside_target_is_recorded_as_a_gpu_would_get_it(gpu, name):
    python = os.environ.get(f"TILEFUZZ_{name.upper()}_PYTHON", "")
    kernels = (each for each in from_target(f"{name}={python}", "sm_90", 10) if isinstance(each, Recorded))
    # A card may hide a compiler's fault.
    kernel = next(each for each in kernels if not any(answer.fault for answer in each.answers))
    assert kernel.name.startswith("case")
    assert (kernel.module.cubin or b"").startswith(b"\x7fELF") == (name == "triton")
    # The stand-in cannot run machine code.
    assert compare(gpu, replace(kernel, module=Module(kernel.module.ptx)))[0] is Agreement.SAME
