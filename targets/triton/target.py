"""Triton's CUDA backend: its PTX runs on the emulator, and its cubin on the GPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tilefuzz.devices.architectures import compute_capability
from tilefuzz.devices.device import Device, Job, Launch, Module
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.generators.profile import Profile
from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.outcomes import PTXAS, Observation
from tilefuzz.oracles.expected import Expected, expect
from tilefuzz.targets.outside.errors import UnsupportedError, reply_fault
from tilefuzz.targets.outside.process import Compiler, Reply
from tilefuzz.targets.target import Report, Result, Stage
from tilefuzz.targets.triton.base import (
    ENVIRONMENT,
    OLDEST,
    UNSUPPORTED_CONSTRUCTS,
    TritonSourceTarget,
    launch_arguments,
    scratch_bytes,
)
from tilefuzz.targets.triton.export import export
from tilefuzz.targets.triton.style import DRAWN
from tilefuzz.targets.triton.writer import Script

WARP_SIZE = 32
DEFAULT_WARPS = 4
SCALAR_TYPES = {"u1": np.bool_, "i32": np.int32, "i64": np.int64, "fp32": np.float32}
# Every kernel takes two more pointers, which only features that no case uses would follow.
NULL_POINTERS = {"(global scratch)": np.uint64(0), "(profile scratch)": np.uint64(0)}
# Triton declines a type that the architecture lacks (language/core.py, `dtype.to_ir`). Every other exception
# is an internal error.
REFUSALS = (r"type \w+ not supported in this architecture",)
# From here on, Triton holds its casts to 8-bit floats to saturating (python/test/unit/language/
# test_conversions.py, `test_typeconvert_downcast_clamping`).
SATURATING_CAPABILITY = 90
# What a kernel can do without, in the order of the pipeline.
OPTIONAL_PASSES = (
    "combine",
    "reorder-broadcast",
    "loop-unroll",
    "coalesce",
    "remove-layout-conversions",
    "optimize-thread-locality",
    "loop-aware-cse",
    "fuse-nested-loops",
    "triton-licm",
    "combine-tensor-select-and-if",
    "reduce-data-duplication",
    "reorder-instructions",
    "sccp",
    "cse",
    "canonicalizer",
    "canonicalize-llvm-ir",
    "llvm-opt",
)


class TritonTarget(TritonSourceTarget):
    name = "triton"
    compiler = Compiler(
        title="Triton",
        module="triton",
        oldest=OLDEST,
        install='pip install ".[triton]"',
        runner=Path(__file__).parent / "runner" / "handlers.py",
        environment=ENVIRONMENT,
    )
    profile = Profile(without=UNSUPPORTED_CONSTRUCTS)
    drawn_options: ClassVar[Mapping[str, Sequence[OptionValue]]] = {
        "num_warps": (DEFAULT_WARPS, 1, 1, 2, 8),
        **DRAWN,
        # Without it, each such operation fails, so a campaign mostly draws it.
        "widen_fp8": (False, True, True, True),
    }
    has_threads = True

    @property
    def capability(self) -> int:
        return compute_capability(self.arch)

    def warps(self, case: Case) -> int:
        return int(self.option(case, "num_warps", DEFAULT_WARPS))

    def compile(self, case: Case, script: Script, expected: Sequence[Expected], **how: Any) -> Reply:
        """Compile one kernel for each way in which a launcher would specialise the runs."""
        usual: dict[str, Any] = {
            "capability": self.capability,
            "card": self.cuda_device.capability,
            "last": "cubin" if self.device == "gpu" else "ptx",
            "without": [],
        }
        return self.runner.request(
            "compile",
            source=script.text,
            runs=[launch_arguments(case, script, run.arguments) for run in expected],
            options={"num_warps": self.warps(case)},
            **usual | how,
        )

    def build_and_run(
        self,
        case: Case,
        script: Script,
        expected: Sequence[Expected],
        without: Sequence[str],
        device: Device | None = None,
    ) -> Result:
        reply = self.compile(case, script, expected, without=without)
        if fault := reply_fault(reply, REFUSALS):
            return Result(fault=fault, failed_in=reply.running, device=self.device)
        if self.capability < SATURATING_CAPABILITY and any(run.saturated for run in expected):
            raise UnsupportedError(f"Triton does not promise that a cast saturates on {self.arch}")
        seen: dict[int, Observation] = {}
        for kernel in reply.all("kernel"):
            module = Module(kernel["ptx"], bytes.fromhex(kernel["cubin"]) if "cubin" in kernel else None)
            job = _job(case, script, kernel, [expected[position] for position in kernel["runs"]])
            (observations,) = (device or self.cuda_device).run(module, [job])
            # A device stops at the first fault. The runs that it left out show the same.
            observations += observations[-1:] * (len(job.runs) - len(observations))
            seen.update(zip(kernel["runs"], observations, strict=True))
        return Result([seen[position] for position in sorted(seen)], device=self.device)

    def read_stages(self, case: Case) -> Iterator[Stage]:
        """Yield each stage as text alone, with the kernels of all runs one after another."""
        reply = self.compile(case, self.script(case), expect(case), last="ptx", every_stage=True)
        texts: dict[str, str] = {}
        for stage in reply.all("stage"):
            runs = ", ".join(str(position + 1) for position in stage["runs"])
            texts[stage["name"]] = f"{texts.get(stage['name'], '')}// Run {runs}\n{stage['text']}\n"
        yield from (Stage(name, None, text) for name, text in texts.items())

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        def passes_without(*without: str) -> bool:
            return passes(self.attempt(case, without))

        if self.device == "gpu" and passes(
            self.build_and_run(case, self.script(case), expect(case), (), Emulator(self.arch))
        ):
            return PTXAS
        if passes_without("divisibility"):
            return "divisibility"
        has_one = any(run[scalar.name] == 1 for run in case.inputs for scalar in case.kernel.scalars)
        if has_one and passes_without("constant-one"):
            return "constant-one"
        if passes_without(*OPTIONAL_PASSES):
            return _bisect_passes(OPTIONAL_PASSES, passes_without)
        options = {**case.options.get(self.name, {}), "num_warps": 1 if self.warps(case) > 1 else 8}
        return "num_warps" if passes(self.attempt(replace(case, options={self.name: options}))) else ""

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        script = self.script(report.case)
        kernels = self.compile(report.case, script, report.expected, last="ptx").all("kernel")
        ptx = [kernel["ptx"] for kernel in kernels]
        return export(
            report,
            stem,
            script,
            ptx,
            version=self.version,
            warps=self.warps(report.case),
            capability=self.capability,
        )


def _bisect_passes(names: Sequence[str], passes_without: Callable[..., bool]) -> str:
    """The pass that makes a right kernel wrong, when the passes are put back from the first on."""
    right, wrong = 0, len(names)
    while wrong - right > 1:
        middle = (right + wrong) // 2
        right, wrong = (middle, wrong) if passes_without(*names[middle:]) else (right, middle)
    return names[right]


def _job(case: Case, script: Script, kernel: Mapping[str, Any], runs: Sequence[Expected]) -> Job:
    scratch = scratch_bytes(script)
    types = dict(zip([*(p.name for p in case.kernel.params), *scratch], kernel["types"], strict=True))
    passed = [name for name, kind in types.items() if kind != "constexpr"]
    arguments = [
        {
            name: SCALAR_TYPES[types[name]](value) if types[name] in SCALAR_TYPES else value
            for name, value in run.arguments.items()
        }
        | NULL_POINTERS
        for run in runs
    ]
    grid, block = (script.programs, 1, 1), (WARP_SIZE * kernel["num_warps"], 1, 1)
    launch = Launch(kernel["name"], (*passed, *NULL_POINTERS), grid, block, kernel["shared"])
    return Job((launch,), arguments, scratch, max(run.steps for run in runs))
