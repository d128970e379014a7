"""A Triton-to-linalg tool, whose result MLIR's own tools lower for the CPU."""

import re
import signal
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any, ClassVar

from tilefuzz.ir.case import Case, Options
from tilefuzz.ir.dtypes import I64
from tilefuzz.ir.expressions import Buffer, Expr
from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.ir.walk import walk
from tilefuzz.targets.outside.errors import UnsupportedError, fault_of
from tilefuzz.targets.outside.process import Compiler, Reply
from tilefuzz.targets.outside.target import decoded_buffers, encoded_run
from tilefuzz.targets.target import Report, Result, Settings, Stage, UsageError, option_key
from tilefuzz.targets.triton import base
from tilefuzz.targets.triton.options import (
    PORTABLE_IDIOMS,
    SOURCE_OPTIONS,
    Drawn,
    offered_idioms,
    source_options,
)
from tilefuzz.targets.triton.writer import Script
from tilefuzz.targets.triton_linalg.export import export
from tilefuzz.targets.triton_linalg.profile import NON_NATIVE_TYPES, PROFILE
from tilefuzz.targets.triton_linalg.tools import PROGRAMS, USUAL_PASSES, Tools, pass_name, pass_words

# A diagnostic with these words is meant for the user, unless the tool dies or one of its own checks fails.
REFUSALS = (
    r"(?i)not (yet |currently )?supported|unsupported|not support|only supports?",
    # The tool's own test `unsupported_loop_mask` expects it.
    r"cannot lower this loop-carried mask",
)
FAILED_CHECK = re.compile(r"Assertion `|UNREACHABLE|LLVM ERROR|failed to verify")
# `bishengir-compile` fills the accumulators of such a reduction, and MLIR's own lowering does not.
UNSTARTED_REDUCTION = re.compile(r"(%\w+) = tensor\.empty(?s:.*?)linalg\.reduce .* outs\(\1\b.*reduce_mode")
# What the tool said, the most telling first. The place in its source is left out.
DIAGNOSTICS = (r"(?<=error: ).*", r"Assertion `.*", r".*(?=\nUNREACHABLE)", r"LLVM ERROR: .*")


class TritonLinalgTarget(base.TritonSourceTarget):
    name = "triton-linalg"
    compiler = Compiler(
        title="Triton",
        module="triton",
        oldest=base.OLDEST,
        install='pip install ".[triton-linalg]"',
        runner=Path(__file__).parent / "runner" / "handlers.py",
        environment=base.ENVIRONMENT,
        step_seconds=5,
    )
    profile = PROFILE
    drawn_options: ClassVar[Drawn] = {**SOURCE_OPTIONS, **PORTABLE_IDIOMS}
    local_options = tuple(PROGRAMS)
    has_threads = False

    def __init__(self, settings: Settings) -> None:
        self.tools = Tools.find(settings.options)
        self.tools.require_working(self.tools.passes(str(settings.options.get("passes", USUAL_PASSES))))
        self._version = self.tools.version()
        super().__init__(settings)

    @classmethod
    def options_for(cls, case: Case) -> Drawn:
        idioms = (key for key in offered_idioms(case) if option_key(key) in PORTABLE_IDIOMS)
        return {**source_options(case), **{key: PORTABLE_IDIOMS[option_key(key)] for key in idioms}}

    @property
    def version(self) -> str:
        return self._version

    @property
    def files(self) -> Sequence[str]:
        return [*super().files, *astuple(self.tools)]

    @property
    def device(self) -> str:
        return "cpu"

    def check_options(self, options: Options) -> None:
        pass_words(str(options.get("passes", USUAL_PASSES)))
        known = ["passes", *PROGRAMS, *self.drawn_options]
        if unknown := set(map(option_key, options)).difference(known):
            raise UsageError(f"{self.name} has no option {min(unknown)!r}; it has {known}")
        super().check_options(
            {key: value for key, value in options.items() if option_key(key) in self.drawn_options}
        )

    def passes(self, case: Case) -> list[str]:
        return self.tools.passes(str(self.option(case, "passes", USUAL_PASSES)))

    def request(
        self, handler: str, case: Case, script: Script, without: Collection[str] = (), **more: Any
    ) -> Reply:
        """Send a script to one of the runner's handlers.

        One kernel serves all runs, so it is built for scalars that a launcher does not specialise.
        """
        typical = {
            s.name: s.dtype.numpy.type(2**32 + 3 if s.dtype is I64 else 3) for s in case.kernel.scalars
        }
        passes = [word for word in self.passes(case) if pass_name(word) not in without]
        return self.runner.request(
            handler,
            source=script.text,
            arguments=base.launch_arguments(case, script, typical),
            command=[self.tools.tool, *passes],
            **more,
        )

    def build_and_run(self, case: Case, script: Script, without: Collection[str]) -> Result:
        dtypes = {node.dtype for node in walk(case.kernel) if isinstance(node, Expr | Buffer)}
        non_native = [dtype for dtype in NON_NATIVE_TYPES if dtype in dtypes]
        scratch = {name: "a5" * size for name, size in base.scratch_bytes(script).items()}
        fixed = scratch | {size.name: size.value for size in script.sizes}
        reply = self.request(
            "convert_and_run",
            case,
            script,
            without,
            mlir=[self.tools.mlir_opt, self.tools.mlir_translate],
            runs=[encoded_run(case.kernel, run) | fixed for run in case.inputs if not non_native],
            grid=script.grid,
        )
        converted = reply.last("converted")
        if converted and converted["status"]:
            return _failure(converted)
        if flaw := reply.last("flaw"):
            last_pass = pass_name(self.passes(case)[-1])
            return Result(fault=Fault(Verdict.INTERNAL_ERROR, flaw), failed_in=last_pass, device="cpu")
        if converted and non_native:
            # The tool has had its chance to fail, but the result is not run.
            raise UnsupportedError(f"the CPU has no {non_native[0]}")
        if converted and not reply.fault and UNSTARTED_REDUCTION.search(converted["linalg"]):
            raise UnsupportedError("Ascend's back end gives a reduction with a `reduce_mode` its start")
        if reply.running == "run":
            watched = tuple(dict.fromkeys(name for name, _ in converted["before"]))
            changed_by = tuple(stage.name for stage in _changing_passes(converted))
            return Result(
                list(_observations(case, reply)), device="cpu", changed_by=changed_by, watched=watched
            )
        if reply.fault and (reply.fault.verdict is Verdict.HARNESS_ERROR or reply.running == "tool"):
            return Result(fault=reply.fault, device="cpu")
        # Only the tool is under test here. The target `triton` reports what fails in Triton.
        if converted:
            reason = reply.fault or _diagnostic(reply.last("unlowered"))
            raise UnsupportedError(f"MLIR cannot lower the result: {reason}")
        raise UnsupportedError(f"Triton makes no TTIR: {reply.fault or reply.last('error')['message']}")

    def read_stages(self, case: Case) -> Iterator[Stage]:
        reply = self.request("convert", case, self.script(case))
        if converted := reply.last("converted"):
            yield Stage("ttir", None, reply.last("ttir"))
            yield from _changing_passes(converted)

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        """Name a pass that the case is better without, or else the range of those that changed it."""
        changed = list(dict.fromkeys(stage.name for stage in self.stages(case)))[1:]
        for name in changed[:-1]:
            if passes(self.attempt(case, [name])):
                return name
        return "..".join(dict.fromkeys(changed[:1] + changed[-1:]))

    def is_cured_without(self, case: Case, blame: str, passes: Callable[[Result], bool]) -> bool | None:
        optional = [pass_name(word) for word in self.passes(case)[:-1]]
        return passes(self.attempt(case, [blame])) if blame in optional else None

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        script = self.script(report.case)
        return export(
            report,
            stem,
            script,
            self.request("convert", report.case, script),
            tools=self.tools,
            passes=self.passes(report.case),
            version=self.version,
            triton_version=self.runner.version,
        )


def _changing_passes(converted: Mapping[str, Any]) -> Iterator[Stage]:
    """Yield the program after each of the tool's passes that changed it."""
    texts = [text for _, text in converted["before"]] + [converted["linalg"]] * (not converted["status"])
    for (name, before), after in zip(converted["before"], texts[1:], strict=False):
        if before.strip() != after.strip():
            yield Stage(name, None, after)


def _diagnostic(log: str) -> str:
    found = (re.search(pattern, log) for pattern in DIAGNOSTICS)
    return next((match.group() for match in found if match), "")


def _failure(converted: Mapping[str, Any]) -> Result:
    status, said = converted["status"], _diagnostic(converted["log"])
    if converted["unread"]:
        raise UnsupportedError(
            f"the tool does not take this TTIR or these passes: {said or converted['log']}"
        )
    if status > 0:
        is_internal = FAILED_CHECK.search(converted["log"]) or said.startswith("failed to legalize")
        error = {"kind": "error", "message": said or f"exit status {status}"}
        fault = fault_of(error, () if is_internal else REFUSALS)
    elif -status in (signal.SIGXCPU, signal.SIGKILL):
        fault = Fault(Verdict.TIMEOUT, "the tool did not finish")
    elif -status == signal.SIGABRT and said:
        fault = fault_of({"kind": "abort", "message": said}, ())
    else:
        fault = Fault(Verdict.CRASH, f"died of {signal.Signals(-status).name}")
    return Result(
        fault=fault, failed_in=converted["before"][-1][0] if converted["before"] else "", device="cpu"
    )


def _observations(case: Case, reply: Reply) -> Iterator[Observation]:
    for run in reply.all("run"):
        yield Observation(decoded_buffers(case.kernel, run))
    if trampled := reply.last("trampled"):
        yield Observation(fault=Fault(Verdict.OUT_OF_BOUNDS, trampled))
    elif reply.fault and "SIGSEGV" in reply.fault.message:
        yield Observation(fault=Fault(Verdict.OUT_OF_BOUNDS, "an access far from any buffer"))
    elif reply.fault:
        yield Observation(fault=reply.fault)
