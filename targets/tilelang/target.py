"""TileLang: lowered to CUDA in its own process, and then compiled and run by us."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.targets.outside.cuda import Pending
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Compiler
from tilefuzz.targets.outside.target import OutsideTarget
from tilefuzz.targets.target import CudaProgram, Report, Result, Stage
from tilefuzz.targets.tilelang import cuda
from tilefuzz.targets.tilelang.export import export
from tilefuzz.targets.tilelang.lowering import lower, lowering_stages
from tilefuzz.targets.tilelang.refusals import REFUSALS
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.writer import Script, write
from tilefuzz.targets.tir.errors import tir_fault
from tilefuzz.targets.tir.options import SPELLINGS
from tilefuzz.targets.tir.stages import stage_of


class TileLangTarget(OutsideTarget):
    name = "tilelang"
    compiler = Compiler(
        title="TileLang",
        module="tilelang",
        oldest="0.1.12",
        install='pip install ".[tilelang]"',
        runner=Path(__file__).parent / "runner" / "handlers.py",
        environment={"TILELANG_DISABLE_CACHE": "1", "TVM_TRACEBACK_LIMIT": "0"},
    )
    profile = Profile(without=frozenset({Construct.SCHEDULES, Construct.COPIES}))
    drawn_options: ClassVar[Mapping[str, Sequence[OptionValue]]] = {
        "threads": (32, 8, 48, 64, 128),
        "copies": (False, True),
        "fragments": (False, True),
        "staged": (False, True),
        # Few kernels with a parallel loop of int64 get through layout inference.
        "int32_loops": (False, True, True, True),
        "simple_vectors": (False, True),
        "no_restrict": (False, True),
        **SPELLINGS,
        "disable_tma": (False, False, True),
    }

    def open_nvrtc(self) -> Nvrtc:
        reply = self.runner.request("headers", arch=self.arch)
        if reply.fault:
            cause = reply.fault.message.strip().splitlines()[-1]
            raise BrokenEnvironmentError(f"TileLang cannot lower for {self.arch}: {cause}")
        return cuda.compiler_for(self.arch, reply.last("prelude"), reply.last("directories"))

    def style(self, case: Case) -> Style:
        return self.styled(case, Style())

    def script(self, case: Case) -> Script:
        return write(case, self.style(case))

    def build(self, case: Case, tag: int, skip_refused: bool) -> Result | Pending:
        # This comes first, so that an architecture that TileLang lacks is not taken for a fault of the case.
        nvrtc = self.nvrtc
        reply = lower(self.runner, case, self.style(case), self.arch)
        if fault := tir_fault(reply, case.kernel, REFUSALS):
            return Result(fault=fault, failed_in=reply.running)
        if problem := cuda.shared_memory_problem(self.arch, reply.last("launches")):
            raise UnsupportedError(problem)
        last = stage_of(reply.last("stage"))
        source, job = cuda.batched(case, reply.last("cuda"), reply.last("launches"), tag)
        return Pending(Result(last_stage=last if last.kernel else None), CudaProgram(nvrtc, source, job))

    def read_stages(self, case: Case) -> Iterator[Stage]:
        return lowering_stages(self.runner, case, self.style(case), self.arch)

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        return export(report, stem, self.style(report.case), self.runner, self.arch)
