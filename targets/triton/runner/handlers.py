"""Compile a kernel with one of Triton's back ends, pass by pass, with no GPU and no torch."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
from triton._C.libtriton import amd, ir, llvm, nvidia, passes
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.runtime.jit import MockTensor
from triton.tools.tensor_descriptor import TensorDescriptor

from ...outside.runner.calls import CompilerError, describe, execute, reporting_errors
from ...outside.runner.channel import overhead, running, send
from .arguments import TensorMapUtils, descriptor_arguments

Json = dict[str, Any]
LOG_BYTES = 1 << 20
LAUNCH_FACTS = ("name", "num_warps", "shared", "global_scratch_size")
# The stages of AMD's back end that stand in the place of NVIDIA's.
AMD_STAGES = {"ptx": "amdgcn", "cubin": "hsaco"}
_DIAGNOSTIC = re.compile(r"(?:Assertion `|LLVM ERROR: |UNREACHABLE |(?<=error: )).*")


@dataclass
class Watch:
    """The module that the passes work on, and the passes to leave out.

    With `changes`, it notes for each pass whether that has changed `text`, the module as last printed.
    """

    module: Any = None
    omitted: Collection[str] = ()
    changes: dict[str, bool] | None = None
    text: str = ""

    def begin(self, program: Any) -> None:
        self.module = program
        if isinstance(program, ir.module):
            self.has_changed()

    def has_changed(self) -> bool:
        if self.changes is None:
            return False
        with overhead():
            before, self.text = self.text, str(self.module.str_nodebug())
        return before != self.text

    def note(self, name: str, has_changed: bool) -> None:
        if self.changes is not None:
            self.changes[name] = self.changes.get(name, False) or has_changed


class ElementType(str):
    """A type's name, with the size that a descriptor asks of it."""

    itemsize = 0


watch = Watch()


def run_at_once(name: str, add: Callable[..., None], _: Any, *arguments: Any, **keywords: Any) -> None:
    """Run a pass instead of adding it to a pipeline, so that a failure has the name of its pass."""
    if name not in watch.omitted:
        running(name)
        manager = ir.pass_manager(watch.module.context)
        add(manager, *arguments, **keywords)
        manager.run(watch.module, name)
        watch.note(name, watch.has_changed())


def optimize_unless_omitted(optimize: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    if "llvm-opt" not in watch.omitted:
        running("llvm-opt")
        optimize(*arguments, **keywords)
        watch.note("llvm-opt", True)


def intercept(group: ModuleType, prefix: str = "") -> None:
    for key, value in list(vars(group).items()):
        if isinstance(value, ModuleType):
            intercept(value, prefix)
        elif key.startswith("add_"):
            setattr(
                group, key, partial(run_at_once, prefix + key.removeprefix("add_").replace("_", "-"), value)
            )


def describe_cause(error: BaseException) -> dict[str, str]:
    """Describe the root cause of an error. A failed pass says why only on standard error."""
    while error.__cause__:
        error = error.__cause__
    diagnostic = _DIAGNOSTIC.search(os.pread(2, LOG_BYTES, 0).decode(errors="replace"))
    message = diagnostic.group() if diagnostic else getattr(error, "error_message", None) or str(error)
    return describe(error) | {"message": message}


def mocked(argument: Any) -> Any:
    """Give what a launch would get. A string is a buffer of that type, and a dict is a host descriptor."""
    if isinstance(argument, dict):
        dtype = ElementType(argument["dtype"])
        dtype.itemsize = argument["itemsize"]
        if (swizzle := argument["swizzle"]) is None:
            return TensorDescriptor(MockTensor(dtype), *argument["layout"])
        from triton.experimental.gluon.nvidia import hopper

        shared = hopper.NVMMASharedLayout(swizzle, 8 * dtype.itemsize, len(argument["layout"][-1]))
        return hopper.TensorDescriptor(MockTensor(dtype), *argument["layout"], shared)
    return MockTensor(argument) if isinstance(argument, str) else argument


def descriptor_parameters(arguments: list[Any], metadata: Json) -> list[list[Json]]:
    """Give the PTX parameters of each host descriptor, whose tensor lies at the address 0."""
    layouts = iter(metadata.get("tensordesc_meta") or ())
    return [
        [asdict(value) for _, value in descriptor_arguments("", mocked(each), next(layouts, None))]
        for each in arguments
        if isinstance(each, dict)
    ]


def specialization(kernel: Any, target: Any, arguments: list[Any], options: Json) -> Json:
    """What Triton's own launcher would compile for these arguments."""
    found: Json = {}

    def hook(*, compile: Json, **_: Any) -> bool:
        found.update(compile)
        return True

    triton.knobs.runtime.jit_cache_hook = hook
    driver = SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        utils=TensorMapUtils(),
    )
    triton.runtime.driver.set_active(driver)
    kernel.warmup(*map(mocked, arguments), grid=(1,), **options)
    return {"signature": found["signature"], "constexprs": found["constants"], "attrs": found["configs"][0]}


def stages_of(
    kernel: Any, target: Any, launch: Json, options: Json, card: int
) -> Iterator[tuple[str, Any, Json]]:
    """The name, the program and the metadata after each of the backend's stages."""
    with reporting_errors("frontend", describe_cause):
        backend = make_backend(target)
        parsed, source = backend.parse_options(dict(options)), kernel.ASTSource(kernel, **launch)
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        helpers = backend.get_codegen_implementation(parsed), backend.get_module_map()
        program = source.make_ir(target, parsed, *helpers, context)
    stages: Json = {}
    backend.add_stages(stages, parsed, source.language)
    # A cubin loads only within its major version, so an older architecture's PTX is assembled for the card.
    if "cubin" in stages:
        stages["cubin"] = lambda ptx, metadata: backend.make_cubin(ptx, metadata, parsed, card)
    metadata = dict(vars(parsed))
    for name, stage in stages.items():
        watch.begin(program)
        with reporting_errors(name, describe_cause):
            program = stage(program, metadata)
        yield name, program, metadata


def launches(
    source: str, target: list[Any], runs: list[list[Any]], options: Json, without: list[str], card: int = 0
) -> Iterator[tuple[list[int], Json, Iterator[tuple[str, Any, Json]]]]:
    """Yield, for each kernel that the runs need, their positions, its signature, and its stages to come.

    `without` names passes, `divisibility`, or `constant-one`: the two ways in which a launch specialises.
    """
    watch.omitted, gpu = without, GPUTarget(*target)
    groups: dict[str, tuple[Json, list[int]]] = {}
    with reporting_errors("frontend", describe_cause):
        kernel = execute(source)["kernel"]
        for position, arguments in enumerate(runs):
            if "constant-one" in without:
                # Any other odd number is specialised in no way.
                arguments = [3 if type(value) is int and value == 1 else value for value in arguments]
            launch = specialization(kernel, gpu, arguments, options)
            if "divisibility" in without:
                launch["attrs"] = {}
            groups.setdefault(repr(launch), (launch, []))[1].append(position)
    for launch, positions in groups.values():
        yield positions, launch["signature"], stages_of(kernel, gpu, launch, options, card)


def compile_kernels(last: str, every_stage: bool = False, watched: bool = False, **request: Any) -> None:
    """Send each kernel, compiled as far as the stage `last`. If `watched`, send what each pass did too."""
    watch.changes = {} if watched else None
    with suppress(CompilerError):
        for positions, signature, stages in launches(**request):
            built = {"runs": positions, "types": list(signature.values())}
            for name, program, metadata in stages:
                if every_stage:
                    send(stage={"name": name, "text": str(program), "runs": positions})
                if name in ("ptx", "cubin"):
                    built[name] = program if name == "ptx" else program.hex()
                if name == AMD_STAGES[last]:
                    break
                if name == last:
                    # A kernel of clusters is never launched.
                    if metadata["num_ctas"] == 1:
                        built["descriptors"] = descriptor_parameters(request["runs"][0], metadata)
                    send(kernel=built | {key: metadata[key] for key in LAUNCH_FACTS})
                    break
    send(changes=watch.changes)


def describe_launch(source: str, target: list[Any], runs: list[list[Any]], options: Json, **_: Any) -> None:
    """Send what `ASTSource` needs for each run. Constants and attributes go by the parameter's position."""
    kernel = execute(source)["kernel"]
    for arguments in runs:
        found = specialization(kernel, GPUTarget(*target), arguments, options)
        by_position = {
            key: [(n, each) for (n,), each in found[key].items()] for key in ("constexprs", "attrs")
        }
        send(launch=found | by_position)


def warm_up() -> None:
    intercept(passes)
    intercept(nvidia.passes)
    intercept(amd.passes, "amd-")
    llvm.optimize_module = partial(optimize_unless_omitted, llvm.optimize_module)


HANDLERS = {"compile": compile_kernels, "describe_launch": describe_launch}
